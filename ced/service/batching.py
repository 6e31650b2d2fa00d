"""The queue between the requests and the one thread that runs the model."""

import asyncio
from collections import deque
from itertools import islice
from typing import NamedTuple, Protocol

from ced.files import Json

# No request is answered before its whole batch is, so a batch stays near a second of one core's work.
_CHARACTERS_PER_BATCH = 4000


class Detector(Protocol):
    @property
    def types(self) -> list[str]: ...

    def predict(self, texts: list[str], *, threshold: float | None = None) -> list[Json]: ...


class QueueFull(Exception):
    pass


class _Request(NamedTuple):
    texts: list[str]
    threshold: float | None
    answer: asyncio.Future[list[Json]]


class Batcher:
    """Requests that arrive while the model works make its next batch, so a lone one waits for nothing."""

    def __init__(self, detector: Detector, max_queue: int):
        self._detector, self._max_queue = detector, max_queue
        self._queue: deque[_Request] = deque()
        self._worker: asyncio.Task[None] | None = None

    @property
    def waiting(self) -> int:
        return len(self._queue)

    async def predict(self, texts: list[str], threshold: float | None) -> list[Json]:
        if self.waiting >= self._max_queue:
            raise QueueFull
        self._queue.append(request := _Request(texts, threshold, asyncio.get_running_loop().create_future()))
        if not self._worker or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        return await request.answer

    async def _work(self) -> None:
        while self._queue:
            await self._answer(self._next_batch())

    def _next_batch(self) -> list[_Request]:
        batch, size = list[_Request](), 0
        while self._queue and size < _CHARACTERS_PER_BATCH:
            batch.append(self._queue.popleft())
            size += sum(map(len, batch[-1].texts))
        return batch

    async def _answer(self, batch: list[_Request]) -> None:
        for threshold in dict.fromkeys(request.threshold for request in batch):
            await self._answer_alike([r for r in batch if r.threshold == threshold and not r.answer.done()])

    async def _answer_alike(self, batch: list[_Request]) -> None:
        texts = [text for request in batch for text in request.texts]
        try:
            threshold = batch[0].threshold if batch else None
            found = iter(await asyncio.to_thread(lambda: self._detector.predict(texts, threshold=threshold)))
        except Exception as error:
            for request in batch:
                if len(batch) > 1:  # One request's failure is not the others'.
                    await self._answer_alike([request])
                elif not request.answer.done():
                    request.answer.set_exception(error)
            return
        for request in batch:
            own = list(islice(found, len(request.texts)))
            if not request.answer.done():
                request.answer.set_result(own)
