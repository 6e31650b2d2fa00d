"""An update that clearly makes a type worse fails."""

import pytest
from typer.testing import CliRunner

import ced
from ced.cli import app
from ced.data.score import Score
from ced.methods.retain.harm import Result, clear_losses
from tests.methods.retain.sentences import few, found, labelled
from tests.mini import TRIGGERS, write_lines
from tests.support import read_lines


def missing(spans, gold=100):
    return Result(Score(gold - len(spans), gold - len(spans), gold), set(spans))


@pytest.mark.parametrize(
    ("broken", "fixed", "gold", "losers"),
    [
        (4, 0, 20, []),
        (5, 0, 20, ["A", None]),
        (14, 6, 20, []),
        (8, 0, 100, [None]),  # Four points are notable only for all types together.
        (8, 0, 1000, []),
    ],
)
def test_a_loss_is_clear_if_it_is_large_and_chance_would_not_explain_it(broken, fixed, gold, losers):
    before, after = missing(range(fixed), gold), missing(range(50, 50 + broken), gold)
    assert [loss.type for loss in clear_losses({"A": before}, {"A": after})] == losers


def test_among_many_changed_types_one_must_lose_more():
    def spans(name, start, stop):
        return [(name, n) for n in range(start, stop)]

    before = {name: missing(spans(name, 0, 5)) for name in "BCDEFGHIJK"} | {"A": missing([], 20)}
    others = {name: missing(spans(name, 5, 10)) for name in "BCDEFGHIJK"}
    for broken, losers in ((5, []), (9, ["A"])):
        after = others | {"A": missing(spans("A", 0, broken), 20)}
        assert [loss.type for loss in clear_losses(before, after)] == losers


def test_labels_that_take_a_types_words_fail_by_name_unless_the_user_insists(first, corpus, tmp_path):
    """The user has misspelt Attack."""
    records = [
        line for line in read_lines(corpus / "train.jsonl") if set(line["tokens"]) & {*TRIGGERS["Attack"]}
    ]
    for record in records:
        record["event_mentions"][0]["event_type"] = "Assault"
    command = [
        "learn",
        str(first),
        str(write_lines(tmp_path / "a.jsonl", records)),
        "--out",
        str(tmp_path / "out"),
    ]
    failed = CliRunner().invoke(app, command)
    assert (failed.exit_code, "Attack" in failed.stderr, "--force" in failed.stderr) == (1, True, True)
    with pytest.raises(ced.UserError, match="holds no model"):
        ced.load(tmp_path / "out")

    losses = ced.learn(first, tmp_path / "a.jsonl", out=tmp_path / "out", force=True)["losses"]
    assert (losses[0]["type"], losses[0]["f1_before"], losses[0]["f1_after"]) == ("Attack", 100, 0)
    assert found(tmp_path / "out", records[0]) == [["Assault"]]


def test_a_label_that_the_update_replaces_is_no_loss(first, learn):
    model = learn(first, hires := few("Hire", 6))
    assert found(learn(model, labelled("Pay", TRIGGERS["Hire"], 6)), *hires) == [["Pay"]] * 6
