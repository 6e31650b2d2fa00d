"""The labelled sentence, which every reader produces."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

# The label of a span that is no event.
NA = 0
# It is far above real use, and keeps the work linear.
MAX_TRIGGER_WORDS = 100

# Raise this when a readable file comes to be read differently. Stored runs resume with the old reading.
READER_VERSION = 2


class WordSpan(NamedTuple):
    """Word indices within a sentence; `end` is exclusive."""

    start: int
    end: int

    def text(self, words: Sequence[str]) -> str:
        return " ".join(words[self.start : self.end])


class Trigger(NamedTuple):
    span: WordSpan
    type: str


@lru_cache(maxsize=1024)
def means_no_event(name: str) -> bool:
    return bool(re.fullmatch("no[ _-]?event", name, re.IGNORECASE))


@dataclass(frozen=True, slots=True)
class Sentence:
    document: str
    words: tuple[str, ...]
    triggers: tuple[Trigger, ...]
    # The corpus's own non-event candidates; None if its format lists none.
    negatives: tuple[WordSpan, ...] | None = None
    labelled: bool = True
    # The spans that are marked as no event, and whether that holds for every span without a trigger.
    denied: tuple[WordSpan, ...] = ()
    fully_labelled: bool = False
    # The mentions of the types that are not to be learnt or scored.
    left_out: tuple[Trigger, ...] = field(default=(), compare=False)
    # The words that are one word with the one before, and were parted only to fit a label. In order.
    cuts: tuple[int, ...] = field(default=(), compare=False)

    @property
    def text(self) -> str:
        """The words, joined by spaces."""
        if not self.cuts:
            return " ".join(self.words)
        unspaced = {0, *self.cuts}
        return "".join(word if n in unspaced else f" {word}" for n, word in enumerate(self.words))

    def with_only(self, keeps: Callable[[str], bool]) -> "Sentence":
        """Copy the sentence, moving the mentions of the types that `keeps` rejects to `left_out`."""
        if not (others := tuple(trigger for trigger in self.triggers if not keeps(trigger.type))):
            return self
        triggers = tuple(trigger for trigger in self.triggers if keeps(trigger.type))
        return replace(self, triggers=triggers, left_out=self.left_out + others)

    def stretch(self, span: WordSpan) -> tuple[int, int]:
        """Return the span's start and end as characters of `text`."""
        return self.stretches([span])[0]

    def stretches(self, spans: Sequence[WordSpan]) -> list[tuple[int, int]]:
        """Each span's characters in `text`, in one pass over the words."""
        lengths, cuts = list(accumulate(map(len, self.words), initial=0)) if spans else [], self.cuts
        # Each word but the first follows a space, unless it begins at a cut.
        return [
            (
                lengths[start] + start - bisect_right(cuts, start),
                lengths[end] + end - 1 - bisect_left(cuts, end),
            )
            for start, end in spans
        ]
