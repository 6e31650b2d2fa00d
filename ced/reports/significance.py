"""Confidence intervals and paired tests. A run, in its order and seed, is the unit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean, stdev

LEVEL = 0.05
# Two runs give a spread with one degree of freedom, which says next to nothing.
MIN_RUNS = 3


@dataclass(frozen=True)
class PairedTest:
    pairs: int
    difference: float | None
    interval: tuple[float, float] | None = None
    p: float | None = None
    corrected_p: float | None = None


def confidence_interval(values: Sequence[float]) -> tuple[float, float] | None:
    """Student's 95% interval for the mean, or None if there are too few values."""
    if len(values) < MIN_RUNS:
        return None
    from scipy import stats  # It takes a second to load, which a report of single runs is spared.

    margin = float(stats.t.isf(LEVEL / 2, len(values) - 1)) * stdev(values) / math.sqrt(len(values))
    return fmean(values) - margin, fmean(values) + margin


def paired_tests(samples: Sequence[Sequence[float]]) -> list[PairedTest]:
    """A two-sided t-test of each sample of paired differences, with Benjamini and Hochberg's correction."""
    tests = [PairedTest(len(sample), fmean(sample) if sample else None) for sample in samples]
    # Differences that are all equal, but for rounding, have no spread to test against.
    testable = [n for n, sample in enumerate(samples) if len(sample) >= MIN_RUNS and stdev(sample) > 1e-9]
    if not testable:
        return tests
    from scipy import stats

    raw = [float(stats.ttest_1samp(samples[n], 0).pvalue) for n in testable]
    for n, p, corrected in zip(testable, raw, stats.false_discovery_control(raw).tolist(), strict=True):
        tests[n] = replace(tests[n], interval=confidence_interval(samples[n]), p=p, corrected_p=corrected)
    return tests
