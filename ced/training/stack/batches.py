"""A stack's batches. Its members see the same new rows, but each has its own teacher and replayed rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import torch
from torch import Tensor

from ced.methods.contract import NEW, Batch, Batches, BatchSampler
from ced.methods.samplers import SpanSampler, by_step
from ced.methods.teacher import Teacher
from ced.models.detector import SpanDetector
from ced.training.stack.ensemble import Ensemble, kind_of

# The rows stay the first dimension of a batch's tensors, so that it is cut into steps as any other.
_MEMBERS_DIMENSION = 1


def member_dimension(batch: str, field: str) -> int | None:
    """Where this tensor of a stack's batch has its members, or None if they share it."""
    return None if batch == NEW and not field.startswith("teacher") else _MEMBERS_DIMENSION


@dataclass(frozen=True)
class StackSampler(BatchSampler):
    members: Sequence[SpanSampler]
    # The type in which the members train.
    dtype: torch.dtype

    def epoch(self, rng: torch.Generator) -> Sequence[Tensor]:
        state = rng.get_state()
        for sampler in self.members:
            steps = sampler.epoch(rng.set_state(state))
        return steps

    def draw(self, positions: Tensor) -> Batches:
        return self._joined([positions])

    def draw_each(self, steps: Sequence[Tensor]) -> Iterator[Batches]:
        for some in self.members[0].draws(steps):
            yield from by_step(self._joined(some), some)

    def batch_shares(self, batches: Batches) -> dict[str, float]:
        return self.members[0].batch_shares(batches)

    def _joined(self, steps: Sequence[Tensor]) -> Batches:
        positions = torch.cat(list(steps))
        new = self.members[0].untaught(positions)
        if self._teacher:
            new = self._teacher.added_to(new)
        else:
            new = _stacked(NEW, [member.new.taught(new, positions) for member in self.members])
        replayed = [member.replayed(len(steps)) for member in self.members]
        return {NEW: new} | {name: _stacked(name, [own[name] for own in replayed]) for name in replayed[0]}

    @cached_property
    def _teacher(self) -> Teacher | None:
        """The members' teachers as one, if they run as the rows are drawn and have recorded no table."""
        teachers = [own for member in self.members if isinstance(own := member.new.targets, Teacher)]
        detectors = [cast(SpanDetector, teacher.detector) for teacher in teachers]
        kinds = set(map(kind_of, detectors))
        if len(teachers) < len(self.members) or len(kinds) > 1 or None in kinds:
            return None
        return replace(teachers[0], detector=Ensemble(detectors, self.dtype))


def _stacked(name: str, batches: Sequence[Batch]) -> Batch:
    def stacked(field: str, tensors: tuple[Tensor, ...]) -> Tensor | None:
        if tensors[0] is None or (dimension := member_dimension(name, field)) is None:
            return tensors[0]
        if tensors[0].dim() == 1:
            return torch.stack(tensors, dimension)
        return torch.stack(tensors).movedim(0, dimension)  # In memory, each member's vectors stay together.

    return Batch._make(map(stacked, Batch._fields, zip(*batches, strict=True)))
