import itertools
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from ced import UserError
from ced.config.entries import read_overrides
from ced.config.resolve import resolve
from ced.data.score import by_document
from ced.training.plan import RunPlan
from ced.training.run_folder import locked
from ced.training.step import Step
from tests.support import assert_same_run, read_json, read_lines, snapshot


@pytest.fixture(scope="module")
def unbroken(train):
    return {method: train(method) for method in ("kt", "esco-sharpseq")}


def test_what_a_finished_run_holds(unbroken):
    run = unbroken["esco-sharpseq"]
    result = read_json(run / "result.json")
    assert (result["format"], read_json(run / "model" / "model.json")["format"]) == (1, 4)
    assert (result["config"]["sam"]["rho"], result["config"]["encoder"]["layers"]) == (0.05, [3])
    assert len(result["dev_f1"]) == len(result["test_f1"]) == 3
    assert [task["test"]["gold"] for task in result["tasks"]] == [16, 32, 48]
    assert result["counts"]["train"] == {"sentences": 144, "mentions": 144, "negatives": 432}

    spans = [span for sentence in read_lines(run / "predictions.jsonl") for span in sentence["spans"]]
    events = sum(bool(span["gold"]) + bool(span["predicted"]) for span in spans)
    assert 200 * sum(span["gold"] == span["predicted"] for span in spans) / events == result["test_f1"][-1]
    sample = load_file(run / "representations.safetensors")
    assert (sample["vectors"].shape, np.bincount(sample["labels"]).tolist()) == ((88, 32), [40] + [8] * 6)


@pytest.mark.parametrize("method", ["kt", "esco-sharpseq"])
@pytest.mark.parametrize("step", [3, 30, 45])
def test_resuming_from_mid_task_is_exact(train, unbroken, stop_at, tmp_path, method, step):
    stop_at(Step, "__call__", step)
    with pytest.raises(KeyboardInterrupt):
        train(method, out=tmp_path)
    assert_same_run(train(method, out=tmp_path), unbroken[method])


# A run renames 22 files into place: its manifest, five at each of three tasks, and six at the end.
@pytest.mark.parametrize("rename", [1, 2, 7, 9, 10, 11, 16, 17, 21, 22])
def test_resuming_from_any_write_is_exact(train, unbroken, monkeypatch, tmp_path, rename):
    renames = itertools.count(1)

    def replace(path, target, real=Path.replace):
        if not target.name.startswith(".lease") and next(renames) == rename:
            raise KeyboardInterrupt
        real(path, target)

    monkeypatch.setattr(Path, "replace", replace)
    with pytest.raises(KeyboardInterrupt):
        train("kt", out=tmp_path)
    assert_same_run(train("kt", out=tmp_path), unbroken["kt"])


def test_a_finished_run_is_left_alone_though_everything_has_moved(train, unbroken, corpus, encoder, tmp_path):
    run = shutil.copytree(unbroken["kt"], tmp_path / "run")
    before = snapshot(run)
    moved = {
        "data.path": shutil.copytree(corpus, tmp_path / "c"),
        "encoder.name": shutil.copytree(encoder, tmp_path / "e"),
    }
    train("kt", moved | {"wandb.project": "other", "encoder.layers": 3}, out=run)
    assert snapshot(run) == before


def test_a_different_run_is_never_overwritten(train, unbroken, corpus, tmp_path):
    run, before = unbroken["kt"], snapshot(unbroken["kt"])
    with pytest.raises(UserError, match=r"different run \(its memory.size is 20, not 5\)"):
        train("kt", {"memory.size": 5}, out=run)
    edited = shutil.copytree(corpus, tmp_path / "edited") / "dev.jsonl"
    edited.write_text(edited.read_text().replace("rain", "town"))
    with pytest.raises(UserError, match="its corpus has other content"):
        train("kt", {"data.path": edited.parent}, out=run)
    assert snapshot(run) == before


def test_other_files_are_never_overwritten(train, tmp_path):
    (tmp_path / "result.json").write_text("mine")
    with pytest.raises(UserError, match="holds other files"):
        train("kt", out=tmp_path)
    with pytest.raises(UserError, match="is a file"):
        train("kt", out=tmp_path / "result.json")
    assert snapshot(tmp_path) == {tmp_path / "result.json": b"mine"}


def test_a_run_finishes_from_a_checkout_that_is_not_installed(train, monkeypatch):
    monkeypatch.setattr("ced.training.run._PACKAGES", ("not-installed",))
    assert read_json(train("finetune") / "result.json")["versions"]["not-installed"] is None


def test_one_writer_at_a_time(train, tmp_path, quick_beats):
    with locked(tmp_path), pytest.raises(UserError, match="another process"):
        train("kt", out=tmp_path)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("model.json", json.dumps({"format": 5}), "model.json: its format 5 is newer"),
        ("model.json", "{", "model.json: this file is damaged"),
        ("state.safetensors", "", "state.safetensors: this file is damaged"),
    ],
)
def test_a_checkpoint_that_cannot_be_read_is_named(train, stop_at, tmp_path, name, content, message):
    stop_at(Step, "__call__", 30)
    with pytest.raises(KeyboardInterrupt):
        train("kt", out=tmp_path)
    (tmp_path / "checkpoints" / "task-1" / name).write_text(content)
    with pytest.raises(UserError, match=message):
        train("kt", out=tmp_path)


def test_identities_are_those_of_stored_runs():
    """If this fails, users' folders no longer resume and their sweeps run again from the start."""
    planned = {"data.path": "c", "encoder.neighbours": False}  # A planner makes this of "auto".
    overrides = [{"method": method, **planned} for method in ("finetune", "kt", "sharpseq", "esco-sharpseq")]
    overrides[1]["loss.soften_student"] = False  # As in the preset that stored runs have.
    identities = [
        RunPlan(resolve(read_overrides(keys)), (("A",),), None, "hash").identity for keys in overrides
    ]
    assert identities == ["2f92529ecb020d8d", "76729d910ec9c2b3", "1d55c387beda6848", "6e95309e396e512a"]


def test_the_counts_by_document_add_up_to_the_scores_and_match_the_predictions(unbroken):
    finished = unbroken["kt"]
    last = read_json(finished / "result.json")["tasks"][-1]
    for split, counts in last["by_document"].items():
        assert [*map(sum, counts)] == [last[split]["correct"], last[split]["predicted"] + last[split]["gold"]]
    sentences = read_lines(finished / "predictions.jsonl")
    spans = [(s["document"], span["predicted"], span["gold"]) for s in sentences for span in s["spans"]]
    assert last["by_document"]["test"] == by_document(spans)
