"""An epoch of MAVEN's task 5 with the plain and the captured step, alone and packed; and the prompt step.

    python -m benchmarks.gpu [--rows 320000] [--trials 4] [--bert-width 1024] [--bert-layers 24]

It needs no corpus, Ray or W&B. An epoch is the real loop's, with its dev scoring, and is timed after one that
warms up. Exits with 1 unless a captured SharpSeq epoch of the full size takes 3 s or less.
"""

import argparse
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from multiprocessing import get_context
from pathlib import Path
from statistics import fmean
from threading import Barrier

import numpy as np
import torch

from benchmarks.prompt_speed import LENGTHS, seconds
from benchmarks.prompt_task import MAVEN_TYPES, plan_run, second_task, write_bert, write_corpus
from benchmarks.scaling import write_table
from benchmarks.task_five import Sizes, authors_settings, fifth_task, trained_learner
from ced.model.source import vector_source
from ced.settings.schema import Settings
from ced.training.accelerator import accelerated
from ced.training.loop import learn_task

TARGET_SECONDS, FULL_ROWS = 3.0, 2500 * 128
PROMPT_STEPS = 8
METHODS = {
    "sharpseq": authors_settings(),
    "retain": authors_settings(**{"method": "retain", "sam.mode": "none"}),
}


class _Timed(Exception):
    """Spares the mixtures' fitting, which is no part of an epoch."""


def second_epoch(path: Path, settings: Settings, together: Barrier) -> float:
    table = np.load(path, mmap_mode="r")
    learner, task = trained_learner(settings, Sizes()), fifth_task(len(table), Sizes())
    ends: list[float] = []

    def note_end(_: object) -> None:
        if ends:
            ends.append(time.perf_counter())
            raise _Timed
        together.wait(timeout=600)
        ends.append(time.perf_counter())

    with accelerated(settings.train) as accelerator, suppress(_Timed):
        learn_task(learner, task, vector_source(table, accelerator.device), settings, accelerator, note_end)
    return ends[1] - ends[0]


def epoch_seconds(path: Path, settings: Settings, trials: int) -> float:
    """The mean over trials that run at once, each in a process of its own as in a sweep."""
    spawning = get_context("spawn")
    with spawning.Manager() as manager, ProcessPoolExecutor(trials, spawning) as processes:
        together = manager.Barrier(trials)
        running = [processes.submit(second_epoch, path, settings, together) for _ in range(trials)]
        return fmean(trial.result() for trial in running)


def prompt_step_seconds(folder: Path, width: int, layers: int) -> float:
    corpus, encoder = write_corpus(folder / "corpus", LENGTHS, MAVEN_TYPES), write_bert(folder, width, layers)
    plan = plan_run(corpus, encoder, MAVEN_TYPES, {"method": "esco"})
    with accelerated(plan.settings.train) as accelerator:
        _, stage, step = second_task(plan, accelerator)
        first, *rest = stage.schedule.epoch(torch.Generator().manual_seed(0))[: 1 + PROMPT_STEPS]
        seconds(lambda: step(stage.schedule.draw(first)), accelerator.device)
        return seconds(lambda: [step(stage.schedule.draw(p)) for p in rest], accelerator.device) / len(rest)


def main() -> int:
    parser = argparse.ArgumentParser()
    for flag, default in {
        "--rows": FULL_ROWS,
        "--trials": 4,
        "--bert-width": 1024,
        "--bert-layers": 24,
    }.items():
        parser.add_argument(flag, type=int, default=default)
    given, has_gpu = parser.parse_args(), torch.cuda.is_available()
    print(torch.cuda.get_device_name() if has_gpu else "No GPU: both columns are the plain step.")
    print(f"Seconds per epoch of {given.rows:,} rows\nmethod    trials    plain  captured")

    found = {}
    with tempfile.TemporaryDirectory() as scratch:
        write_table(table := Path(scratch, "table.npy"), given.rows)
        for name, settings in METHODS.items():
            for trials in sorted({1, given.trials}):
                plain, found[name, trials] = (
                    epoch_seconds(table, settings.replace({"train.capture": captures}), trials)
                    for captures in (False, True)
                )
                print(f"{name:9} {trials:6} {plain:8.2f} {found[name, trials]:9.2f}", flush=True)
        prompt = prompt_step_seconds(Path(scratch, "bert"), given.bert_width, given.bert_layers)
    print(f"An ESCO step of 8 sentences and {MAVEN_TYPES} types: {1000 * prompt:.0f} ms")
    return int(given.rows < FULL_ROWS or found["sharpseq", 1] > TARGET_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
