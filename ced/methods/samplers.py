"""What a step sees when spans are drawn one by one: some of the task's, and a draw of every old type."""

import math
from abc import abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass

import torch
from torch import Tensor

from ced.config.schema import TrainSettings
from ced.data.corpus import NA
from ced.data.tasks import Examples
from ced.methods.contract import NEW, REPLAY, Batch, Batches, BatchSampler
from ced.methods.replay.frequency import FrequencyReplay
from ced.methods.replay.rows import AnyReplay
from ced.methods.teacher import Targets, Teacher
from ced.models.hardware import send
from ced.models.source import Source

ROWS_PER_DEVICE_DRAW = 16384


@dataclass(frozen=True)
class NewRows:
    source: Source
    examples: Examples
    targets: Targets | Teacher | None
    names_rows: bool = False

    def batch(self, positions: Tensor) -> Batch:
        return self.taught(self.untaught(positions), positions)

    def untaught(self, positions: Tensor) -> Batch:
        chosen = positions.numpy()
        labels = send(torch.from_numpy(self.examples.labels[chosen]), self.source.device)
        rows = self.examples.rows[chosen]
        numbers = torch.from_numpy(rows) if self.names_rows else None
        return Batch(self.source.inputs(rows), labels, corpus_rows=numbers)

    def taught(self, batch: Batch, positions: Tensor) -> Batch:
        """The batch of these positions, with the teacher's outputs if the method needs them."""
        return self.targets.added_to(batch, positions) if self.targets else batch


class TaskSampler(BatchSampler):
    """The sampler of a task's main stage."""

    has_fixed_shapes = False

    @property
    @abstractmethod
    def steps_per_epoch(self) -> int: ...

    @abstractmethod
    def events_and_negatives(self) -> tuple[float, float]:
        """How much each kind of row counts in an epoch's loss."""


class SpanSampler(TaskSampler):
    has_fixed_shapes = True

    def __init__(self, new: NewRows, replay: AnyReplay | None, settings: TrainSettings):
        self.new, self._replay = new, replay
        is_negative = torch.from_numpy(new.examples.labels == NA)
        self._events, self._negatives = (~is_negative).nonzero()[:, 0], is_negative.nonzero()[:, 0]
        self._drawn_negatives = math.ceil(settings.negative_share * len(self._negatives))
        self._thins = self._drawn_negatives < len(self._negatives)
        self._rows = len(self._events) + self._drawn_negatives
        self._batch_size = settings.batch_size
        if isinstance(replay, FrequencyReplay):
            # The two kinds of row share a step, so its size does not grow with all that was ever learnt.
            new_share = self._rows / (self._rows + replay.rows_per_epoch)
            self._batch_size = max(1, math.ceil(new_share * settings.batch_size))

    @property
    def steps_per_epoch(self) -> int:
        return max(1, math.ceil(self._rows / self._batch_size))

    def epoch(self, rng: torch.Generator) -> Sequence[Tensor]:
        if isinstance(self._replay, FrequencyReplay):
            self._replay.begin_epoch(self.steps_per_epoch)
        order = torch.randperm(self._rows, generator=rng)
        if self._thins:
            drawn = torch.randperm(len(self._negatives), generator=rng)[: self._drawn_negatives]
            order = torch.cat([self._events, self._negatives[drawn]])[order]
        return order.split(self._batch_size)

    def draw(self, positions: Tensor) -> Batches:
        return self.joined([positions])

    def draw_each(self, steps: Sequence[Tensor]) -> Iterator[Batches]:
        for some in self.draws(steps):
            yield from by_step(self.joined(some), some)

    def draws(self, steps: Sequence[Tensor]) -> Iterator[Sequence[Tensor]]:
        """For a GPU, many steps are drawn at once: one draw takes the host longer than a step takes it."""
        rows = self._batch_size + (self._replay.rows_per_step if self._replay else 0)
        count = 1 if self.new.source.device.type == "cpu" else max(1, ROWS_PER_DEVICE_DRAW // rows)
        return (steps[start : start + count] for start in range(0, len(steps), count))

    def joined(self, steps: Sequence[Tensor]) -> Batches:
        """These steps' batches, end to end."""
        positions = torch.cat(list(steps))
        return {NEW: self.new.taught(self.untaught(positions), positions)} | self.replayed(len(steps))

    def untaught(self, positions: Tensor) -> Batch:
        """The part of a batch of new rows that is the same for all the trials of a stack."""
        new = self.new.untaught(positions)
        if not self._thins:
            return new
        stands_for = len(self._negatives) / self._drawn_negatives
        return new._replace(sample_weight=torch.where(new.labels == NA, stands_for, 1.0))

    def replayed(self, steps: int) -> Batches:
        return {REPLAY: self._replayed(self._replay, steps)} if self._replay else {}

    @property
    def outline(self) -> Hashable:
        """What two samplers of the same new rows must share for their batches to have one shape and share."""
        if isinstance(self._replay, FrequencyReplay):
            return self._replay.rows_per_epoch, self._replay.mean_weight, self._replay.weight_of_na
        return self._replay and self._replay.rows_per_step

    def __copy__(self) -> "SpanSampler":
        """A sampler of the same tables that draws its own replayed rows."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _replay=copy(self._replay))
        return twin

    def _replayed(self, replay: AnyReplay, steps: int) -> Batch:
        return replay.draw(steps)

    def batch_shares(self, batches: Batches) -> dict[str, float]:
        """In proportion to their rows. Both count the NA rows that were left out too."""
        n = len(batches[NEW].labels) * (len(self.new.examples) / self._rows if self._thins else 1)
        weight = self._replay.mean_weight if isinstance(self._replay, FrequencyReplay) else 1
        new = n / (n + (self._replay.rows_per_step * weight if self._replay else 0))
        return {NEW: new, REPLAY: 1 - new}

    def events_and_negatives(self) -> tuple[float, float]:
        return len(self._events), len(self._negatives)


def by_step(joined: Batches, steps: Sequence[Tensor]) -> Iterator[Batches]:
    """Cut what `SpanSampler.joined` has drawn into each step's batches."""
    parts = {NEW: joined[NEW].split([len(positions) for positions in steps])}
    if replayed := joined.get(REPLAY):
        parts[REPLAY] = replayed.split([len(replayed.labels) // len(steps)] * len(steps))
    return (dict(zip(parts, batches, strict=True)) for batches in zip(*parts.values(), strict=True))


@dataclass(frozen=True)
class TableSampler(BatchSampler):
    """Steps through a few rows that are all at hand."""

    table: Batch
    batch_size: int

    def epoch(self, rng: torch.Generator) -> Sequence[Tensor]:
        return torch.randperm(len(self.table.labels), generator=rng).split(self.batch_size)

    def draw(self, positions: Tensor) -> Batches:
        positions = send(positions, self.table.labels.device)
        return {NEW: Batch(self.table.inputs[positions], self.table.labels[positions])}
