"""Folders that an earlier release stored. They are never written again: a new format adds a new one."""

import shutil

import pytest

import ced
from tests.methods.retain.sentences import few
from tests.mini import window, write_lines
from tests.support import ROOT, read_json, stored_state

FIXTURES = ROOT / "tests" / "fixtures"
HERE = {"encoder.name": str(FIXTURES / "format-1" / "encoder"), "train.device": "cpu"}
# From before the preset had a background. It stopped after its first task.
UNFINISHED_RETAIN = FIXTURES / "format-2" / "unfinished-retain"
RETAINED_WITH = HERE | {"head.width": 16, "memory.size": 3, "generator.components": 1, "train.min_steps": 60}


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(FIXTURES / "format-1", tmp_path / "stored")


def test_a_stored_model_predicts_scores_and_learns(stored, corpus, tmp_path):
    run, here = stored / "finished", {"encoder.name": stored / "encoder", "train.device": "cpu"}
    (document,) = ced.predict(run, ["town bombed rain."], here)
    score = pytest.approx(0.8967, abs=2e-4)
    assert document["events"] == [
        {"type": "Attack", "trigger": "bombed", "start": 5, "end": 11, "score": score}
    ]
    assert (
        ced.evaluate(run, corpus, here, mode="candidates")["f1"]
        == read_json(run / "result.json")["test_f1"][-1]
    )
    learnt = ced.learn(run, corpus, here, out=tmp_path / "next", background=corpus / "train.jsonl")
    assert learnt["new_types"] == ["Hire", "Travel"]


def test_a_stored_run_resumes(stored, train):
    run = stored / "unfinished"
    (first_task,) = read_json(run / "progress.json")["tasks"]
    settings = {
        "encoder.name": stored / "encoder",
        "memory.size": 3,
        "generator.components": 1,
        "head.width": 16,
    }
    tasks = read_json(train("sharpseq", settings, out=run) / "result.json")["tasks"]
    assert (len(tasks), tasks[0]) == (3, first_task)


def test_a_model_of_format_2_predicts_and_learns(corpus, tmp_path):
    model = FIXTURES / "format-2" / "model"
    here = {"encoder.name": FIXTURES / "format-1-modernbert" / "encoder", "train.device": "cpu"}
    (document,) = ced.predict(model, ["town bombed rain."], here)
    score = pytest.approx(0.6745, abs=2e-4)
    assert [(event["type"], event["score"]) for event in document["events"]] == [("Attack", score)]
    learnt = ced.learn(model, corpus, here, out=tmp_path / "next", background=corpus / "train.jsonl")
    assert learnt["new_types"] == ["Hire", "Travel"]


@pytest.mark.parametrize(("name", "score"), [("tuned", 0.2962), ("tuned-once", 0.2743)])
def test_a_model_of_format_2_with_a_trained_encoder_predicts_and_learns(corpus, tmp_path, name, score):
    model = FIXTURES / "format-2" / name
    (document,) = ced.predict(model, ["town bombed rain."], HERE)
    assert [event["score"] for event in document["events"]] == [pytest.approx(score, abs=2e-4)]
    safety = {"check": corpus, "force": True} if name == "tuned" else {"background": corpus / "train.jsonl"}
    learnt = ced.learn(model, corpus, HERE | {"train.epochs": 1}, out=tmp_path / "next", **safety)
    assert learnt["new_types"] == ["Hire", "Travel"]


def test_a_stored_run_of_retain_resumes_with_the_preset_that_began_it(train, corpus, tmp_path):
    run = shutil.copytree(UNFINISHED_RETAIN, tmp_path / "run")
    (first_task,) = read_json(run / "progress.json")["tasks"]
    result = read_json(train("retain", RETAINED_WITH, out=run) / "result.json")
    assert result["tasks"][0] == first_task
    assert result["test_f1"] == pytest.approx([66.67, 40.0, 37.29], abs=0.01)
    assert "background/rows" not in stored_state(run / "model")
    assert "background/rows" in stored_state(train("retain", RETAINED_WITH) / "model")

    ced.learn(run, out=tmp_path / "given", background=corpus / "train.jsonl")
    assert "background/rows" in stored_state(tmp_path / "given")


def test_a_model_of_format_3_keeps_its_terms_corrections_and_names(tmp_path):
    """It learnt Hire from five sentences, and that "raided" is no event. Then its types were edited."""
    model, words = FIXTURES / "format-3" / "model", ("bombed", "scalded", "met", "hired", "paid")
    texts = [*(f"town {word} rain." for word in words), "raided crews roads town ."]

    def events(own):
        return [[(e["type"], e["score"]) for e in d["events"]] for d in ced.predict(own, texts, HERE)]

    scores = [("Attack", 0.9873), ("Attack", 0.991), ("Greet", 0.9702), ("Hire", 1.0)]
    expected = [*([(name, pytest.approx(score, abs=2e-3))] for name, score in scores), [], []]
    assert events(model) == expected
    assert ced.types(model, {"encoder.name": HERE["encoder.name"]})["types"]["Attack"] == {
        "mentions": 48,
        "task": 1,
        "learnt_as": ["Attack", "Injure"],
    }
    update = write_lines(tmp_path / "travel.jsonl", few("Travel"))
    assert ced.learn(model, update, HERE, out=tmp_path / "next")["new_types"] == ["Travel"]
    assert [[name for name, _ in own] for own in events(tmp_path / "next")] == [
        [name for name, _ in own] for own in expected
    ]


def test_a_tagger_of_format_3_predicts_and_learns(tmp_path):
    """It sees its words' neighbours."""
    model = FIXTURES / "format-3" / "tagger"
    (document,) = ced.predict(model, ["crews sailed the river rain the town."], HERE)
    assert [(event["trigger"], event["type"], event["score"]) for event in document["events"]] == [
        ("sailed the river", "Travel", pytest.approx(0.985, abs=2e-3)),
        ("the", "Cause", pytest.approx(0.9967, abs=2e-3)),
    ]
    update = write_lines(tmp_path / "hire.jsonl", few("Hire"))
    assert ced.learn(model, update, HERE, out=tmp_path / "next")["new_types"] == ["Hire"]


def test_an_export_of_format_1_predicts():
    """It is the int8 export of the tagger of format 3."""
    found = ced.load(FIXTURES / "export-format-1")("crews sailed the river rain the town.")
    assert [(event["trigger"], event["type"], event["score"]) for event in found["events"]] == [
        ("sailed the river", "Travel", pytest.approx(0.985, abs=0.02)),
        ("the", "Cause", pytest.approx(0.9967, abs=0.02)),
    ]


def test_a_model_of_format_4_and_its_export_predict_and_the_model_learns_on(tmp_path):
    """It learnt Hire from five sentences and one correction. Then its types were edited."""
    texts = [
        *(f"town {word} rain." for word in ("bombed", "met", "hired", "paid")),
        "raided crews roads town .",
    ]
    model, names = FIXTURES / "format-4" / "model", [["Attack"], ["Greet"], ["Hire"], [], []]
    for stored, overrides in ((model, HERE), (FIXTURES / "export-format-2", {})):
        events = [document["events"] for document in ced.predict(stored, texts, overrides)]
        assert [[event["type"] for event in own] for own in events] == names
        assert [own[0]["score"] for own in events[:3]] == pytest.approx([0.8628, 0.9546, 0.937], abs=0.01)
    ced.learn(model, few("Travel"), HERE, out=tmp_path)
    assert [[e["type"] for e in d["events"]] for d in ced.predict(tmp_path, texts, HERE)] == names


def test_a_correction_of_format_3_can_be_withdrawn(tmp_path):
    record = window("raided crews roads town .", (0, 1, "Attack"))
    ced.learn(FIXTURES / "format-3" / "model", [record], HERE, out=tmp_path)
    (document,) = ced.predict(tmp_path, ["raided crews roads town ."], HERE)
    assert [event["type"] for event in document["events"]] == ["Attack"]


def test_a_manifest_without_a_checksum_is_refused_if_a_type_has_lost_its_name(tmp_path):
    model = shutil.copytree(FIXTURES / "format-3" / "tagger", tmp_path / "model")
    (model / "model.json").write_text((model / "model.json").read_text().replace('"Close"', '"Cmose"', 1))
    with pytest.raises(ced.UserError, match=r"model\.json"):
        ced.load(model, HERE)
