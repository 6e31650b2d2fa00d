"""What a method gives the training loop. It names its losses, and never steps the optimizer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from torch import Tensor

from ced.methods.losses import Loss
from ced.model.detector import Output


class Batch(NamedTuple):
    inputs: Tensor
    labels: Tensor
    # The logits of the detector as it was before this task, if the method distils.
    teacher: Tensor | None


Batches = dict[str, Batch]


@dataclass(frozen=True)
class Term:
    # The key under which its mean is logged.
    name: str
    compute: Callable[[Output, Batch], Loss]
    # A term with the scale 0 is only logged.
    scale: float = 1.0


@dataclass(frozen=True)
class Objective:
    """A sum of terms on one batch: the unit whose gradient a combiner weighs."""

    name: str
    batch: str
    terms: Sequence[Term]
    # Whether SAM looks for a flat minimum of it.
    sharpness_aware: bool


class Lesson(Protocol):
    """A method at work on one task. Making it begins the task, which grows the detector."""

    @property
    def objectives(self) -> Sequence[Objective]: ...

    def draw(self, positions: Tensor) -> Batches:
        """One step's batches, given its positions in the task's training rows. All sampling is here."""

    def fixed_weights(self, batches: Batches) -> dict[str, float]:
        """Each objective's weight where no combiner chooses them."""

    def end(self) -> None:
        """Store in the learner what later tasks need. The detector has its best weights."""
