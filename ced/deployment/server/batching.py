"""The queue between the requests and the one thread that runs the model."""

import asyncio
from collections import Counter
from collections.abc import Mapping

from ced.deployment.predict.classifier import Classifier
from ced.deployment.server.jobs import Job, run_batch
from ced.files import Json


class QueueFull(Exception):
    pass


class Batcher:
    """Requests that arrive while the model works join its next batch, so a lone one waits for nothing."""

    def __init__(self, classifier: Classifier, max_queue: int):
        self._classifier, self._max_queue = classifier, max_queue
        # The oldest comes first.
        self._answers: dict[Job, asyncio.Future[list[Json]]] = {}
        self._batch: Mapping[Job, int] = {}
        self._worker: asyncio.Task[None] | None = None

    @property
    def waiting(self) -> int:
        """The unanswered requests that the model is not reading now."""
        return sum(job not in self._batch for job in self._answers)

    async def predict(self, job: Job) -> list[Json]:
        """Cancelling this takes the job out of the queue, so that no later batch has any of it."""
        if self.waiting >= self._max_queue:
            raise QueueFull
        answer = self._answers[job] = asyncio.get_running_loop().create_future()
        if not self._worker or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        try:
            return await answer
        finally:
            self._answers.pop(job, None)

    async def _work(self) -> None:
        while self._answers:
            self._batch = self._next_batch()
            await self._run(self._batch)
        self._batch = {}

    def _next_batch(self) -> Mapping[Job, int]:
        """How many characters of each job to read.

        Half of the batch goes to the shortest jobs, so that they need not wait for a long one. The other half
        goes to the oldest, so that a stream of short jobs cannot hold a long one back.
        """
        half, shares = self._classifier.batch_characters // 2, Counter[Job]()
        # Jobs of nearly equal size keep their order.
        for queue in (sorted(self._answers, key=lambda job: job.size // half), self._answers):
            room = half
            for job in queue:
                share = min(room, job.size - shares[job])
                shares[job] += share
                room -= share
        return +shares

    async def _run(self, batch: Mapping[Job, int]) -> None:
        try:
            await asyncio.to_thread(run_batch, self._classifier, batch)
        except Exception as error:
            for job, share in batch.items():
                if len(batch) > 1:  # One request's failure is not the others'.
                    await self._run({job: share})
                elif answer := self._take_answer(job):
                    answer.set_exception(error)
            return
        for job in batch:
            if not job.size and (answer := self._take_answer(job)):
                answer.set_result(job.result())

    def _take_answer(self, job: Job) -> asyncio.Future[list[Json]] | None:
        """Remove the job from the queue. Returns None if nobody waits for it any more."""
        answer = self._answers.pop(job, None)
        return None if answer is None or answer.cancelled() else answer
