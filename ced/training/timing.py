"""What a run will cost, from a rehearsal of it in which each stage takes only a few steps."""

import logging
import math
import tempfile
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from ced.console import logging_at
from ced.data.corpus import Corpus
from ced.host import keep_freed_memory
from ced.methods.contract import Batches, BatchSampler
from ced.training.loop import TrainingState, take_steps
from ced.training.plan import RunPlan
from ced.training.run import Shared, epoch_by_epoch
from ced.training.run_folder import RunFolder
from ced.training.scoring import evaluate
from ced.training.stack.sizing import SIZES, Memory, StepTimer, or_one_by_one, room_among, sizes_of
from ced.training.totals import EpochTotals

# The first steps set the optimizer up, or record a CUDA graph.
_UNTIMED_STEPS = 4
_TIMED_STEPS = 8
# A recorded step takes about a millisecond, and its rows are drawn many steps at once.
_TIMED_RECORDED_STEPS = 200
# Libraries load, and kernels compile, in the first task and in the first with replay.
_WARM_UP_TASKS = 2


class TaskCost(NamedTuple):
    # Of all the epochs: their steps, and their dev scores.
    step_seconds: float
    scoring_seconds: float
    # The rest: the teacher, the memory, the mixtures, the last scores and storing.
    other_seconds: float
    # The size of the run's folder after this task.
    bytes: int


class RunCost(NamedTuple):
    tasks: list[TaskCost]
    # The largest stack of such runs, and what each further member adds to a step, as a share of a lone one.
    stack: int = 1
    further_member: float = 1

    def share_of_step(self, members: float) -> float:
        """A member's share of a step if so many could be stacked. A lone run's is 1."""
        members = max(1, min(members, self.stack))
        return (1 + (members - 1) * self.further_member) / members


class Rehearsal(NamedTuple):
    plan: RunPlan
    corpus: Corpus
    # The most such runs that a worker may be offered as one stack.
    offered: int


def rehearse(runs: Sequence[Rehearsal], threads: int, memory: Memory | None) -> list[RunCost]:
    """Each run's cost, if no stage stops early. It sets torch's threads, so give it a process.

    `memory` is a worker's, or None if the sweep sets the size of its stacks.
    """
    keep_freed_memory()
    torch.set_num_threads(threads)
    shared = Shared()
    with logging_at(logging.WARNING):
        with closing(_rehearse(runs[0].plan, runs[0].corpus, shared)) as warm_up:
            list(islice(warm_up, _WARM_UP_TASKS))
        return [RunCost(list(_rehearse(r.plan, r.corpus, shared)), *_stacking(r, memory)) for r in runs]


def _stacking(run: Rehearsal, memory: Memory | None) -> tuple[int, float]:
    (plan, corpus, size), timer = run, StepTimer(run.plan.settings, sizes_of(run.plan, run.corpus))
    with or_one_by_one():
        if memory and size > 1:
            size = min(size, timer.best_size(size, room_among([plan], corpus, memory)))
        if (timed := min(size, SIZES[-1])) > 1 and math.isfinite(timer.seconds(timed)):
            return size, max(0, timed * timer.seconds(timed) / timer.seconds(1) - 1) / (timed - 1)
    return 1, 1


def _rehearse(plan: RunPlan, corpus: Corpus, shared: Shared) -> Generator[TaskCost, None, None]:
    plan = replace(plan, settings=plan.settings.replace({"wandb.mode": "disabled"}))
    shared.backbone(plan, corpus, torch.device(plan.settings.train.device))  # A sweep encodes only once.
    shared.first_tasks.clear()
    with (
        tempfile.TemporaryDirectory() as scratch,
        closing(epoch_by_epoch(plan, corpus, RunFolder(Path(scratch)), "", None, shared)) as run,
    ):
        for _ in plan.task_types:
            started, spent, stepping, scoring, totals = time.perf_counter(), 0.0, 0.0, 0.0, None
            with suppress(StopIteration):  # The last task is not announced.
                while not isinstance(pause := run.send(totals), list):
                    totals = None
                    if isinstance(pause, TrainingState):
                        epochs = pause.stage.epochs
                        totals, own, steps, score = _short_epoch(pause)
                        spent += own
                        stepping, scoring = stepping + epochs * steps, scoring + epochs * score
            other = time.perf_counter() - started - spent
            size = sum(file.stat().st_size for file in Path(scratch).rglob("*") if file.is_file())
            yield TaskCost(stepping, scoring, other, size)


def _short_epoch(state: TrainingState) -> tuple[EpochTotals, float, float, float]:
    """Cut a stage down to a few steps.

    Returns their totals and their seconds, and the seconds of a whole epoch's steps and of its dev score.
    """
    context, stage, device = state.context, state.stage, state.ranks.accelerator.device
    is_recorded = stage.is_static and device.type == "cuda"
    sampler = _FirstSteps(stage.sampler, _TIMED_RECORDED_STEPS if is_recorded else _TIMED_STEPS, device)
    state.stage, started = replace(stage, sampler=sampler, epochs=1), time.perf_counter()
    totals = take_steps(state)
    stepped = time.perf_counter()
    with state.dropout.active(), context.autocast():
        state.strategy.prepare_to_predict()
        evaluate(context.learner.detector, context.source, context.task.dev)
    steps, scoring = stepped - started - sampler.setup_seconds, time.perf_counter() - stepped
    # The run is about to score dev once more.
    return totals, steps + 2 * scoring, steps + sampler.skipped_seconds, scoring


class _FirstSteps(BatchSampler):
    """Another sampler's epoch, cut short and timed."""

    def __init__(self, sampler: BatchSampler, timed: int, device: torch.device):
        self._sampler, self._timed, self._device, self._skipped = sampler, timed, device, 0
        # What the first steps took beyond the others' pace, and what those that were left out would take.
        self.setup_seconds = self.skipped_seconds = 0.0

    def epoch(self, rng: torch.Generator) -> Sequence[Tensor]:
        steps = self._sampler.epoch(rng)
        taken = steps[: _UNTIMED_STEPS + self._timed]
        self._skipped = len(steps) - len(taken)
        return taken

    def draw(self, positions: Tensor) -> Batches:
        return self._sampler.draw(positions)

    def draw_each(self, steps: Sequence[Tensor]) -> Iterator[Batches]:
        started = self._now()
        yield from self._sampler.draw_each(steps[:_UNTIMED_STEPS])
        if timed := steps[_UNTIMED_STEPS:]:
            warm = self._now()
            yield from self._sampler.draw_each(timed)
            pace = (self._now() - warm) / len(timed)
            self.setup_seconds = max(0, warm - started - _UNTIMED_STEPS * pace)
            self.skipped_seconds = self._skipped * pace

    def _now(self) -> float:
        if self._device.type == "cuda":
            torch.cuda.synchronize(self._device)
        return time.perf_counter()
