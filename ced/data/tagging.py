"""A corpus for tagging: its words as raw text gives them, each with a tag.

A word that opens a trigger has that type's class, and each further word has the type's *inside* class. To a
method, these are classes like any other.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from ced.data.candidates import proposes
from ced.data.sentence import NA, READER_VERSION, Sentence, Trigger, WordSpan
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
    split = list(sentences_of(sentence.text, by_character=True, version=version))
    if len(split) == 1 and tuple(split[0][1]) == sentence.words and _has_only_triggers(sentence):
        yield Retold(sentence, [True] * len(sentence.triggers))
        return
    places = sentence.stretches([span for span, _ in sentence.triggers])
    triggers = sorted(set(zip(places, (name for _, name in sentence.triggers), strict=True)))
    denials = sentence.stretches(sentence.denied)
    placed = 0
    for stretches, words in split:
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


def _has_only_triggers(sentence: Sentence) -> bool:
    """Say whether the triggers are in order and distinct, and the sentence has no other marks."""
    has_others = sentence.negatives is not None or sentence.denied or sentence.left_out or sentence.cuts
    return not has_others and list(sentence.triggers) == sorted(set(sentence.triggers))


def other_words_in_triggers(sentences: Iterable[Sentence]) -> set[str]:
    """Return the function words and marks that occur in triggers. No others are worth tagging."""
    words = (word for s in sentences for span, _ in s.triggers for word in s.words[span.start : span.end])
    return {word.casefold() for word in words if not proposes(word, "content_words")}


def tagged_words(
    sentences: Sequence[Sentence],
    label_of: Mapping[str, int],
    other_words: Collection[str],
    is_training: bool,
) -> np.ndarray:
    """Return each row's sentence, word, label, and whether it is inside. In training, each tag gets a row."""
    words = [word for sentence in sentences for word in sentence.words]
    # Words are numbered through all sentences here.
    firsts = list(accumulate((len(sentence.words) for sentence in sentences), initial=0))
    proposed = {word for word in set(words) if proposes(word, "content_words", other_words)}
    has_row = np.fromiter(map(proposed.__contains__, words), bool, len(words))
    tags = set()
    for first, sentence in zip(firsts, sentences, strict=False):
        for (start, end), name in sentence.triggers:
            tags.update([(first + index, label_of[name], index > start) for index in range(start, end)])
        for span in sentence.denied if is_training else ():
            has_row[first + span.start] = True
    tagged = np.array(sorted(tags), dtype=np.int64).reshape(-1, 3)
    tagged = tagged[has_row[tagged[:, 0]]]
    if not is_training:
        tagged = tagged[np.unique(tagged[:, 0], return_index=True)[1]]
    has_row[tagged[:, 0]] = False
    untagged = np.flatnonzero(has_row)
    rows = np.vstack(
        [tagged, np.column_stack([untagged, np.full_like(untagged, NA), np.zeros_like(untagged)])]
    )
    rows = rows[np.argsort(rows[:, 0], kind="stable")]
    numbers = np.searchsorted(firsts, rows[:, 0], side="right") - 1
    return np.column_stack([numbers, rows[:, 0] - np.array(firsts)[numbers], rows[:, 1:]])
