"""The papers' score: micro-F1 over the known types, with the counts behind it."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, astuple, dataclass

import numpy as np

from ced.data.corpus import NA
from ced.data.tasks import Examples
from ced.model.detector import Detector
from ced.model.source import Source, infer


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
