"""Folders that an earlier release stored. They are never written again: a new format adds a new one."""

import shutil

import pytest

import ced
from tests.support import ROOT, read_json


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(ROOT / "tests" / "fixtures" / "format-1", tmp_path / "stored")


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
    assert ced.learn(run, corpus, here, out=tmp_path / "next")["new_types"] == ["Hire", "Travel"]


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
    fixtures = ROOT / "tests" / "fixtures"
    model = fixtures / "format-2" / "model"
    here = {"encoder.name": fixtures / "format-1-modernbert" / "encoder", "train.device": "cpu"}
    (document,) = ced.predict(model, ["town bombed rain."], here)
    score = pytest.approx(0.6745, abs=2e-4)
    assert [(event["type"], event["score"]) for event in document["events"]] == [("Attack", score)]
    assert ced.learn(model, corpus, here, out=tmp_path / "next")["new_types"] == ["Hire", "Travel"]


@pytest.mark.parametrize(("name", "score"), [("tuned", 0.2962), ("tuned-once", 0.2743)])
def test_a_model_of_format_2_with_a_trained_encoder_predicts_and_learns(corpus, tmp_path, name, score):
    fixtures = ROOT / "tests" / "fixtures"
    model = fixtures / "format-2" / name
    here = {"encoder.name": fixtures / "format-1" / "encoder", "train.device": "cpu"}
    (document,) = ced.predict(model, ["town bombed rain."], here)
    assert [event["score"] for event in document["events"]] == [pytest.approx(score, abs=2e-4)]
    learnt = ced.learn(model, corpus, here | {"train.epochs": 1}, out=tmp_path / "next")
    assert learnt["new_types"] == ["Hire", "Travel"]
