"""Macro-F1, F1 on rare types, and the records for pandas."""

import json

import pytest

import ced
from tests.reports.reader import columns, table
from tests.support import read_json

# Correct, predicted and gold. Attack and Hire have the fewest training mentions, and Travel never occurs.
COUNTS = {
    "Attack": (1, 1, 3),
    "Injure": (9, 9, 9),
    "Meet": (0, 2, 0),
    "Pay": (3, 4, 4),
    "Hire": (0, 1, 2),
    "Travel": (0, 0, 0),
}


def rewrite(folder, change):
    result = read_json(folder / "result.json")
    change(result["tasks"][-1])
    (folder / "result.json").write_text(json.dumps(result))


@pytest.fixture
def run(add):
    (folder,) = add("kt", 50.123456, [40.654321])
    counts = {name: dict(zip(("correct", "predicted", "gold"), c, strict=True)) for name, c in COUNTS.items()}
    rewrite(folder, lambda task: task.update(test_by_type=counts))
    return folder


def test_macro_f1_averages_the_types_that_occur_and_rare_f1_pools_the_rarest_quarter(run):
    assert columns(table(run), "macro F1", "rare F1") == [("45.00", "28.57")]
    assert [ced.results(run, rare_below=n)[0]["rare_f1"] for n in (3, 4, 18)] == [None, 50, 80]


def test_a_run_without_counts_leaves_those_cells_of_its_row_empty(add, runs):
    old, _ = add("kt", 50, [40, 42])
    rewrite(old, lambda task: task.pop("test_by_type"))
    assert columns(table(runs), "task 3", "macro F1", "rare F1") == [("41.00", "", "")]


def test_records_are_unrounded_by_run_task_or_type(run):
    (record,) = ced.results(run)
    assert {
        "name": "kt",
        "order": 0,
        "dev_f1": 50.123456,
        "test_f1": 40.654321,
        "rare_f1": 200 / 7,
        "memory.size": 20,
    }.items() <= record.items()
    by_task = [(r["task"], r["test_f1"], r["macro_f1"]) for r in ced.results([run], by="task")]
    assert by_task == [
        (1, pytest.approx(42.654321), 50),
        (2, pytest.approx(41.654321), 50),
        (3, pytest.approx(40.654321), 45),
    ]
    by_type = {r["type"]: r for r in ced.results(run, by="type")}
    keys = "learnt_in_task", "training_mentions", "rare", "test_f1", "test_precision", "test_recall", "gold"
    assert [by_type["Attack"][key] for key in keys] == [1, 3, True, 50, 100, 100 / 3, 3]
    assert [name for name, record in by_type.items() if record["rare"]] == ["Attack", "Hire"]


def test_pandas_takes_them_with_each_run_once(add, runs):
    pandas = pytest.importorskip("pandas")
    add("sharpseq", 50, [40, 42])
    add({"method": "kt", "tasks.negatives": "silver", "tasks.order": [2, 1, 0]}, 50, [30])
    add("joint", 70, [71])
    records = ced.results(runs)
    assert len({tuple(record) for record in records}) == 1
    frame = pandas.DataFrame(records)
    assert frame.groupby("name").test_f1.sum().to_dict() == {"joint": 71, "kt": 30, "sharpseq": 82}
    assert (frame["sam.rho"].dtype, frame["sam.rho"].count(), frame.order.nunique()) == (float, 2, 3)


@pytest.mark.parametrize(
    ("folders", "by", "message"),
    [([], "run", "nothing"), (3, "run", "no path"), (".", "seed", "run or task")],
)
def test_bad_arguments_are_refused(folders, by, message):
    with pytest.raises(ced.UserError, match=message):
        ced.results(folders, by)
