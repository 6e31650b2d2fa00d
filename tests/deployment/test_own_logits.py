"""A method's `predict_logits`, through the life of its model."""

import pytest
import torch

import ced
from ced.models.detector import SpanDetector
from ced.training import run as running
from ced.training.model_folder import load_model, read_manifest
from tests.mini import GROUPS
from tests.support import ROOT, assert_same_run, read_json

FECAM = {"method": str(ROOT / "examples" / "fecam.py")}
TWO_TASKS = {"tasks.groups": GROUPS[:2], "train.epochs": 0}
TEXTS = [f"town {word} rain." for word in ("bombed", "met", "hired")]


def events(model, overrides=()):
    return [[(e["type"], e["score"]) for e in d["events"]] for d in ced.predict(model, TEXTS, overrides)]


def types(model, overrides=()):
    return [[name for name, _ in own] for own in events(model, overrides)]


@pytest.fixture(scope="module")
def model(train):
    return train(FECAM["method"], TWO_TASKS)


def test_it_predicts_evaluates_learns_and_loses_a_type(model, corpus, tmp_path):
    assert types(model, FECAM) == [["Attack"], ["Meet"], []]
    f1 = ced.evaluate(model, corpus, FECAM, mode="candidates")["f1"]
    assert f1 == read_json(model / "result.json")["test_f1"][-1] > 90
    ced.learn(model, corpus, FECAM, out=tmp_path / "learnt")
    ced.types(tmp_path / "learnt", remove="Meet", out=tmp_path / "edited")
    attack, meet, hire = types(tmp_path / "edited", FECAM)
    assert (attack, "Meet" in meet, hire) == (["Attack"], False, ["Hire"])


@pytest.mark.parametrize("command", ["predict", "evaluate", "learn", "export", "serve"])
def test_its_file_is_never_run_unless_it_is_named(train, method_file, corpus, tmp_path, command):
    file = method_file("def predict_logits(self, rows): return -rows.logits")
    run, out = train(file, TWO_TASKS), tmp_path / "out"
    file.write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    calls = {
        "predict": lambda: events(run),
        "evaluate": lambda: ced.evaluate(run, corpus),
        "learn": lambda: ced.learn(run, corpus, out=out),
        "export": lambda: ced.export(run, out=out),
        "serve": lambda: ced.serve(run, port=0),
    }
    with pytest.raises(ced.UserError, match=f"method={file}"):
        calls[command]()
    assert not (tmp_path / "ran").exists()


def test_another_method_cannot_stand_in_and_neither_can_the_plain_logits(model, method_file):
    with pytest.raises(ced.UserError, match=r"Fecam\.predict_logits"):
        events(model, {"method": method_file("def predict_logits(self, rows): return rows.logits")})
    detector = SpanDetector(64, read_manifest(model / "model").config.head)
    load_model(model / "model", detector)
    with pytest.raises(ced.UserError, match="`method`"):
        detector.decide(detector(torch.zeros(1, 64)))


def test_a_run_that_stopped_after_its_last_task_still_ends_with_them(train, model, stop_at, tmp_path):
    stop_at(running, "calibrate", 1)
    with pytest.raises(KeyboardInterrupt):
        train(FECAM["method"], TWO_TASKS, tmp_path)
    assert_same_run(train(FECAM["method"], TWO_TASKS, tmp_path), model)


@pytest.mark.usefixtures("one_registry")
def test_an_export_has_the_hook_as_a_graph_and_needs_no_code(model, tmp_path):
    ced.export(model, FECAM, out=tmp_path, precision="float32", check=TEXTS)
    expected = [
        [(name, pytest.approx(score, abs=1e-3)) for name, score in own] for own in events(model, FECAM)
    ]
    assert events(tmp_path) == expected


@pytest.mark.usefixtures("one_registry")
def test_a_hook_that_is_no_graph_is_refused_by_export(train, method_file, tmp_path):
    file = method_file(
        "def predict_logits(self, rows): return rows.logits * (2 if rows.logits.sum() > 0 else 1)"
    )
    with pytest.raises(ced.UserError, match="predict_logits"):
        ced.export(train(file, TWO_TASKS), {"method": file}, out=tmp_path / "out")


@pytest.mark.parametrize(
    "answer", ["None", "rows.logits[:, 1:]", "rows.logits / 0", "rows.logits - torch.inf"]
)
def test_a_wrong_answer_is_named(train, method_file, answer):
    with pytest.raises(ced.UserError, match="predict_logits"):
        train(method_file(f"def predict_logits(self, rows): return {answer}"), TWO_TASKS)


def test_it_does_not_go_with_class_means(train, method_file):
    with pytest.raises(ced.UserError, match=r"rebalance\.kind"):
        train(method_file("base = 'icarl'", "def predict_logits(self, rows): return rows.logits"), TWO_TASKS)


def test_a_stored_model_predicts_with_the_class_that_trained_it():
    class Swapped(ced.Method):
        def predict_logits(self, rows):
            return rows.logits[:, self.state["order"]]

    fixtures = ROOT / "tests" / "fixtures"
    here = {"encoder.name": fixtures / "format-1" / "encoder", "train.device": "cpu"}
    with pytest.raises(ced.UserError, match="Swapped"):
        events(fixtures / "format-4" / "own-logits", here)
    assert types(fixtures / "format-4" / "own-logits", here | {"method": Swapped})[0] == ["Injure"]
