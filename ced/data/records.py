"""The one record type that every reader produces."""

from collections.abc import Sequence
from dataclasses import dataclass, field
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
    # The words that are one word with the one before, and were parted only to fit a label.
    cuts: tuple[int, ...] = field(default=(), compare=False)

    @property
    def text(self) -> str:
        """The words, joined by spaces."""
        return "".join(word if n in (0, *self.cuts) else f" {word}" for n, word in enumerate(self.words))

    def stretch(self, span: Span) -> tuple[int, int]:
        """Its characters in `text`."""

        def start(index: int) -> int:
            return sum(map(len, self.words[:index])) + index - sum(cut <= index for cut in self.cuts)

        return start(span.start), start(span.end - 1) + len(self.words[span.end - 1])
