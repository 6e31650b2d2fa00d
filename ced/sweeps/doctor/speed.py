"""Timing an epoch of MAVEN's fifth task in the real loop, alone or beside other trials."""

import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from statistics import fmean, median
from typing import NamedTuple

import torch

from ced.config.schema import Settings
from ced.isolation import call_in_new_process
from ced.training.accelerator import accelerated
from ced.training.gpu.capture import CapturedStep
from ced.training.loop import learn_task
from ced.training.synthetic import GivenVectors, NoiseSource, Sizes, fifth_task, trained_learner

# 2,500 steps of 128 rows.
TASK_ROWS = 320_000
# A real table has a vector for each row. With this many, four trials fit on a small card too.
TABLE_ROWS = 65_536
_TIMED_EPOCHS = 3


class _Timed(Exception):
    """Spares the mixtures' fitting, which is no part of an epoch."""


class Timing(NamedTuple):
    seconds: float
    # Whether the timed epochs replayed a CUDA graph. Asking for that is no proof, as it can fall back.
    is_captured: bool
    # What the task took besides its epochs: the teacher, the replay pools, compiling and recording.
    setup_seconds: float


def time_packed(
    settings: Settings, trials: int, timeout: float, rows: int = TASK_ROWS, table_rows: int = TABLE_ROWS
) -> float:
    """An epoch's mean time in trials that run at once, each in a process of its own as in a sweep."""
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(trials) as threads:
        signs = [Path(scratch, str(trial)) for trial in range(trials)]

        def run(sign: Path) -> Timing:
            try:
                return call_in_new_process(_trial, settings, rows, table_rows, sign, signs, timeout=timeout)
            finally:
                sign.touch()  # The others must not wait for one that has failed.

        return fmean(timing.seconds for timing in threads.map(run, signs))


def _trial(settings: Settings, rows: int, table_rows: int, sign: Path, signs: list[Path]) -> Timing:
    def wait_for_the_others() -> None:
        sign.touch()
        while not all(map(Path.exists, signs)):
            time.sleep(0.01)

    torch.set_num_threads(1)
    return time_epoch(settings, rows, table_rows, wait_for_the_others)


def time_epoch(
    settings: Settings,
    rows: int,
    table_rows: int = TABLE_ROWS,
    after_epoch: Callable[[], None] = lambda: None,
) -> Timing:
    """The median epoch, with its dev scoring. The first is not counted, as it sets the step up."""
    epochs = max(settings.train.epochs, 1 + _TIMED_EPOCHS)
    settings = settings.replace({"train.epochs": epochs, "train.early_stopping": False})
    learner, task = trained_learner(settings, Sizes()), fifth_task(rows, Sizes())
    ends, replays = list[float](), list[int]()

    def note_end(_: object) -> None:
        after_epoch()
        ends.append(time.perf_counter())
        replays.append(CapturedStep.replays)
        if len(ends) > _TIMED_EPOCHS:
            raise _Timed

    with accelerated(settings.train) as accelerator, suppress(_Timed):
        backbone, started = GivenVectors(NoiseSource.on(accelerator.device, table_rows)), time.perf_counter()
        learn_task(learner, task, backbone, settings, accelerator, note_end)
    seconds = median(end - start for start, end in pairwise(ends))
    is_captured = all(after > before for before, after in pairwise(replays))
    return Timing(seconds, is_captured, ends[0] - started - seconds)
