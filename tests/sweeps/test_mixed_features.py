"""Sweeps that hold trials of feature version 1 beside new ones."""

import json

import pytest
from typer.testing import CliRunner

import ced
from benchmarks.synthetic_runs import manifest, write_listing, write_run
from ced.cli import app
from ced.config.schema import Settings
from ced.models.recipe import is_outdated
from ced.sweeps import tpe
from tests.models.tiny_encoders import write_family
from tests.support import read_json
from tests.sweeps.harness import plan_trials, scheduler_of
from tests.test_feature_versions import FIXTURE


@pytest.mark.parametrize(
    ("family", "precision", "differs"),
    [
        *[("bert", "auto", False), ("roberta", "auto", False), ("nomic_bert", "float32", False)],
        *[("nomic_bert", "auto", True), ("modernbert", "float32", True), ("megatron-bert", "float32", True)],
        ("convbert", "float32", True),
    ],
)
def test_the_versions_differ_only_for_some_encoders(tmp_path, family, precision, differs):
    keys = {"encoder.name": str(write_family(tmp_path, family)), "encoder.precision": precision}
    settings = Settings().replace(keys | {"encoder.layers": [2]})
    assert (is_outdated(settings, 1), is_outdated(settings, 2)) == (differs, False)


def write_sweep(folder, encoder, versions):
    """Two seeds of each ρ. The first setting scores best."""
    trials = {}
    for number, (rho, by_seed) in enumerate(versions.items()):
        for seed, version in enumerate(by_seed):
            values = {"sam.rho": rho, "seed": seed}
            run = manifest(values | {"encoder.name": str(encoder), "encoder.layers": [1]})
            run |= {"feature_version": version} if version > 1 else {}
            write_run(folder / "trials" / run["identity"], run, 90 - number, 50)
            trials[run["identity"]] = values
    write_listing(folder, trials)
    return list(trials)


def ranked(folder, kind="ranking"):
    return [setting["values"]["sam.rho"] for setting in ced.status(folder)[kind]]


def report_sections(folder):
    return ced.report(folder, only="scores").count("data hash")


MIXED = {0.1: (1, 1), 0.2: (1, 2), 0.3: (2, 2), 0.4: (2, 2)}


@pytest.mark.parametrize("name", ["encoder", "gone"])
def test_results_with_other_features_are_not_ranked_together(tmp_path, name):
    write_sweep(tmp_path, FIXTURE / name, MIXED)
    assert (ranked(tmp_path), ranked(tmp_path, "outdated")) == ([0.3, 0.4], [0.1])
    assert "Best so far: sam.rho=0.3" in CliRunner().invoke(app, ["status", str(tmp_path)]).stdout
    assert report_sections(tmp_path) == 2


def test_results_with_equal_features_are(tmp_path, encoder):
    write_sweep(tmp_path, encoder, MIXED)
    assert (ranked(tmp_path), report_sections(tmp_path)) == ([0.1, 0.2, 0.3, 0.4], 1)


def test_a_host_without_the_encoder_goes_by_the_manifest(tmp_path):
    identities = write_sweep(tmp_path, tmp_path / "gone", MIXED)
    listing = read_json(tmp_path / "sweep.json") | {"outdated": dict.fromkeys(identities[:3], False)}
    (tmp_path / "sweep.json").write_text(json.dumps(listing))
    assert (ranked(tmp_path), report_sections(tmp_path)) == ([0.1, 0.2, 0.3, 0.4], 1)


def test_a_sweep_of_one_version_is_ranked_as_it_was(tmp_path):
    write_sweep(tmp_path, FIXTURE / "encoder", {0.1: (1, 1), 0.2: (1, 1)})
    assert (ranked(tmp_path), report_sections(tmp_path)) == ([0.1, 0.2], 1)


def test_outdated_scores_do_not_guide_a_search(sweep_file, monkeypatch):
    file = sweep_file("search: tpe", "samples: 6", "grid: {sam.rho: {uniform: [0.01, 0.5]}}")
    identities, told = [trial.identity for trial in plan_trials(file)], []
    outcomes = {key: {"status": "finished", "dev_f1": [score] * 3} for score, key in enumerate(identities)}
    monkeypatch.setattr(tpe, "proposals", lambda axes, history, seed: told.extend(history) or ())
    assert scheduler_of(file, outcomes=outcomes, outdated=identities[:2]).next_job(slots=1)
    assert [score for _, score in told] == [2, 3, 4]
