"""The queue between the requests and the one thread that runs the model."""

import asyncio
from collections import Counter, deque
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ced.data.words import Stretch
from ced.deployment.predict.classifier import Classifier, Prediction
from ced.deployment.predict.events import sentence_events
from ced.deployment.predict.inputs import read_documents
from ced.files import Json


class _Sentence(NamedTuple):
    document: Json
    stretches: list[Stretch]
    words: list[str]

    @property
    def size(self) -> int:
        return sum(map(len, self.words)) + len(self.words)


class PendingRequest:
    def __init__(self, texts: list[str], threshold: float | None = None, paragraphs: bool = False):
        self._texts, self._threshold, self._paragraphs = texts, threshold, paragraphs
        self._documents: list[Json] = []
        # None until the first batch, as splitting a text is work for the model's thread.
        self._sentences: deque[_Sentence] | None = None
        # Roughly how many characters the model has yet to read. It is 0 only when the job is done.
        self.size = 1 + sum(map(len, texts)) + len(texts)

    def upcoming(self, classifier: Classifier, size: int) -> Iterator[_Sentence]:
        """The next sentences, until they have `size` characters. Each stays until it is recorded."""
        if self._sentences is None:
            self._split(classifier)
        for sentence in self._sentences or ():
            yield sentence
            if (size := size - sentence.size) <= 0:
                return

    def record(self, predictions: list[Prediction]) -> None:
        """Take the model's answer to the next sentence."""
        assert self._sentences
        document, stretches, _ = sentence = self._sentences.popleft()
        document["events"] += sentence_events(document["text"], stretches, predictions, self._threshold)
        self.size -= sentence.size

    def result(self) -> list[Json]:
        for document in self._documents:
            document["events"].sort(key=lambda event: event["start"])
        return self._documents

    def _split(self, classifier: Classifier) -> None:
        source = read_documents(self._texts, paragraphs=self._paragraphs)
        self._documents = [document | {"events": []} for document in source]
        sentences = [
            _Sentence(document, *sentence)
            for document in self._documents
            for sentence in classifier.conventions.sentences(source.as_read(document))
        ]
        # Sentences of similar length share a batch with little padding.
        self._sentences = deque(sorted(sentences, key=lambda sentence: sentence.size))
        self.size = sum(sentence.size for sentence in sentences)


def run_batch(classifier: Classifier, shares: Mapping[PendingRequest, int]) -> None:
    """Read so many characters of each job, in one pass of the model. If that fails, no sentence is lost."""
    sentences = [
        (job, sentence.words) for job, size in shares.items() for sentence in job.upcoming(classifier, size)
    ]
    for job, predictions in list(classifier.read(sentences)):
        job.record(predictions)


class QueueFull(Exception):
    pass


class Batcher:
    """Queues requests, and batches those that arrive while the model works. A lone one starts at once."""

    def __init__(self, classifier: Classifier, max_queue: int):
        self._classifier, self._max_queue = classifier, max_queue
        # The oldest comes first.
        self._answers: dict[PendingRequest, asyncio.Future[list[Json]]] = {}
        self._batch: Mapping[PendingRequest, int] = {}
        self._worker: asyncio.Task[None] | None = None

    @property
    def waiting(self) -> int:
        """The unanswered requests that the model is not reading now."""
        return sum(job not in self._batch for job in self._answers)

    async def predict(self, job: PendingRequest) -> list[Json]:
        """Queue the job and wait for its result. Cancelling this takes the job out of the queue."""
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

    def _next_batch(self) -> Mapping[PendingRequest, int]:
        """How many characters of each job to read.

        Half of the batch goes to the shortest jobs, so that they need not wait for a long one. The other half
        goes to the oldest, so that a stream of short jobs cannot hold a long one back.
        """
        half, shares = self._classifier.batch_characters // 2, Counter[PendingRequest]()
        # Jobs of nearly equal size keep their order.
        for queue in (sorted(self._answers, key=lambda job: job.size // half), self._answers):
            room = half
            for job in queue:
                share = min(room, job.size - shares[job])
                shares[job] += share
                room -= share
        return +shares

    async def _run(self, batch: Mapping[PendingRequest, int]) -> None:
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

    def _take_answer(self, job: PendingRequest) -> asyncio.Future[list[Json]] | None:
        """Remove the job from the queue. Returns None if nobody waits for it any more."""
        answer = self._answers.pop(job, None)
        return None if answer is None or answer.cancelled() else answer
