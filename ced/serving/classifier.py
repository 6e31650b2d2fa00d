"""A stored model at work: from a stream of sentences with candidates to each candidate's type."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from ced.data.corpus import NA, unlabelled_corpus
from ced.data.records import Span
from ced.methods.confidence import Confidence
from ced.model.detector import Output
from ced.model.hardware import choose_device
from ced.model.source import infer
from ced.model.tagger import Tagger
from ced.serving.stored import open_model, require_same_reading
from ced.settings.entries import Entries

T = TypeVar("T")
# Anything of the caller's, a sentence's words, and its candidates.
Input = tuple[T, Sequence[str], Sequence[Span]]

_CHANGEABLE = ("encoder.name", "encoder.precision", "train.device", "data.candidates")
# Enough to sort into batches with little padding, and a bound on the memory.
_WORDS_PER_ROUND = 16384


class Prediction(NamedTuple):
    span: Span
    # None for no event.
    type: str | None
    score: float
    # The most probable type, even where no event is more probable still.
    likeliest: str | None = None
    probability: float = 0

    def at(self, threshold: float | None) -> "Prediction":
        """A threshold takes the place of the model's own decision."""
        if threshold is None:
            return self
        return self._replace(
            type=self.likeliest if self.probability >= threshold else None, score=self.probability
        )


class Classifier:
    def __init__(self, path: Path, overrides: Entries):
        stored = open_model(path, overrides, _CHANGEABLE)
        settings = stored.settings
        self.trained_on = settings.data.path
        learner, backbone = stored.load(device := choose_device(settings.train.device))
        self._detector, self._confidence = learner.detector, Confidence(learner)
        labels = learner.conventions.labels_by_type(learner.types)
        self.types = list(labels)
        shown_as = learner.conventions.shown_as
        self.renamed = {old: new for old, new in shown_as.items() if new and old not in labels}
        # MAVEN's number for each type that has one.
        numbers = learner.conventions.type_ids
        self.type_ids = {
            name: numbers.get(name, numbers.get(learner.types[own[0] - 1])) for name, own in labels.items()
        }
        self._type_of = torch.tensor(learner.conventions.type_numbers(learner.types), device=device)
        self._first_class = torch.tensor([NA, *(own[0] for own in labels.values())], device=device)
        self._read = backbone.reader(learner)
        self.conventions, self.rule = learner.conventions, settings.data.candidates
        require_same_reading(self.conventions, settings)
        if self.rule not in ("auto", "tags"):
            self.conventions = replace(self.conventions, rule=self.rule)
        is_inside = [False, *map(self.conventions.is_inside, learner.types)]
        self._tagger = Tagger(self._type_of.tolist(), is_inside)

    def read(self, sentences: Iterable[tuple[T, Sequence[str]]]) -> Iterator[tuple[T, list[Prediction]]]:
        """The model finds the spans by itself, as it must in raw text."""
        inputs = ((tag, words, self.conventions.candidates(words)) for tag, words in sentences)
        if not self.conventions.tagged:
            return self.classify(inputs)
        return (answer for chunk in _rounds(inputs) for answer in self._tag(chunk))

    def classify(self, inputs: Iterable[Input[T]]) -> Iterator[tuple[T, list[Prediction]]]:
        names = [None, *self.types]
        for chunk in _rounds(inputs):
            answers = iter(self._answers(chunk))
            for tag, _, spans in chunk:
                own = zip(spans, islice(answers, len(spans)), strict=True)
                yield tag, [Prediction(s, names[int(a[0])], a[1], names[int(a[2])], a[3]) for s, a in own]

    def _tag(self, chunk: list[Input[T]]) -> Iterator[tuple[T, list[Prediction]]]:
        """A longer trigger takes the place of its words, and is as sure as the least sure of them."""
        corpus, tagger = unlabelled_corpus([(words, spans) for _, words, spans in chunk]), self._tagger
        found: list[list[Prediction]] = [[] for _ in chunk]
        if rows := len(corpus.spans):
            passes = self._read(corpus).passes(np.arange(rows))
            deciding, chances = (
                infer(self._detector, passes, rows, self._tag_chances).cpu().numpy().swapaxes(0, 1)
            )
            tags = tagger.decode(deciding, corpus.spans[:, :2])
            first = np.flatnonzero(tags < tagger.openings)
            likeliest = np.where(tags == NA, 1 + chances[:, 1 : tagger.openings].argmax(axis=1), tags)
            columns = np.stack([tags, likeliest], axis=1)
            least = np.minimum.reduceat(np.take_along_axis(chances, columns, axis=1), first)
            types = torch.from_numpy(columns[first]).to(self._first_class.device)
            scores = self._confidence(torch.from_numpy(least).to(types.device), self._first_class[types])
            names, lengths = [None, *self.types], np.diff(first, append=rows)
            parts = (corpus.spans[first], lengths, types, scores)
            for (number, start, _), length, (own, best), (score, chance) in zip(
                *(part.tolist() for part in parts), strict=True
            ):
                found[number].append(
                    Prediction(Span(start, start + length), names[own], score, names[best], chance)
                )
        return zip((tag for tag, *_ in chunk), found, strict=True)

    def _tag_chances(self, output: Output) -> Tensor:
        """Those that decide, and those of the logits. They differ if the nearest class mean decides."""
        both = (self._detector.preferences(output), output.logits)
        return torch.stack(list(map(self._tagger.chances, both)), dim=1)

    def _answers(self, chunk: list[Input[T]]) -> list[list[float]]:
        """For each candidate, its class and its most probable type, each followed by its probability."""
        corpus = unlabelled_corpus([(words, spans) for _, words, spans in chunk])
        if not (rows := len(corpus.spans)):
            return []
        source = self._read(corpus)
        return infer(self._detector, source.passes(np.arange(rows)), rows, self._decide).tolist()

    def _decide(self, output: Output) -> Tensor:
        by_class = output.logits.softmax(dim=1)
        by_type = by_class.new_zeros(len(by_class), 1 + len(self.types)).index_add(1, self._type_of, by_class)
        by_logits = self._detector.class_means is None
        decided = by_type.argmax(dim=1) if by_logits else self._type_of[self._detector.decide(output)]
        types = torch.stack([decided, 1 + by_type[:, 1:].argmax(dim=1)], dim=1)
        scores = self._confidence(by_type.gather(1, types), self._first_class[types])
        return torch.stack([types, scores], dim=2).flatten(1)


def _rounds(inputs: Iterable[Input[T]]) -> Iterator[list[Input[T]]]:
    chunk, size = [], 0
    for sentence in inputs:
        chunk.append(sentence)
        size += max(1, len(sentence[1]), len(sentence[2]))
        if size >= _WORDS_PER_ROUND:
            yield chunk
            chunk, size = [], 0
    yield chunk
