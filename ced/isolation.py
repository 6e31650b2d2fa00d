"""Calling a function in a new process. A process that has used a GPU keeps memory on it until it ends."""

import logging
import multiprocessing
from collections.abc import Callable
from typing import Any, TypeVar

from ced.errors import TrainingError

T = TypeVar("T")


class ProcessDied(TrainingError):
    """The helper process crashed or was killed."""


def call_in_new_process(function: Callable[..., T], *arguments: Any, timeout: float | None = None) -> T:
    """Return what the function returns, or raise what it raises, or `TimeoutError`. It logs to stderr."""
    # Unlike `multiprocessing`, loky does not import the caller's script, which so needs no `__main__` guard.
    from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

    level = logging.getLogger("ced").getEffectiveLevel()
    # An idle helper ends after `timeout` seconds, so that it cannot outlive a caller that was killed.
    helper = ProcessPoolExecutor(1, timeout=10, initializer=_initialize, initargs=(level,))
    call = helper.submit(function, *arguments)
    try:
        return call.result(timeout)
    except BrokenProcessPool as error:
        raise ProcessDied(
            "a helper process crashed, or was killed as happens when memory runs out."
        ) from error
    finally:
        # This kills its children too. Ranks that hang in NCCL would otherwise keep their cards.
        helper.shutdown(kill_workers=not call.done())


def _initialize(level: int) -> None:
    logging.getLogger("ced").setLevel(level)
    logging.getLogger("ced").addHandler(logging.StreamHandler())
    multiprocessing.set_start_method("spawn", force=True)  # The helper's own children do not know loky's.
