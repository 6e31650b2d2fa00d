"""The one record type that every reader produces."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple


class Span(NamedTuple):
    """Word indices within a sentence; `end` is exclusive."""

    start: int
    end: int

    def text(self, words: Sequence[str]) -> str:
        return " ".join(words[self.start : self.end])


class Trigger(NamedTuple):
    span: Span
    type: str


@dataclass(frozen=True, slots=True)
class Sentence:
    document: str
    words: tuple[str, ...]
    triggers: tuple[Trigger, ...]
    # The corpus's own non-event candidates; None if its format lists none.
    negatives: tuple[Span, ...] | None = None
    labelled: bool = True
    # The spans that are marked as no event, and whether that holds for every span without a trigger.
    denied: tuple[Span, ...] = ()
    fully_labelled: bool = False
