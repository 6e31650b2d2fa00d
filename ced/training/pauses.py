"""A run pauses before the work that a stack can do for it: an epoch's steps, and the scoring of a split.

It yields that work. A caller that does it sends the result, and any other goes on with `next`.
"""

import time
from collections.abc import Generator
from contextlib import closing
from typing import Any, TypeVar

Y = TypeVar("Y")
T = TypeVar("T")


def to_the_end(work: Generator[Any, Any, T]) -> T:
    """Go through all its pauses, and return its result."""
    while True:
        try:
            next(work)
        except StopIteration as end:
            return end.value


class OwnClock:
    """A clock that stands still while other runs have their turn."""

    def __init__(self) -> None:
        self._waited = 0.0

    def __call__(self) -> float:
        return time.perf_counter() - self._waited

    def during(self, work: Generator[Y, Any, None]) -> Generator[Y, Any, None]:
        """The same work. A result that is sent has the run's share of its time as `seconds`."""
        result = None
        with closing(work):
            while True:
                try:
                    # In a list, so that this frame does not keep a task's tables once it is over.
                    pause = [work.send(result)]
                except StopIteration:
                    return
                paused = time.perf_counter()
                result = yield pause.pop()
                self._waited += time.perf_counter() - paused - (result.seconds if result else 0)
