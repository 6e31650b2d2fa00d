import pytest
from typer.testing import CliRunner

import ced
from ced.cli import app
from ced.data.score import Score
from tests.mini import window, write_lines
from tests.support import read_json


@pytest.mark.parametrize("method", ["retain", "icarl", "bic", "emp"])
def test_on_candidates_it_gives_the_runs_own_score(train, corpus, method):
    run = train(method, {"train.epochs": 1, "train.min_steps": 0})
    scored, last = ced.evaluate(run, corpus, mode="candidates"), read_json(run / "result.json")["tasks"][-1]
    assert {key: scored[key] for key in last["test"]} == last["test"]
    assert scored["by_type"] == last["test_by_type"]


def test_a_trigger_that_the_rule_does_not_propose_is_a_miss_in_raw_text(trained, tmp_path):
    records = [
        window("crews bombed town .", (1, 2, "Attack"), (1, 2, "Injure")),
        window("crews shut down roads .", (1, 3, "Close")),
        window("paid the paid .", (0, 3, "Pay")),
        window("nurse hired .", (1, 2, "Unheard"), (0, 1, "Unheard")),
    ]
    file = write_lines(tmp_path / "labelled.jsonl", records)

    def counts(scored, name):
        return [scored["by_type"][name][key] for key in ("gold", "predicted", "correct")]

    text, candidates = ced.evaluate(trained(), file), ced.evaluate(trained(), file, mode="candidates")
    assert (text["mode"], text["unknown_types"]) == ("text", {"Unheard": 2})
    assert [counts(text, name) for name in ("Attack", "Injure", "Close")] == [[1, 1, 1], [1, 0, 0], [1, 1, 1]]
    assert (counts(text, "Pay"), counts(candidates, "Pay")) == ([1, 2, 0], [1, 1, 1])

    shown = CliRunner().invoke(app, ["evaluate", str(trained()), str(file)]).stdout
    assert f"\n\nF1 {Score.of(text).with_interval} on {file}, scored end to end from raw text" in shown
    assert "2 mention(s) of 1 unknown type(s)" in shown


def test_of_the_file_that_trained_it_only_the_held_out_documents_are_scored(train, corpus, caplog):
    run = train("finetune", {"data.path": corpus / "train.jsonl"})
    scored = ced.evaluate(run, corpus / "train.jsonl", mode="candidates")
    assert scored["gold"] == read_json(run / "result.json")["tasks"][-1]["test"]["gold"] == 20
    assert "`ced learn` does not" in caplog.text


@pytest.mark.parametrize("mode", ["text", "candidates"])
def test_errors_come_with_their_sentences_and_macro_f1_weighs_types_alike(trained, tmp_path, mode):
    records = [
        *[window("crews bombed town .", (1, 2, "Attack"))] * 3,
        window("nurse paid town .", (1, 2, "Meet"), (2, 3, "Unheard"), document="confused"),
        window("rain late .", (0, 1, "Injure"), document="missed"),
    ]
    file = write_lines(tmp_path / "labelled.jsonl", records)
    assert "errors" not in ced.evaluate(trained(), file, mode=mode)
    scored = ced.evaluate(trained(), file, mode=mode, errors=True)
    found = [(e["document"], e["trigger"], e["gold"], e["predicted"]) for e in scored["errors"]]
    assert found == [("confused", "paid", "Meet", "Pay"), ("missed", "rain", "Injure", None)]
    # Attack is perfect. Meet, Pay and Injure score 0, and Close neither occurs nor is predicted.
    assert (scored["f1"], scored["macro_f1"]) == (pytest.approx(600 / 9), 25)
    shown = (
        CliRunner().invoke(app, ["evaluate", str(trained()), str(file), "--mode", mode, "--errors"]).stdout
    )
    assert "missed: labelled Injure, predicted no event\n  [rain] late .\n" in shown


@pytest.mark.parametrize("mode", ["text", "candidates"])
def test_each_row_by_threshold_is_the_score_at_that_threshold(train, corpus, mode):
    run = train("finetune", {"tasks.joint": True})
    rows = ced.evaluate(run, corpus, mode=mode)["by_threshold"]
    assert rows[0]["predicted"] > rows[4]["predicted"] >= rows[8]["predicted"]
    for row in rows[::4]:
        assert row.items() <= ced.evaluate(run, corpus, mode=mode, threshold=row["threshold"]).items()


def test_a_threshold_decides_by_the_likeliest_types_probability(trained):
    def found(threshold):
        (document,) = ced.predict(trained(), ["crews bombed town."], threshold=threshold)
        return {event["trigger"]: event["score"] for event in document["events"]}

    everything = found(0)
    assert list(everything) == ["crews", "bombed", "town"]
    assert found(None) == found(0.5) == {"bombed": everything["bombed"]}
    assert not found(min(1, everything["bombed"] + 1e-3))
    for wrong in (50, -0.1, float("nan")):
        with pytest.raises(ced.UserError, match="from 0 to 1"):
            found(wrong)
