"""Nothing that is released moves."""

import json
import shutil

import pytest

import ced
from ced.config import relevance
from ced.training import run as running
from tests import mini, released
from tests.support import read_json, read_lines

RECORD = read_json(released.FILE)


def test_every_preset_and_shipped_sweep_keeps_its_identities(tmp_path):
    sweeps = [name for name in RECORD["identities"] if name.endswith(".yaml")]
    assert released.identities(tmp_path, sweeps) == RECORD["identities"]


def test_the_demo_still_resumes_a_folder_of_the_released_one(tmp_path):
    """A folder is refused only if it has no trial in common with the sweep."""
    today = released.identities(tmp_path, ["tune/./demo.yaml"])["tune/./demo.yaml"].split()
    assert len(set(today) & set(RECORD["identities"]["tune/demo.yaml"].split())) == 32


@pytest.mark.parametrize("case", RECORD["weights"])
def test_a_released_method_keeps_its_weights(train, case):
    """The margin is for other processors, which round in other ways."""
    settings = released.settings_of(case)
    found = released.summary(train(settings["method"], settings))
    assert found == {
        name: pytest.approx(pair, rel=2e-3, abs=2e-3) for name, pair in RECORD["weights"][case].items()
    }


@pytest.fixture
def other_rules(monkeypatch):
    """A later edit, after which a run's settings hash to another identity."""
    return lambda: monkeypatch.delitem(relevance._ACTS_IF, "sam.rho")


def test_a_run_resumes_after_the_rules_for_ignored_keys_have_changed(train, stop_at, other_rules, tmp_path):
    stop_at(running, "learn_task", call=2)
    with pytest.raises(KeyboardInterrupt):
        train("finetune", {"sam.rho": 0.3}, out=tmp_path)
    (first_task,), identity = (
        read_json(tmp_path / "progress.json")["tasks"],
        read_json(tmp_path / "run.json")["identity"],
    )
    other_rules()
    result = read_json(train("finetune", {"sam.rho": 0.3}, out=tmp_path) / "result.json")
    assert (result["tasks"][0], result["identity"]) == (first_task, identity)
    assert read_json(train("finetune", {"sam.rho": 0.3}) / "result.json")["identity"] != identity


def test_a_sweep_knows_its_trials_after_such_a_change(train, mini_settings, other_rules, tmp_path):
    run = train("finetune", {"sam.rho": 0.3, "seed": 1})
    identity, out = read_json(run / "run.json")["identity"], tmp_path / "out"
    shutil.copytree(run, out / "trials" / identity)
    (out / "sweep.json").write_text(json.dumps({"format": 1, "trials": {identity: {}}}))
    (tmp_path / "sweep.yaml").write_text("grid: {seed: [1, 2]}")
    other_rules()
    settings = mini_settings | {"method": "finetune", "sam.rho": 0.3}
    trials = ced.sweep(tmp_path / "sweep.yaml", settings, out=out, dry_run=True)["trials"]
    assert [trial["status"] for trial in trials] == ["finished", "pending"]


def test_disjoint_runs_on_other_documents_are_other_runs(train, tmp_path):
    def with_documents(name, document_of):
        folder = mini.write_corpus(tmp_path / name)
        lines = read_lines(folder / "train.jsonl")
        mini.write_lines(
            folder / "train.jsonl", [r | {"doc_id": document_of(n)} for n, r in enumerate(lines)]
        )
        return {"data.path": folder, "tasks.negatives": "disjoint", "train.epochs": 1}

    run = train("finetune", with_documents("pairs", lambda n: f"a{n // 2}"))
    train("finetune", with_documents("renamed", lambda n: f"b{n // 2}"), out=run)
    triples = with_documents("triples", lambda n: f"a{n // 3}")
    with pytest.raises(ced.UserError, match="its corpus has other document ids"):
        train("finetune", triples, out=run)

    # The first release recorded no documents, and its runs still open.
    stored = read_json(run / "run.json")
    del stored["documents_hash"]
    (run / "run.json").write_text(json.dumps(stored | {"identity": "of the first release"}))
    train("finetune", with_documents("pairs", lambda n: f"a{n // 2}"), out=run)
