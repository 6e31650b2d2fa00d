"""Precision, recall and F1, with the counts behind them."""

import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

# A score on fewer gold mentions says next to nothing, and is not printed.
MIN_MENTIONS = 20
_Z = 1.96
# Documents are counted in this many random groups, so a result's size does not grow with its corpus.
DOCUMENT_GROUPS = 100
# For each group: its correct predictions, and its predictions plus its gold mentions.
ByDocument = Sequence[Sequence[int]]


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

    @property
    def interval(self) -> tuple[float, float]:
        """F1's 95% interval, as if spans were drawn independently.

        F1 is 2J / (1 + J), where J is the share of hits among the hits and errors. J gets Wilson's interval.
        """
        hits, count = self.correct, max(1, self.predicted + self.gold - self.correct)
        spread = _Z * (hits * (count - hits) / count + _Z**2 / 4) ** 0.5
        low, high = ((hits + _Z**2 / 2 + side * spread) / (count + _Z**2) for side in (-1, 1))
        return max(0, 200 * low / (1 + low)), 200 * high / (1 + high)

    @property
    def with_interval(self) -> str:
        return "{:.2f} ({:.1f} to {:.1f})".format(self.f1, *self.interval)

    @property
    def shown(self) -> str:
        """F1 for a person to read, if there are enough mentions for it to mean anything."""
        return self.with_interval if self.gold >= MIN_MENTIONS else "withheld"

    @classmethod
    def of(cls, counts: Mapping[str, Any]) -> "Score":
        """Rebuild a score from what `as_dict` returns."""
        return cls(counts["correct"], counts["predicted"], counts["gold"])

    @classmethod
    def total(cls, scores: Iterable["Score"]) -> "Score":
        counts = [(score.correct, score.predicted, score.gold) for score in scores]
        return cls(*map(sum, zip((0, 0, 0), *counts, strict=True)))

    def as_dict(self) -> dict[str, float]:
        return {"f1": self.f1, "precision": self.precision, "recall": self.recall, **asdict(self)}


def by_document(spans: Iterable[tuple[str, Any, Any]]) -> ByDocument:
    """Count spans, each given as its document, its predicted type and its gold type. No event is falsy."""
    correct, total = [0] * DOCUMENT_GROUPS, [0] * DOCUMENT_GROUPS
    for document, predicted, gold in spans:
        group = zlib.crc32(document.encode(errors="backslashreplace")) % DOCUMENT_GROUPS
        correct[group] += bool(gold) and predicted == gold
        total[group] += bool(predicted) + bool(gold)
    return [correct, total]
