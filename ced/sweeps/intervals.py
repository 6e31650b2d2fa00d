"""Confidence intervals and paired tests of F1, over orders and seeds and over the sampling of documents."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean, variance

import numpy as np

from ced.data.score import ByDocument

LEVEL = 0.05
# Two runs give a spread with one degree of freedom, which says next to nothing.
MIN_RUNS = 3
# A smaller standard error is only rounding.
_NO_SPREAD = 1e-9


@dataclass(frozen=True)
class Measurement:
    """One run's F1, or the difference between two runs."""

    value: float
    # How far each group of documents moves the value, or None if the run did not record its counts.
    influence: np.ndarray | None = None

    @staticmethod
    def of(f1: float, counts: ByDocument | None) -> "Measurement":
        if counts is None:
            return Measurement(f1)
        correct, spans = np.array(counts, dtype=float)
        total = max(1, spans.sum())
        # F1 is a ratio of two sums, and this is its first-order change. A group without events has none.
        return Measurement(f1, 200 * (correct - spans * correct.sum() / total) / total)

    def __sub__(self, other: "Measurement") -> "Measurement":
        if self.influence is None or other.influence is None:
            return Measurement(self.value - other.value)
        return Measurement(self.value - other.value, self.influence - other.influence)


@dataclass(frozen=True)
class Estimate:
    """The mean of some runs. With too few runs or no spread, it has no interval and no p-value."""

    runs: int
    mean: float | None
    covers_documents: bool = False
    interval: tuple[float, float] | None = None
    # Two-sided, for a true mean of 0.
    p: float | None = None
    corrected_p: float | None = None

    @property
    def is_clear(self) -> bool:
        return self.corrected_p is not None and self.corrected_p < LEVEL


def estimate(runs: Sequence[Measurement]) -> Estimate:
    """Student's interval on the sum of both variances, with Satterthwaite's degrees of freedom."""
    values, by_documents = [run.value for run in runs], _document_variance(runs)
    found = Estimate(len(runs), fmean(values) if runs else None, by_documents is not None)
    if len(runs) < MIN_RUNS:
        return found
    parts = [(variance(values) / len(runs), len(runs) - 1), *filter(None, [by_documents])]
    if (error := math.sqrt(sum(part for part, _ in parts))) < _NO_SPREAD:
        return found
    from scipy import special  # scipy.stats would add a second to `ced status`.

    mean, freedom = fmean(values), error**4 / sum(part**2 / degrees for part, degrees in parts)
    margin = error * float(special.stdtrit(freedom, 1 - LEVEL / 2))
    p = 2 * float(special.stdtr(freedom, -abs(mean) / error))
    return replace(found, interval=(mean - margin, mean + margin), p=p)


def estimate_f1(runs: Sequence[Measurement]) -> Estimate:
    """`estimate` for scores and not their differences, so the interval lies between 0 and 100."""
    found = estimate(runs)
    return replace(
        found, interval=found.interval and (max(0, found.interval[0]), min(100, found.interval[1]))
    )


def paired_tests(samples: Sequence[Sequence[Measurement]]) -> list[Estimate]:
    """Test each sample of paired differences, with Benjamini and Hochberg's correction."""
    tests = list(map(estimate, samples))
    ordered = sorted((test.p, n) for n, test in enumerate(tests) if test.p is not None)
    corrected = 1.0
    for rank, (p, n) in reversed(list(enumerate(ordered, start=1))):
        corrected = min(corrected, p * len(ordered) / rank)
        tests[n] = replace(tests[n], corrected_p=corrected)
    return tests


def _document_variance(runs: Sequence[Measurement]) -> tuple[float, int] | None:
    """The variance that other documents would add to the runs' mean, and its degrees of freedom."""
    known = [run.influence for run in runs if run.influence is not None]
    if not known or len(known) < len(runs):
        return None
    influence = np.array(known)
    if (groups := int(influence.any(axis=0).sum())) < 2:
        return 0.0, 1
    # What differs from run to run within a group is already in the variance between the runs.
    twice = influence.var(axis=0, ddof=1).sum() / len(runs) if len(runs) > 1 else 0
    return max(0.0, float((influence.mean(axis=0) ** 2).sum() - twice)) * groups / (groups - 1), groups - 1
