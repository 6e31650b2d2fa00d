"""A corpus for tagging: its words as raw text gives them, each with a tag.

A word that opens a trigger has that type's class, and each further word has the type's *inside* class. To a
method, these are classes like any other.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ced.data.candidates import proposes
from ced.data.sentence import READER_VERSION, Sentence, Trigger, WordSpan
from ced.data.words import sentences_of, words_covering

INSIDE = " (inside)"


@dataclass(frozen=True, eq=False)
class Tags:
    # For each row, whether it continues a trigger.
    is_inside: np.ndarray
    # For each trigger: its sentence, first word, end and label, and whether raw text has just those words.
    triggers: np.ndarray
    # The words that are tagged besides the content words, in lower case.
    other_words: tuple[str, ...]


class Retold(NamedTuple):
    """A sentence of raw text. A trigger that is part of a word has that whole word."""

    sentence: Sentence
    is_exact: list[bool]


def type_of_class(name: str) -> str:
    return name.removesuffix(INSIDE)


def as_raw_text(sentence: Sentence, version: int = READER_VERSION) -> Iterator[Retold]:
    """Split a labelled sentence again as `ced predict` would, so that scores also hold there."""
    places = sentence.stretches([span for span, _ in sentence.triggers])
    triggers = sorted(set(zip(places, (name for _, name in sentence.triggers), strict=True)))
    denials = sentence.stretches(sentence.denied)
    placed = 0
    for stretches, words in sentences_of(sentence.text, by_character=True, version=version):
        own, is_exact = [], []
        while placed < len(triggers) and triggers[placed][0][0] < stretches[-1][1]:
            (stretch, name), placed = triggers[placed], placed + 1
            own.append(Trigger(span := words_covering(stretches, stretch), name))
            is_exact.append((stretches[span.start][0], stretches[span.end - 1][1]) == stretch)
        within = (s for s in denials if stretches[0][0] < s[1] and s[0] < stretches[-1][1])
        denied = {index for stretch in within for index in range(*words_covering(stretches, stretch))}
        denied -= {index for span, _ in own for index in range(*span)}
        spans = tuple(WordSpan(index, index + 1) for index in sorted(denied))
        told = replace(
            sentence,
            words=tuple(words),
            triggers=tuple(own),
            negatives=None,
            denied=spans,
            left_out=(),
            cuts=(),
        )
        yield Retold(told, is_exact)


def other_words_in_triggers(sentences: Iterable[Sentence]) -> set[str]:
    """Return the function words and marks that occur in triggers. No others are worth tagging."""
    words = (word for s in sentences for span, _ in s.triggers for word in s.words[span.start : span.end])
    return {word.casefold() for word in words if not proposes(word, "content_words")}


def tagged_words(
    sentence: Sentence, other_words: Collection[str], is_training: bool
) -> Iterator[tuple[int, str | None, bool]]:
    """Yield each row's word index, type, and whether it is inside. In training, each tag gets a row."""
    tags: dict[int, dict[tuple[str | None, bool], None]] = {}
    for span, name in sentence.triggers:
        for index in range(*span):
            tags.setdefault(index, {})[name, index > span.start] = None
    denied = {span.start for span in sentence.denied if is_training}
    for index, word in enumerate(sentence.words):
        if proposes(word, "content_words", other_words) or index in denied:
            own = sorted(tags.get(index, [(None, False)]))
            yield from ((index, *tag) for tag in (own if is_training else own[:1]))
