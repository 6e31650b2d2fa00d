"""What a model keeps of how its corpora mark events, to find candidates in text that lists none."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from ced.data.candidates import proposes
from ced.data.corpus import NA, Corpus
from ced.data.records import Span
from ced.data.tasks import Examples
from ced.data.words import split_sentences


@dataclass(frozen=True)
class Conventions:
    # The candidate rule of the last corpus that was learnt.
    rule: str = "content_words"
    # The training triggers that raw text splits into several words, as those words in lower case.
    phrases: tuple[tuple[str, ...], ...] = ()
    # MAVEN's number for each type, which its leaderboard wants.
    type_ids: dict[str, int] = field(default_factory=dict)

    def after(self, corpus: Corpus, shown: Examples) -> "Conventions":
        spans = corpus.spans[shown.rows[shown.labels != NA]].tolist()
        triggers = {Span(start, end).text(corpus.sentences[number].words) for number, start, end in spans}
        phrases = {phrase for phrase in map(_lower_words, triggers) if len(phrase) > 1}
        return Conventions(
            corpus.rule, tuple(sorted(phrases.union(self.phrases))), corpus.type_ids | self.type_ids
        )

    def candidates(self, words: Sequence[str]) -> list[Span]:
        """Each word that the rule proposes, and each known phrase."""
        lower, spans = tuple(word.casefold() for word in words), []
        for start, word in enumerate(words):
            if proposes(word, self.rule):
                spans.append(Span(start, start + 1))
            for phrase in self._by_first_word.get(lower[start], ()):
                if lower[start : start + len(phrase)] == phrase:
                    spans.append(Span(start, start + len(phrase)))
        return spans

    @cached_property
    def _by_first_word(self) -> dict[str, list[tuple[str, ...]]]:
        index: dict[str, list[tuple[str, ...]]] = {}
        for phrase in self.phrases:
            index.setdefault(phrase[0], []).append(phrase)
        return index


def _lower_words(text: str) -> tuple[str, ...]:
    return tuple(text[start:end].casefold() for words in split_sentences(text) for start, end in words)
