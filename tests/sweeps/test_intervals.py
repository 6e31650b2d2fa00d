import numpy as np
import pytest
from scipy import stats

from ced.data.score import by_document
from ced.sweeps.intervals import Measurement, estimate, estimate_f1, paired_tests


def runs_on_one_sample(rng, runs=5):
    """40 documents differ in difficulty, and the runs in skill. F1 over all documents and runs is 60."""
    chances = 0.6 + rng.normal(0, 0.1, (1, 40, 1)) + rng.normal(0, 0.01, (runs, 1, 1))
    for hits in rng.random((runs, 40, 10)) < chances:
        spans = [(f"d{document}", "A" if hit else "B", "A") for (document, _), hit in np.ndenumerate(hits)]
        yield Measurement.of(100 * hits.mean(), by_document(spans))


def test_an_interval_covers_the_truth_only_if_it_counts_the_documents():
    rng, covered = np.random.default_rng(0), np.zeros(2)
    for _ in range(200):
        runs = list(runs_on_one_sample(rng))
        intervals = estimate(runs).interval, estimate([Measurement(run.value) for run in runs]).interval
        covered += [low <= 60 <= high for low, high in intervals]
    assert covered[1] < 0.9 * 200 <= covered[0] < 0.99 * 200


def test_one_run_without_counts_leaves_students_interval():
    runs = [*runs_on_one_sample(np.random.default_rng(0)), Measurement(61)]
    values, found = [run.value for run in runs], estimate(runs)
    assert not found.covers_documents
    assert found.interval == pytest.approx(stats.t.interval(0.95, 5, np.mean(values), stats.sem(values)))


def test_the_correction_is_benjamini_and_hochbergs():
    samples = np.random.default_rng(0).normal(0.8, 1, (12, 5))
    tests = paired_tests([list(map(Measurement, sample)) for sample in samples.tolist()])
    expected = stats.false_discovery_control(stats.ttest_1samp(samples, 0, axis=1).pvalue)
    assert [test.corrected_p for test in tests] == pytest.approx(expected)


def test_the_interval_of_a_score_ends_at_0_and_100():
    low, high = ([Measurement(value) for value in values] for values in ((1, 2, 30), (99, 98, 70)))
    assert estimate(low).interval[0] < 0
    assert estimate_f1(low).interval == (0, estimate(low).interval[1])
    assert estimate_f1(high).interval == (estimate(high).interval[0], 100)
