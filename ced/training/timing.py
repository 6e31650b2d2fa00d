"""What a run will cost, from a rehearsal of it in which each stage takes only a few steps."""

import logging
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
from ced.methods.contract import Batches, BatchSampler
from ced.training.loop import TrainingState, take_steps
from ced.training.plan import RunPlan
from ced.training.run import Shared, epoch_by_epoch
from ced.training.run_folder import RunFolder
from ced.training.scoring import evaluate
from ced.training.totals import EpochTotals

# The first steps set the optimizer up, or record a CUDA graph.
_UNTIMED_STEPS = 4
_TIMED_STEPS = 8
# A recorded step takes about a millisecond, and its rows are drawn many steps at once.
_TIMED_RECORDED_STEPS = 200
# Libraries load, and kernels compile, in the first task and in the first with replay.
_WARM_UP_TASKS = 2


class TaskCost(NamedTuple):
    epoch_seconds: float
    # The rest: the teacher, the memory, the mixtures, scoring and storing.
    other_seconds: float
    # The size of the run's folder after this task.
    bytes: int


def rehearse(plans: Sequence[RunPlan], corpora: Sequence[Corpus], threads: int) -> list[list[TaskCost]]:
    """Each run's cost by task, if no stage stops early. It sets torch's threads, so give it a process."""
    torch.set_num_threads(threads)
    shared = Shared()
    with logging_at(logging.WARNING):
        with closing(_rehearse(plans[0], corpora[0], shared)) as warm_up:
            list(islice(warm_up, _WARM_UP_TASKS))
        return [list(_rehearse(plan, corpus, shared)) for plan, corpus in zip(plans, corpora, strict=True)]


def _rehearse(plan: RunPlan, corpus: Corpus, shared: Shared) -> Generator[TaskCost, None, None]:
    plan = replace(plan, settings=plan.settings.replace({"wandb.mode": "disabled"}))
    shared.backbone(plan, corpus, torch.device(plan.settings.train.device))  # A sweep encodes only once.
    shared.first_tasks.clear()
    with (
        tempfile.TemporaryDirectory() as scratch,
        closing(epoch_by_epoch(plan, corpus, RunFolder(Path(scratch)), "", None, shared)) as run,
    ):
        for _ in plan.task_types:
            started, spent, foreseen, totals = time.perf_counter(), 0.0, 0.0, None
            with suppress(StopIteration):  # The last task is not announced.
                while isinstance(state := run.send(totals), TrainingState):
                    epochs = state.stage.epochs
                    totals, own, epoch_seconds = _short_epoch(state)
                    spent, foreseen = spent + own, foreseen + epochs * epoch_seconds
            other = time.perf_counter() - started - spent
            size = sum(file.stat().st_size for file in Path(scratch).rglob("*") if file.is_file())
            yield TaskCost(foreseen, other, size)


def _short_epoch(state: TrainingState) -> tuple[EpochTotals, float, float]:
    """Cut a stage down to a few steps. Returns their totals, their seconds, and those of a whole epoch."""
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
    return totals, steps + 2 * scoring, steps + sampler.skipped_seconds + scoring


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
