"""What a model keeps of how its corpora mark events, and of what users call its types."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache

import numpy as np

from ced.data.candidates import proposes
from ced.data.corpus import NA, Corpus
from ced.data.sentence import WordSpan
from ced.data.tagging import INSIDE, type_of_class
from ced.data.tasks import TaskData
from ced.data.words import Stretch, is_split_by_character, sentences_of


@dataclass(frozen=True)
class Conventions:
    # The candidate rule of the last corpus that was learnt.
    rule: str = "content_words"
    # The training triggers that raw text splits into several words, as those words in lower case.
    phrases: tuple[tuple[str, ...], ...] = ()
    # Whether words are tagged, in place of those phrases; and the words that are read besides the rule's.
    tagged: bool = False
    other_words: tuple[str, ...] = ()
    # Whether a corpus had each character of Chinese or Japanese as a word, so that raw text must too.
    by_character: bool = False
    # MAVEN's number for each type, which its leaderboard wants.
    type_ids: dict[str, int] = field(default_factory=dict)
    # The training mentions of each class. Those from before format 3 have no count.
    mentions: dict[str, int] = field(default_factory=dict)
    # A class keeps the name under which it was learnt. These are shown under another, or are removed.
    shown_as: dict[str, str | None] = field(default_factory=dict)

    def after(self, corpus: Corpus, task: TaskData) -> "Conventions":
        rows = task.train.rows[task.train.labels != NA]
        rows = rows[~corpus.is_inside[rows]]
        added = Counter(corpus.types[label - 1] for label in corpus.labels[rows].tolist())
        counts = dict.fromkeys(task.new_types, 0) | self.mentions
        sentences = (corpus.sentences[number] for number in set(corpus.spans[rows, 0].tolist()))
        by_character = self.by_character or is_split_by_character(set().union(*(s.words for s in sentences)))
        phrases = () if corpus.tags else _phrases(corpus, rows, by_character).union(self.phrases)
        return replace(
            self,
            rule="content_words" if corpus.tags else corpus.rule,
            tagged=bool(corpus.tags),
            other_words=corpus.tags.other_words if corpus.tags else self.other_words,
            by_character=by_character,
            phrases=tuple(sorted(phrases)),
            type_ids=corpus.type_ids | self.type_ids,
            mentions={name: count + added[name] for name, count in sorted(counts.items())},
        )

    def is_inside(self, name: str) -> bool:
        return self.tagged and name.endswith(INSIDE)

    def require_openings(self, classes: Sequence[str]) -> None:
        """Raise ValueError if a stored list of classes has an inside class without its type."""
        if not {type_of_class(name) for name in classes if self.is_inside(name)} <= set(classes):
            raise ValueError("an inside class has no type")

    def labels_by_type(self, classes: Sequence[str], with_insides: bool = False) -> dict[str, list[int]]:
        """Map each type, as users know it, to its classes' numbers. A merged type has several."""
        labels: dict[str, list[int]] = {}
        for label, name in enumerate(classes, start=1):
            own = type_of_class(name) if self.is_inside(name) else name
            if (shown := self.shown_as.get(own, own)) is not None and (with_insides or own == name):
                labels.setdefault(shown, []).append(label)
        return labels

    def type_numbers(self, classes: Sequence[str]) -> list[int]:
        """Return the type's number for NA and each class. Types count from 1, and a removed one is NA."""
        by_type = enumerate(self.labels_by_type(classes, with_insides=True).values(), start=1)
        numbers = {label: number for number, labels in by_type for label in labels}
        return [numbers.get(label, NA) for label in range(1 + len(classes))]

    def candidates(self, words: Sequence[str]) -> list[WordSpan]:
        """Return raw text's candidates: each word that the rule proposes, and each known phrase."""
        lower, spans = tuple(word.casefold() for word in words), []
        for start, word in enumerate(words):
            if proposes(word, self.rule, self._other_words):
                spans.append(WordSpan(start, start + 1))
            for phrase in self._by_first_word.get(lower[start], ()):
                if lower[start : start + len(phrase)] == phrase:
                    spans.append(WordSpan(start, start + len(phrase)))
        return spans

    def sentences(self, text: str) -> Iterator[tuple[list[Stretch], list[str]]]:
        return sentences_of(text, by_character=self.tagged or self.by_character)

    @cached_property
    def _other_words(self) -> frozenset[str]:
        return frozenset(self.other_words)

    @cached_property
    def _by_first_word(self) -> dict[str, list[tuple[str, ...]]]:
        index: dict[str, list[tuple[str, ...]]] = {}
        # A stored phrase may have been split by other rules, so it is split again.
        phrases = (_lower_words(" ".join(words), self.by_character) or words for words in self.phrases)
        for phrase in dict.fromkeys(phrases):
            index.setdefault(phrase[0], []).append(phrase)
        return index


def _phrases(corpus: Corpus, rows: np.ndarray, by_character: bool) -> set[tuple[str, ...]]:
    spans = corpus.spans[rows].tolist()
    triggers = {WordSpan(start, end).text(corpus.sentences[number].words) for number, start, end in spans}
    return {phrase for text in triggers if len(phrase := _lower_words(text, by_character)) > 1}


# Every task of every trial in a sweep splits the same triggers.
@lru_cache(maxsize=2**15)
def _lower_words(text: str, by_character: bool) -> tuple[str, ...]:
    return tuple(word.casefold() for _, words in sentences_of(text, by_character) for word in words)
