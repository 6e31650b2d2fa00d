"""Precision, recall and F1, with the counts behind them."""

from collections.abc import Iterable
from dataclasses import asdict, astuple, dataclass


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
