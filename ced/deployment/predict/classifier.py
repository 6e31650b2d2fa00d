"""A model at work: from a stream of sentences with candidates to each candidate's type."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from threading import Lock
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from ced.config.entries import Entries
from ced.data.corpus import NA, Corpus, unlabelled_corpus
from ced.data.sentence import WordSpan
from ced.deployment.export_folder import EXPORT_MANIFEST, Description
from ced.models.decoding import Confidence, Tagger

T = TypeVar("T")
# Anything of the caller's, a sentence's words, and its candidates.
Input = tuple[T, Sequence[str], Sequence[WordSpan]]
# By span: its sentence, first word and end; its decided and its likeliest type; and their probabilities.
_Decisions = tuple[np.ndarray, np.ndarray, np.ndarray]

# Enough to sort into batches with little padding, and a bound on the memory.
_WORDS_PER_ROUND = 16384
# About a fifth of a second of one core's work with bert-base.
_CHARACTERS_PER_THREAD = 2000


class Scorer(Protocol):
    description: Description
    # How many threads of a CPU its speed is worth, roughly.
    parallelism: int

    def score(self, corpus: Corpus) -> tuple[np.ndarray, np.ndarray | None]:
        """Each row's logits; and its preferences, if the nearest class mean decides in their place."""


def open_scorer(path: Path, overrides: Entries) -> Scorer:
    if (path / EXPORT_MANIFEST).exists():
        from ced.deployment.predict.onnx_scorer import OnnxScorer

        return OnnxScorer(path, overrides)
    from ced.deployment.predict.torch_scorer import TorchScorer

    return TorchScorer(path, overrides)


class Prediction(NamedTuple):
    span: WordSpan
    # None for no event.
    type: str | None
    score: float
    # The most probable type, even where no event is more probable still.
    likeliest: str | None = None
    probability: float = 0

    def at(self, threshold: float | None) -> "Prediction":
        """Decide the span again by a threshold, if there is one, in place of the model's own decision."""
        if threshold is None:
            return self
        return self._replace(
            type=self.likeliest if self.probability >= threshold else None, score=self.probability
        )


class Classifier:
    """Gives sentences' spans their types and scores, with a model or an export. It is thread-safe."""

    def __init__(self, path: Path, overrides: Entries):
        self._scorer, self._lock = open_scorer(path, overrides), Lock()
        about = self._scorer.description
        classes, self.conventions = about.classes, about.conventions
        self.rule, self.trained_on = about.rule, about.trained_on
        self._confidence = Confidence(np.array(about.confidence))
        # A batch of text that keeps the hardware busy, and is soon done.
        self.batch_characters = _CHARACTERS_PER_THREAD * self._scorer.parallelism
        labels = self.conventions.labels_by_type(classes)
        self.types = list(labels)
        self.renamed = {
            old: new for old, new in self.conventions.shown_as.items() if new and old not in labels
        }
        # MAVEN's number for each type that has one.
        numbers = self.conventions.type_ids
        self.type_ids = {
            name: numbers.get(name, numbers.get(classes[own[0] - 1])) for name, own in labels.items()
        }
        self._type_of = np.array(self.conventions.type_numbers(classes))
        self._first_class = np.array([NA, *(own[0] for own in labels.values())])
        self._tagger = Tagger(self._type_of.tolist(), [False, *map(self.conventions.is_inside, classes)])

    def read(self, sentences: Iterable[tuple[T, Sequence[str]]]) -> Iterator[tuple[T, list[Prediction]]]:
        """Find and classify the spans of sentences that list no candidates, as in raw text."""
        inputs = ((tag, words, self.conventions.candidates(words)) for tag, words in sentences)
        return self._in_rounds(inputs, self._tag if self.conventions.tagged else self._classify)

    def classify(self, inputs: Iterable[Input[T]]) -> Iterator[tuple[T, list[Prediction]]]:
        return self._in_rounds(inputs, self._classify)

    def _in_rounds(
        self, inputs: Iterable[Input[T]], decide: Callable[[Corpus], _Decisions]
    ) -> Iterator[tuple[T, list[Prediction]]]:
        names = [None, *self.types]
        for chunk in _rounds(inputs):
            corpus = unlabelled_corpus([(words, spans) for _, words, spans in chunk])
            found: list[list[Prediction]] = [[] for _ in chunk]
            if len(corpus.spans):
                spans, types, chances = decide(corpus)
                scores = self._confidence(chances, self._first_class[types])
                rows = zip(spans.tolist(), types.tolist(), scores.tolist(), strict=True)
                for (number, *span), (own, best), (score, chance) in rows:
                    found[number].append(Prediction(WordSpan(*span), names[own], score, names[best], chance))
            yield from zip((tag for tag, *_ in chunk), found, strict=True)

    def _classify(self, corpus: Corpus) -> _Decisions:
        logits, preferences = self._score(corpus)
        by_type = _summed(logits, self._type_of)
        decided = by_type.argmax(axis=1) if preferences is None else self._type_of[preferences.argmax(axis=1)]
        types = np.stack([decided, 1 + by_type[:, 1:].argmax(axis=1)], axis=1)
        return corpus.spans, types, np.take_along_axis(by_type, types, axis=1)

    def _tag(self, corpus: Corpus) -> _Decisions:
        """Tag the words and join them into triggers. A trigger's score is that of its least certain word."""
        (logits, preferences), tagger = self._score(corpus), self._tagger
        chances = _summed(logits, tagger.tag_of_class)
        deciding = chances if preferences is None else _summed(preferences, tagger.tag_of_class)
        tags = tagger.decode(deciding, corpus.spans[:, :2])
        first = np.flatnonzero(tags < tagger.openings)
        likeliest = np.where(tags == NA, 1 + chances[:, 1 : tagger.openings].argmax(axis=1), tags)
        types = np.stack([tags, likeliest], axis=1)
        spans = corpus.spans[first]
        spans[:, 2] = spans[:, 1] + np.diff(first, append=len(tags))
        return spans, types[first], np.minimum.reduceat(np.take_along_axis(chances, types, axis=1), first)

    def _score(self, corpus: Corpus) -> tuple[np.ndarray, np.ndarray | None]:
        with self._lock:  # A tokenizer takes one caller at a time, and a tuned encoder is lent its weights.
            return self._scorer.score(corpus)


def _summed(logits: np.ndarray, group_of_class: np.ndarray) -> np.ndarray:
    """The softmax, added up within each group of classes."""
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    order = group_of_class.argsort(kind="stable")
    by_group = np.add.reduceat(odds[:, order], np.unique(group_of_class[order], return_index=True)[1], axis=1)
    return by_group / by_group.sum(axis=1, keepdims=True)


def _rounds(inputs: Iterable[Input[T]]) -> Iterator[list[Input[T]]]:
    chunk, size = [], 0
    for sentence in inputs:
        chunk.append(sentence)
        size += max(1, len(sentence[1]), len(sentence[2]))
        if size >= _WORDS_PER_ROUND:
            yield chunk
            chunk, size = [], 0
    yield chunk
