import pytest

from tests.reports.reader import columns, prose, sentence, table


def test_disagreements_are_counted_and_shown_for_both_runs_in_turn(add, runs):
    text = "crews met and paid"
    first = [
        sentence(1, text, (1, "Meet", "Meet"), (3, "Pay", "Pay")),
        sentence(2, text, (1, "Meet", "Meet")),
        sentence(3, text, (0, None, "Hire")),
        sentence(4, text, (3, "Pay", "Hire"), (3, "Meet", "Hire")),
    ]
    second = [
        sentence(1, text, (1, "Meet", "Pay"), (3, "Pay", "Pay")),
        sentence(2, text, (1, "Meet", "Pay")),
        sentence(4, text, (3, "Pay", None), (3, "Meet", None)),
    ]
    add("sharpseq", 60, [50], sentences=first)
    add("kt", 50, [50], sentences=second)
    assert columns(table(runs, name="disagreements"), "sentence", "gold", "run A", "run B") == [
        ("crews [met] and paid", "Meet", "Meet", "Pay"),
        ("[crews] met and paid", "(no event)", "Hire", "(no event)"),
        ("crews met and [paid]", "Pay", "Hire", "(no event)"),
    ]
    assert "differ on 5 test spans after the last task. A is right on 2, B on 1, and neither on 2" in prose(
        runs
    )
    confused = columns(table(runs, name="confusions"), "gold", "predicted", "run A", "run B")
    assert confused == [("Meet", "Pay", "0", "2"), ("Pay", "Hire", "1", "0"), ("Meet", "Hire", "1", "0")]


def test_the_two_runs_share_their_order_where_they_can(add, runs):
    add("sharpseq", 60, [50, 50, 50])
    add({"method": "kt", "tasks.order": 2}, 50, [50])
    assert "A is sharpseq, in order 2 with seed 2147483647. B is kt, in order 2" in prose(runs)


def test_two_runs_of_one_setting_are_compared_with_each_other(add, runs):
    add("kt", 60, [50, 50])
    assert "B is kt, in order 1" in prose(runs, only=["disagreements"])


def test_predictions_that_an_editor_has_saved_read_the_same(add, runs):
    (folder,) = add("kt", 60, [50], sentences=[sentence(1, "crews met", (1, "Meet", "Pay"))])
    file = folder / "predictions.jsonl"
    file.write_text(file.read_text() + "\n  \n", "utf-8-sig", newline="\r\n")
    assert columns(table(runs, name="confusions"), "gold", "predicted", "run A") == [("Meet", "Pay", "1")]


@pytest.mark.parametrize("kept", [0, 1])
def test_predictions_that_lost_lines_are_not_read_as_fewer_errors(add, runs, kept):
    sentences = [sentence(number, "crews met", (1, "Meet", "Pay")) for number in (1, 2)]
    (folder,) = add("kt", 60, [50], sentences=sentences)
    file = folder / "predictions.jsonl"
    file.write_text("".join(file.read_text().splitlines(keepends=True)[:kept]))
    assert f"it has {kept} of the 2 test mentions" in prose(runs, only=["scores", "confusions"])
