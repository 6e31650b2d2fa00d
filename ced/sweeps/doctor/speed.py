"""Timing an epoch of MAVEN's fifth task in the real loop, alone or beside other trials."""

import tempfile
import time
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


def time_epoch(
    settings: Settings, trials: int, timeout: float, rows: int = TASK_ROWS, table_rows: int = TABLE_ROWS
) -> Timing:
    """The mean over trials that run at once, each in a process of its own as in a sweep."""
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(trials) as threads:
        signs = [Path(scratch, str(trial)) for trial in range(trials)]

        def run(sign: Path) -> Timing:
            try:
                return call_in_new_process(_trial, settings, rows, table_rows, sign, signs, timeout=timeout)
            finally:
                sign.touch()  # The others must not wait for one that has failed.

        seconds, captured = zip(*threads.map(run, signs), strict=True)
        return Timing(fmean(seconds), all(captured))


def _trial(settings: Settings, rows: int, table_rows: int, sign: Path, signs: list[Path]) -> Timing:
    """The median epoch, with its dev scoring. The first warms up, and the trials then go on together."""
    torch.set_num_threads(1)
    settings = settings.replace({"train.epochs": 1 + _TIMED_EPOCHS, "train.early_stopping": False})
    learner, task = trained_learner(settings, Sizes()), fifth_task(rows, Sizes())
    ends, replays = list[float](), list[int]()

    def note_end(_: object) -> None:
        sign.touch()
        while not all(map(Path.exists, signs)):
            time.sleep(0.01)
        ends.append(time.perf_counter())
        replays.append(CapturedStep.replays)
        if len(ends) > _TIMED_EPOCHS:
            raise _Timed

    with accelerated(settings.train) as accelerator, suppress(_Timed):
        learn_task(
            learner,
            task,
            GivenVectors(NoiseSource.on(accelerator.device, table_rows)),
            settings,
            accelerator,
            note_end,
        )
    is_captured = all(after > before for before, after in pairwise(replays))
    return Timing(median(end - start for start, end in pairwise(ends)), is_captured)
