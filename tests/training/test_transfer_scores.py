import pytest

from ced.training.scoring import transfer_scores
from tests.mini import GROUPS
from tests.support import read_json, read_lines, same_weights


def task(types, alone=None, **by_type):
    counts = {
        name: dict(zip(("correct", "predicted", "gold"), row, strict=True)) for name, row in by_type.items()
    }
    return {"types": types, "test_by_type": counts} | ({"alone": {"f1": alone}} if alone else {})


def test_the_matrix_and_both_transfers_by_hand():
    tasks = [
        task("ab", a=(8, 8, 8), b=(0, 2, 2)),
        task("c", 40, a=(6, 8, 8), b=(1, 2, 2), c=(2, 4, 4)),
        task("d", 95, a=(2, 2, 8), b=(1, 3, 2), c=(3, 6, 4), d=(9, 10, 10)),
    ]
    assert transfer_scores(tasks) == {
        "score_matrix": [[80], [70, 50], [40, 60, 90]],
        "backward_transfer": (-40 + 10) / 2,
        "forward_transfer": (10 - 5) / 2,
    }
    assert transfer_scores(tasks[:1]) == {
        "score_matrix": [[80]],
        "backward_transfer": None,
        "forward_transfer": None,
    }


def test_forward_transfer_is_measured_on_request_and_leaves_the_run_alone(train):
    plain, measured = train("kt"), train("kt", {"scores.forward_transfer": True})
    assert same_weights(plain, measured)
    assert read_json(plain / "result.json")["forward_transfer"] is None

    result, last_row = read_json(measured / "result.json"), read_lines(measured / "history.jsonl")[-1]
    assert [task["alone"]["gold"] for task in result["tasks"][1:]] == [8 * len(group) for group in GROUPS[1:]]
    assert [last_row[f"eval/test_f1_on_task_{number}"] for number in (1, 2, 3)] == result["score_matrix"][-1]
    for name in ("backward_transfer", "forward_transfer"):
        assert last_row[f"eval/{name}"] == pytest.approx(result[name])
