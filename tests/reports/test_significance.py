import pytest
from scipy import stats

from tests.reports.reader import columns, prose, table

BEST = [50.0, 60.0, 70.0, 55.0, 65.0]


def test_runs_are_paired_by_order_and_the_p_values_corrected(add, runs):
    others = {"kt": [49.0, 58.8, 69.1, 54.0, 63.9], "bic": [51.0, 58.0, 71.5, 54.0, 65.2]}
    add("sharpseq", 60, BEST)
    for dev, (method, scores) in zip((59, 58), others.items(), strict=True):
        add(method, dev, scores)
    expected = [stats.ttest_rel(scores, BEST) for scores in others.values()]
    rows = table(runs, name="tests")
    assert [row["verdict"] for row in rows] == ["worse", "no clear difference"]
    for row, test, factor in zip(rows, expected, (2, 1), strict=True):
        assert float(row["p"]) == pytest.approx(test.pvalue, rel=0.05)
        assert float(row["corrected p"]) == pytest.approx(factor * test.pvalue, rel=0.05)
        interval = float(row["95% low"]), float(row["95% high"])
        assert interval == pytest.approx(tuple(test.confidence_interval()), abs=0.005)


def test_the_verdict_follows_the_corrected_p(add, runs):
    add("sharpseq", 60, BEST)
    add("kt", 59, [49.0, 58.0, 69.9, 54.0, 64.2])
    assert columns(table(runs, name="tests"), "verdict") == [("worse",)]
    add("bic", 58, [51.0, 58.0, 71.5, 54.0, 65.2])
    assert columns(table(runs, name="tests"), "verdict") == [("no clear difference",)] * 2


def test_the_interval_of_a_mean_is_students(add, runs):
    add("sharpseq", 60, BEST)
    low, high = stats.t.interval(0.95, 4, 60, stats.sem(BEST))
    assert f"(95% interval {low:.2f} to {high:.2f})" in prose(runs)


def test_what_cannot_be_tested_says_why(add, runs):
    add("sharpseq", 60, BEST)
    add("kt", 59, [10, 10])
    assert "Too few runs to tell the settings apart" in prose(runs)
    add("bic", 58, [score - 0.1 for score in BEST])
    add({"method": "kcn", "seed": 1}, 57, BEST)
    assert columns(table(runs, name="tests"), "pairs", "p", "verdict") == [
        ("2", "", "too few runs to tell"),
        ("5", "", "no spread to test"),
        ("0", "", "too few runs to tell"),
    ]


def test_csv_names_each_table_as_the_programs_that_select_by_it_expect(add, runs):
    add("kt", 50, [40, 41, 43, 42, 44])
    add("finetune", 20, [20, 22, 21, 25, 23])
    assert [table(runs, name=name)[0]["table"] for name in ("scores", "orders", "tests")] == [
        "Test F1 after each task",
        "Final test F1 by order",
        "Paired tests against row 1, kt",
    ]
