"""A stored run or sweep goes on as it began, whatever the defaults and the rules have become."""

import json
import shutil
import sys

import pytest

import ced
from ced.config import relevance, resolve, schema, stored
from ced.config.presets import PRESETS
from ced.training import run as running
from tests import mini
from tests.support import read_json, read_lines, same_weights
from tests.test_stored_formats import FIXTURES, HERE, RETAINED_WITH, UNFINISHED_RETAIN

SHORT = {"tasks.groups": mini.GROUPS[:2], "train.epochs": 1}


@pytest.fixture
def next_release(monkeypatch):
    """Call it to change two defaults, the default method and three presets."""

    class Head(schema.HeadSettings):
        dropout: float = 0.45

    class Settings(schema.Settings):
        method: str = "ledot"
        seed: int = 7
        head: Head = Head()

    def upgrade():
        for module in ("config.resolve", "config.stored", "training.plan"):
            monkeypatch.setattr(f"ced.{module}.Settings", Settings)
        for name in ("kt", "sharpseq", "retain"):
            monkeypatch.setitem(PRESETS, name, PRESETS[name] | {"memory.size": 9, "loss.reweight": True})
        assert resolve.resolve({}).head.dropout == 0.45

    return upgrade


@pytest.fixture
def plan(mini_settings):
    return lambda overrides, out=None: ced.train(None, mini_settings | overrides, out=out, dry_run=True)


def begin(planned, folder):
    """Store the run.json with which this run would begin."""
    folder.mkdir(parents=True)
    (folder / "run.json").write_text(json.dumps({"format": 1, "wandb_id": "id", **planned}))
    return folder


def test_a_run_resumes_to_the_same_weights_after_defaults_and_presets_have_changed(
    train, stop_at, next_release, tmp_path
):
    unbroken = train("kt", SHORT)
    stop_at(running, "learning_task", call=2)
    with pytest.raises(KeyboardInterrupt):
        train("kt", SHORT, out=tmp_path)
    next_release()
    result, expected = (
        read_json(run / "result.json") for run in (train("kt", SHORT, out=tmp_path), unbroken)
    )
    assert (result["identity"], result["config"]) == (expected["identity"], expected["config"])
    assert same_weights(tmp_path, unbroken)


@pytest.mark.parametrize("method", [None, "ledot", "file"])
def test_a_new_folder_gets_the_new_defaults_and_a_begun_one_does_not(
    plan, next_release, method_file, tmp_path, method
):
    given = {"method": method_file("base = 'kt'") if method == "file" else method} if method else {}
    out = begin(before := plan(given), tmp_path / "out")
    next_release()
    assert plan(given, out) == before
    assert plan(given)["config"]["head"]["dropout"] == 0.45
    assert plan(given)["identity"] != before["identity"]


@pytest.mark.parametrize(("first", "second"), [({"sam.rho": 0.3}, {}), ({}, {"sam.rho": 0.3})])
def test_what_the_user_set_never_becomes_the_folders_default(plan, tmp_path, first, second):
    out = begin(plan(first), tmp_path / "out")
    with pytest.raises(ced.UserError, match=r"sam\.rho"):
        plan(second, out)


def test_a_sweeps_begun_and_new_trials_keep_its_defaults(plan, mini_settings, next_release, tmp_path):
    def folders(out):
        sweep = {"base": {"method": "kt"}, "grid": {"memory.size": [1, 2]}, "include": [{"method": "kt"}]}
        return [trial["folder"] for trial in ced.sweep(sweep, mini_settings, out=out, dry_run=True)["trials"]]

    before, first = folders(out := tmp_path / "out"), plan({"method": "kt", "memory.size": 2})
    assert str(begin(first, out / "trials" / first["identity"])) in before
    (out / "sweep.json").write_text(json.dumps({"format": 1, "trials": {first["identity"]: {}}}))
    next_release()
    assert folders(out) == before
    shutil.rmtree(out)
    assert set(folders(out)).isdisjoint(before)


@pytest.mark.parametrize(
    ("fixture", "settings"),
    [
        (UNFINISHED_RETAIN, RETAINED_WITH | {"method": "retain"}),
        (
            FIXTURES / "format-1" / "unfinished",
            HERE | {"memory.size": 3, "generator.components": 1, "head.width": 16},
        ),
    ],
)
def test_an_earlier_releases_run_keeps_its_defaults_too(plan, next_release, tmp_path, fixture, settings):
    next_release()
    planned, run = plan(settings, shutil.copytree(fixture, tmp_path / "run")), read_json(fixture / "run.json")
    assert planned["identity"] == run["identity"]
    assert (planned["config"]["head"]["dropout"], planned["config"]["data"]["unlisted"]) == (
        0.2,
        "content_words",
    )


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="the fixture's hash is of Python 3.11's bytecode")
def test_an_earlier_releases_run_of_a_class_resumes_unless_the_class_has_changed(train, tmp_path):
    class Calm(ced.Method):
        def losses(self, rows):
            return {"calm": rows.logits.square().mean() / 999}

    run = shutil.copytree(FIXTURES / "methods" / "unfinished-class", tmp_path / "run")
    (first_task,) = read_json(run / "progress.json")["tasks"]
    with pytest.raises(ced.UserError, match="other code"):
        train(type("Calm", (ced.Method,), {}), HERE | {"head.width": 8}, out=run)
    tasks = read_json(train(Calm, HERE | {"head.width": 8}, out=run) / "result.json")["tasks"]
    assert (len(tasks), tasks[0]) == (3, first_task)


def test_a_method_may_set_automatic_noise(plan, method_file):
    planned = plan({"method": method_file("base = 'retain'", "settings = {'generator.noise': 'auto'}")})
    assert planned["config"]["generator"]["noise"] == "auto"


def test_stored_yaml_says_what_each_setting_is_where_a_stored_config_lacks_it():
    assert stored.IMPLIED.keys() == schema.FIELDS.keys()
    assert stored.read_settings({}).encoder.neighbours is False


def test_a_run_and_a_trial_are_known_after_the_rules_for_ignored_keys_have_changed(
    plan, mini_settings, monkeypatch, tmp_path
):
    settings, out = {"method": "finetune", "sam.rho": 0.3, "seed": 1}, tmp_path / "out"
    identity = (before := plan(settings))["identity"]
    run = begin(before, out / "trials" / identity)
    (out / "sweep.json").write_text(json.dumps({"format": 1, "trials": {identity: {}}}))
    monkeypatch.delitem(relevance._ACTS_IF, "sam.rho")
    assert plan(settings)["identity"] != plan(settings, run)["identity"] == identity
    sweep = {"base": mini_settings | {"method": "finetune", "sam.rho": 0.3}, "grid": {"seed": [1, 2]}}
    assert ced.sweep(sweep, out=out, dry_run=True)["trials"][0]["folder"] == str(run)


def test_disjoint_runs_on_other_documents_are_other_runs(plan, tmp_path):
    def with_documents(name, document_of):
        folder = mini.write_corpus(tmp_path / name)
        lines = read_lines(folder / "train.jsonl")
        mini.write_lines(
            folder / "train.jsonl", [r | {"doc_id": document_of(n)} for n, r in enumerate(lines)]
        )
        return {"data.path": folder, "tasks.negatives": "disjoint"}

    run = begin(planned := plan(pairs := with_documents("pairs", lambda n: f"a{n // 2}")), tmp_path / "run")
    assert plan(with_documents("renamed", lambda n: f"b{n // 2}"), run)["identity"] == planned["identity"]
    with pytest.raises(ced.UserError, match="document ids"):
        plan(with_documents("triples", lambda n: f"a{n // 3}"), run)

    # The first release recorded no documents, and its runs still open.
    del planned["documents_hash"]
    assert plan(pairs, begin(planned | {"identity": "first"}, tmp_path / "old"))["identity"] == "first"
