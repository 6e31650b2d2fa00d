"""What a method gives the training loop. It names its losses, and never steps the optimizer."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from ced.methods.losses import Loss
from ced.methods.optim.combiners import BaseCombiner
from ced.models.detector import Output

NEW, REPLAY = "new", "replay"


class Batch(NamedTuple):
    inputs: Tensor
    labels: Tensor
    # The logits and the h of the detector as it was before this task, where the method needs them.
    teacher: Tensor | None = None
    teacher_hidden: Tensor | None = None
    # Where rows are not equals: each one's share of a mean, and a factor on its loss alone.
    sample_weight: Tensor | None = None
    loss_scale: Tensor | None = None
    # With prompts: for each new row, the replayed row that its sentence brought along, or -1.
    partners: Tensor | None = None
    # The rows' numbers in the corpus, on the CPU, for a method that may ask for their words.
    corpus_rows: Tensor | None = None

    def split(self, sizes: Sequence[int]) -> list["Batch"]:
        columns = ([None] * len(sizes) if rows is None else rows.split(sizes) for rows in self)
        return list(map(Batch._make, zip(*columns, strict=True)))


Batches = dict[str, Batch]


@dataclass
class View:
    """A step's batches as the detector sees them at one point. Each is passed through it once at most."""

    batches: Batches
    parameters: Mapping[str, Tensor]
    # Takes the arguments of the detector's `forward`.
    forward: Callable[..., Output]
    # Of the batches that have been passed through it.
    outputs: dict[str, Output] = field(default_factory=dict)

    def __getitem__(self, name: str) -> tuple[Output, Batch]:
        if name not in self.outputs:
            self.outputs[name] = self.forward(self.batches[name].inputs)
        return self.outputs[name], self.batches[name]


class Term(NamedTuple):
    loss: Loss
    scale: float | Tensor = 1.0

    @property
    def is_only_logged(self) -> bool:
        return not isinstance(self.scale, Tensor) and self.scale == 0


# By the key under which each is logged.
Terms = dict[str, Term]


@dataclass(frozen=True)
class Objective:
    """A sum of terms on the rows of one batch: the unit whose gradient a combiner weighs."""

    name: str
    # A step without this batch leaves the objective out.
    batch: str
    terms: Callable[[View], Terms]
    # Whether SAM looks for a flat minimum of it.
    sharpness_aware: bool
    # Where no combiner chooses the weights, this times its batch's share is the objective's weight.
    weight: float = 1.0
    # Whether it may leave the shared layers alone, as a penalty on the classifier does.
    may_skip_trunk: bool = False


class Coefficients(NamedTuple):
    """The numbers in a stage's losses that may differ between the trials of a stack."""

    # ω, the weight of an event's row.
    omega: float | Tensor
    # ESCO's margin, its λ, and the prototypes' directions if the stage has any.
    margin: float | Tensor
    separation_weight: float | Tensor
    prototypes: Tensor | None


class Stackable(NamedTuple):
    """A stage's objectives as a function of its coefficients, on which alone they differ between trials."""

    objectives: Callable[[Coefficients], Sequence[Objective]]
    coefficients: Coefficients


class BatchSampler(Protocol):
    """Which rows each step sees. All sampling is here."""

    def epoch(self, rng: torch.Generator) -> Sequence[Tensor]:
        """Begin an epoch, and return what to hand to `draw` for each of its steps."""

    def draw(self, positions: Tensor) -> Batches: ...

    def draw_each(self, steps: Sequence[Tensor]) -> Iterator[Batches]:
        """The batches of these steps in turn. A sampler may draw several steps at once."""
        return map(self.draw, steps)

    def batch_shares(self, batches: Batches) -> dict[str, float]:
        """How much each batch counts in the step's loss."""
        return dict.fromkeys(batches, 1.0)


@dataclass(frozen=True)
class Stage:
    """A stretch of training that a method asks of the loop."""

    sampler: BatchSampler
    objectives: Sequence[Objective]
    epochs: int
    # None where the objectives' own weights hold.
    combiner: BaseCombiner | None = None
    # What is trained besides the detector's weights.
    parameters: Mapping[str, Tensor] = field(default_factory=dict)
    # Whether each step runs the same kernels on the same shapes, so that a recording can take its place.
    is_static: bool = False
    # Set if a static stage can take its steps together with those of other trials.
    stackable: Stackable | None = None
    # Called after each step, and outside it. It may change the weights in place.
    after_step: Callable[[], None] | None = None


class Strategy(Protocol):
    """A method at work on one task. Making it begins the task, which grows the detector."""

    @property
    def stage(self) -> Stage | None:
        """The task's training, if it has any. The loop may stop it early on dev."""

    def prepare_to_predict(self) -> None:
        """Called after each epoch, before dev is scored."""

    def remember(self) -> Stage | None:
        """Store what later tasks need, from the trained weights. May ask for a further stage."""

    def end(self) -> None:
        """The weights are final."""
