"""The score: micro-F1 over the known types, with the counts behind it."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, astuple, dataclass
from typing import NamedTuple

import numpy as np

from ced.data.corpus import NA
from ced.data.tasks import AnswerKey, Examples
from ced.model.detector import Detector
from ced.model.source import Source, infer
from ced.model.tagger import Tagger


@dataclass(frozen=True)
class Score:
    correct: int
    predicted: int
    gold: int

    @property
    def precision(self) -> float:
        return 100 * self.correct / max(1, self.predicted)

    @property
    def recall(self) -> float:
        return 100 * self.correct / max(1, self.gold)

    @property
    def f1(self) -> float:
        return 200 * self.correct / max(1, self.predicted + self.gold)

    @classmethod
    def total(cls, scores: Iterable["Score"]) -> "Score":
        counts = [astuple(score) for score in scores]
        return cls(*map(sum, zip((0, 0, 0), *counts, strict=True)))

    def as_dict(self) -> dict[str, float]:
        return {"f1": self.f1, "precision": self.precision, "recall": self.recall, **asdict(self)}


class Outcomes(NamedTuple):
    """Spans with their predicted and their gold types, which are numbered in the order of learning."""

    predicted: np.ndarray
    gold: np.ndarray
    # Each one's sentence, first word and end. None if they are the examples' own rows.
    spans: np.ndarray | None = None

    @property
    def score(self) -> Score:
        return score(self.predicted, self.gold)


def judge(detector: Detector, source: Source, split: Examples) -> Outcomes:
    if not (key := split.key):
        return Outcomes(predict(detector, source, split), split.labels)
    if not len(split):
        return _matched(key, {})
    tagger = Tagger(key.type_of_class, key.is_inside)
    passes = source.passes(split.rows)
    chances = infer(detector, passes, len(split), lambda out: tagger.chances(detector.preferences(out)))
    tags = tagger.decode(chances.cpu().numpy(), key.places)
    first, end = tagger.triggers(tags).T
    spans = np.column_stack([key.places[first], key.places[end - 1, 1] + 1])
    return _matched(key, dict(zip(map(tuple, spans.tolist()), tags[first].tolist(), strict=True)))


def _matched(key: AnswerKey, found: dict[tuple[int, ...], int]) -> Outcomes:
    """A prediction goes with a gold trigger at its place: that of its own type, if the span has several."""
    gold = [(tuple(span), label, is_exact) for *span, label, is_exact in key.triggers.tolist()]
    gold.sort(key=lambda trigger: found.get(trigger[0]) != trigger[1])
    rows = [(*span, found.pop(span, NA) if is_exact else NA, label) for span, label, is_exact in gold]
    rows += [(*span, label, NA) for span, label in found.items()]
    table = np.array(sorted(rows), dtype=np.int64).reshape(-1, 5)
    return Outcomes(table[:, 3], table[:, 4], table[:, :3])


def predict(detector: Detector, source: Source, examples: Examples) -> np.ndarray:
    return infer(detector, source.passes(examples.rows), len(examples), detector.decide).cpu().numpy()


def score(predictions: np.ndarray, labels: np.ndarray) -> Score:
    """Confusing two types costs both a false positive and a false negative."""
    is_event = labels != NA
    return Score(
        int((is_event & (predictions == labels)).sum()), int((predictions != NA).sum()), int(is_event.sum())
    )


def score_by_type(predictions: np.ndarray, labels: np.ndarray, types: Sequence[str]) -> dict[str, Score]:
    columns = (labels[predictions == labels], predictions, labels)
    counts = np.stack([np.bincount(column, minlength=1 + len(types))[1:] for column in columns], axis=1)
    return {name: Score(*row) for name, row in zip(types, counts.tolist(), strict=True)}
