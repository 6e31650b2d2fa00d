"""What a method's hooks are shown."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

if TYPE_CHECKING:
    from torch import Tensor

# A program may build these classes itself, to test its hooks. So a field that is added needs a default.
_OMITTED: Any = None


class Span(NamedTuple):
    """The words of `sentence` from `start` up to, and not including, `end`."""

    sentence: tuple[str, ...]
    start: int
    end: int

    @property
    def words(self) -> tuple[str, ...]:
        return self.sentence[self.start : self.end]


class Forward(Protocol):
    def __call__(self, rows: Rows | Tensor | Sequence[Span], labels: Tensor | None = None) -> Rows:
        """Run the detector with gradients: on earlier rows again, on span vectors, or on spans of any text.

        `labels` go into the result. By default they are those of the `Rows` given, or else 0.
        """


@dataclass(frozen=True, kw_only=True)
class Rows:
    """Spans as the detector sees them. Class 0 is no event, and types count from 1 as they were learnt."""

    # [rows, classes].
    logits: Tensor
    # [rows, head.width], before the last ReLU.
    representation: Tensor
    # [rows].
    labels: Tensor
    # [rows, old classes], from the detector as it was before the task. In training, from the second task.
    teacher_logits: Tensor | None
    # The trainable weights that gave these outputs: under SAM, the perturbed ones.
    parameters: Mapping[str, Tensor]
    # The span vectors that the head reads: the encoder's output at the first piece, then at the last.
    inputs: Tensor = _OMITTED
    # The encoder's output at [CLS] in each row's sentence. None unless the encoder is being tuned.
    sentence_vectors: Tensor | None = None
    # None for rows from the memory, which keeps no words.
    spans: Sequence[Span] | None = None
    # The names of the classes 1, 2, ...
    types: tuple[str, ...] = ()
    # Runs the detector with the same `parameters`.
    forward: Forward = _OMITTED
    # What the detector was given for these rows.
    _encoded: Tensor = field(default=_OMITTED, repr=False)


class Exemplars(Protocol):
    def __call__(self, name: str | None = None) -> Rows: ...


@dataclass(frozen=True, kw_only=True)
class Task:
    """A task, between its steps. Its rows have no dropout, and only `forward` has gradients."""

    old_types: tuple[str, ...]
    new_types: tuple[str, ...]
    # A new type's training mentions.
    mentions: Callable[[str], Rows]
    # A known type's exemplars, or without a name those of all types.
    exemplars: Exemplars
    # Copies of the trainable weights, as they were when the hook was called.
    parameters: Mapping[str, Tensor]
    # Every setting of the run, by its dotted key.
    settings: Mapping[str, Any] = _OMITTED
    # All the task's training rows, NA's too, so many at a time.
    batches: Callable[[int], Iterator[Rows]] = _OMITTED
    # Take gradients with respect to the `parameters` of its result.
    forward: Forward = _OMITTED
    # Overwrites the detector's weights that it names.
    set_weights: Callable[[Mapping[str, Tensor]], None] = _OMITTED
    # Loads the encoder's tokenizer, and the pretrained encoder with its masked-word head.
    masked_language_model: Callable[[], tuple[Any, Any]] = _OMITTED
