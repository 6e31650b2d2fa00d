import csv
import json

import pytest
from scipy import stats

import ced
from ced.cli.tables import print_run
from ced.training.run_folder import RunFolder
from tests.reports.reader import columns, prose, sentence, table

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


def test_the_reference_can_be_a_row_that_is_not_the_best(add, runs):
    add("sharpseq", 60, BEST)
    add("kt", 59, [49.0, 58.0, 69.9, 54.0, 64.2])
    add("bic", 58, [40.0, 50.0, 60.0, 45.0, 56.0])
    for options in ({"against": "kt"}, {"against": "Old", "names": "Old: kt"}):
        text = ced.report(runs, format="csv", only="tests", **options)
        rows = list(csv.DictReader(text.splitlines()))
        assert columns(rows, "method", "difference") == [("sharpseq", "0.98"), ("bic", "-8.82")]
    with pytest.raises(ced.UserError, match=r"sharpseq, kt, bic.*'kcn'"):
        ced.report(runs, against="kcn")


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


def test_settings_of_one_method_are_compared_on_dev_and_never_on_test(add, runs):
    add({"sam.rho": 0.1}, 60, BEST)
    add({"sam.rho": 0.2}, 59, [score + 9 + order / 10 for order, score in enumerate(BEST)])
    assert table(runs, name="tests") == []
    assert columns(table(runs, name="ranking"), "sam.rho", "on dev", "gap") == [
        ("0.1", "best", ""),
        ("0.2", "behind", "-1.00"),
    ]
    add("kt", 58, BEST)
    assert columns(table(runs, name="tests"), "method", "difference") == [("kt", "0.00")]


def test_a_run_of_an_earlier_release_gets_its_documents_from_its_predictions(add, runs):
    hits = [
        sentence(n, "a", (0, "Pay", "Pay" if n < 12 else "Meet")) | {"document": f"d{n}"} for n in range(20)
    ]
    folders = add("kt", 60, [59.9, 60, 60.1], sentences=hits)
    # 12 of 20 has a standard error of 11 points.
    assert 30 < float(table(runs, name="orders")[0]["95% low"]) < 40
    (folders[0] / "predictions.jsonl").unlink()
    assert float(table(runs, name="orders")[0]["95% low"]) > 59
    assert "orders and seeds only" in prose(runs, only="orders")


def test_an_unlearnt_task_is_named_in_the_report_and_at_the_end_of_a_run(add, runs, capsys):
    (folder,) = add("kt", 60, [60])
    result = json.loads((folder / "result.json").read_text())
    result["score_matrix"][1][1] = 0
    score = {"correct": 20, "predicted": 40, "gold": 40}
    for number, task in enumerate(result["tasks"], start=1):
        task |= {"task": number, "types": [], "epochs": 1, "dev": score, "test": score}
        task["test_by_type"] = dict.fromkeys(task["test_by_type"], score)
    result["tasks"][1]["test_by_type"] |= dict.fromkeys(result["task_types"][1], score | {"correct": 0})
    (folder / "result.json").write_text(json.dumps(result))
    row = columns(table(runs, name="new-and-old"), "new 1", "new 2", "old 2", "unlearnt")
    assert row == [("50.00", "0.00", "50.00", "task 2")]
    assert "Warning: a run of kt did not learn task 2" in prose(runs, only="scores")
    print_run(RunFolder(folder).result())
    lines = capsys.readouterr().out.splitlines()
    assert lines[3].split()[-2:] == ["0.00", "50.00"]
    assert lines[5].startswith("Warning: task 2 ")
