"""Sweeps that earlier releases stored."""

import json
import shutil
from collections import Counter
from pathlib import Path

import pytest

import ced
from ced.training.run_folder import RunFolder
from tests.reports.reader import columns, parts, table
from tests.support import read_json, snapshot
from tests.sweeps.harness import run_command
from tests.test_feature_versions import EXPECTED, FIXTURE, TRAINED_WITH, scores
from tests.test_stored_formats import FIXTURES, HERE, RETAINED_WITH, UNFINISHED_RETAIN

pytestmark = pytest.mark.usefixtures("without_ray")
SMALL = HERE | {"method": "kt", "head.width": 8, "memory.size": 2}


def sweep_that_began(run, out):
    """Returns the folder of its one begun trial, and the task which that has finished."""
    identity = read_json(run / "run.json")["identity"]
    begun = shutil.copytree(run, out / "trials" / identity)
    (out / "sweep.json").write_text(json.dumps({"format": 1, "trials": {identity: {}}}))
    (first_task,) = read_json(begun / "progress.json")["tasks"]
    return begun, first_task


def test_a_first_release_sweep_keeps_its_features_only_in_the_trial_that_had_begun(sweep_file, tmp_path):
    begun, first_task = sweep_that_began(FIXTURE / "unfinished", out := tmp_path / "out")
    base = TRAINED_WITH | {"encoder.name": str(FIXTURE / "encoder"), "method": "kt"}
    output = run_command("sweep", sweep_file("grid: {seed: [2147483647, 1]}", **base), "--out", out)
    versions = {run: read_json(run / "result.json")["feature_version"] for run in out.glob("trials/*")}
    assert (versions.pop(begun), *versions.values()) == (1, 2)
    assert read_json(out / "sweep.json")["outdated"] == {begun.name: True}
    assert "1 trial(s) have outdated features" in output
    assert read_json(begun / "result.json")["tasks"][0] == first_task
    assert scores(begun) == EXPECTED["unbroken"]["scores"]


def test_a_stored_sweep_of_retain_keeps_its_preset_in_every_trial(sweep_file, tmp_path):
    begun, first_task = sweep_that_began(UNFINISHED_RETAIN, out := tmp_path / "out")
    file = sweep_file("grid: {seed: [2147483647, 1]}", **RETAINED_WITH, method="retain")
    run_command("sweep", file, "--out", out)
    results = [read_json(path) for path in out.glob("trials/*/result.json")]
    assert [result["config"]["background"]["size"] for result in results] == [0, 0]
    assert read_json(begun / "result.json")["tasks"][0] == first_task


def test_a_killed_sweep_of_an_earlier_release_shows_its_status_and_resumes(sweep_file, tmp_path, quick_beats):
    """Its driver was killed during task 2 of the second trial, and left its note and its lock files."""
    out = shutil.copytree(FIXTURES / "killed-sweep", tmp_path / "out")
    status = ced.status(out)
    assert (status["state"], status["driver"]["host"]) == ("dead", "node1")
    assert [trial["status"] for trial in status["trials"]] == ["finished", "interrupted", "queued"]
    finished, interrupted, _ = (Path(trial["folder"]) for trial in status["trials"])
    stored = {file: file.read_bytes() for file in finished.rglob("*") if file.is_file()}
    (first_task,) = read_json(interrupted / "progress.json")["tasks"]

    ced.sweep(sweep_file("grid: {seed: [1, 2, 3]}", "max_concurrent: 1", **SMALL), out=out)
    status = ced.status(out)
    assert (status["state"], [trial["status"] for trial in status["trials"]]) == ("ended", ["finished"] * 3)
    assert [len(setting["folders"]) for setting in status["ranking"]] == [3]
    assert {file: file.read_bytes() for file in stored} == stored
    assert read_json(interrupted / "result.json")["tasks"][0] == first_task


def test_a_finished_sweep_of_an_earlier_release_is_ranked_and_reported_and_trains_nothing(
    sweep_file, tmp_path
):
    out = shutil.copytree(FIXTURES / "finished-sweep", tmp_path / "out")
    stored = sorted(
        (read_json(path)["dev_f1"][-1] for path in out.glob("trials/*/result.json")), reverse=True
    )
    status, trials = ced.status(out), snapshot(out / "trials")
    assert (status["state"], [setting["dev_f1"] for setting in status["ranking"]]) == ("ended", stored)
    assert sorted(float(row["dev F1"]) for row in table(out)) == pytest.approx(stored[::-1], abs=0.005)
    assert "Baseline" in ced.report(out, format="html", only="scores")

    file = sweep_file("grid: {memory.size: [1, 3]}", "include: [{method: finetune}]", **SMALL)
    assert ced.sweep(file, out=out)["ranking"] == status["ranking"]
    assert snapshot(out / "trials") == trials


def test_an_unfinished_search_of_an_earlier_release_is_reported_and_goes_on(sweep_file, tmp_path):
    """It got SIGTERM during task 2 of the first setting that TPE proposed, with one more to come."""
    out = shutil.copytree(FIXTURES / "unfinished-search", tmp_path / "out")
    status = ced.status(out)
    assert [trial["status"] for trial in status["trials"]] == [*["finished"] * 4, "stopped", "interrupted"]
    assert (status["state"], status["unproposed"], len(status["ranking"])) == ("interrupted", 1, 4)
    assert columns(table(out, name="unfinished"), "status") == [("stopped",), ("unfinished",)]
    assert parts(out, "search")
    *ended, interrupted = (Path(trial["folder"]) for trial in status["trials"])
    before, (first_task,) = list(map(snapshot, ended)), read_json(interrupted / "progress.json")["tasks"]

    lines = ["search: tpe", "samples: 7", "scheduler: asha", "asha: {first_task: 2}"]
    file = sweep_file(*lines, "grid: {train.learning_rate: {loguniform: [0.003, 0.1]}}", **SMALL)
    *earlier, proposed = ced.sweep(file, out=out)["trials"]
    assert [trial["folder"] for trial in earlier] == [trial["folder"] for trial in status["trials"]]
    assert (ced.status(out)["state"], len(proposed["dev_f1"]) >= 2) == ("ended", True)
    assert list(map(snapshot, ended)) == before
    resumed, *later = RunFolder(interrupted).finished_tasks()
    assert (resumed, bool(later)) == (first_task, True)


RACE = (
    "samples: 4",
    "scheduler: asha",
    "asha: {first_task: 2, finalists: 1}",
    "grid: {train.learning_rate: {loguniform: [1e-4, 0.1]}, seed: [1, 2]}",
)


def test_an_unfinished_race_goes_on_with_its_settings_and_its_verdicts(sweep_file, tmp_path):
    """It was interrupted once two settings were dropped and one trial had finished."""
    out = shutil.copytree(FIXTURES / "unfinished-race", tmp_path / "out")
    status = ced.status(out)
    statuses = Counter((trial["status"], len(trial.get("dev_f1", ()))) for trial in status["trials"])
    assert statuses == {
        ("stopped", 2): 2,
        ("stopped", 0): 2,
        ("finished", 3): 1,
        ("interrupted", 0): 1,
        ("queued", 0): 2,
    }
    assert ced.report(out)
    begun = {path: RunFolder(path).finished_tasks() for path in out.glob("trials/*")}

    summary = ced.sweep(sweep_file(*RACE, **SMALL), out=out)
    assert [trial["values"] for trial in summary["trials"]] == [trial["values"] for trial in status["trials"]]
    assert (ced.status(out)["state"], len(summary["ranking"])) == ("ended", 1)
    for path, tasks in begun.items():
        assert RunFolder(path).finished_tasks()[: len(tasks)] == tasks
    assert sum(len(RunFolder(path).finished_tasks()) for path in out.glob("trials/*")) == 2 + 2 + 3 + 6


@pytest.mark.parametrize("search", ["grid", "random"])
def test_a_sample_of_an_earlier_release_keeps_the_settings_that_had_not_begun(sweep_file, tmp_path, search):
    out = shutil.copytree(FIXTURES / "finished-sweep", tmp_path / "out")
    file = sweep_file(f"search: {search}", "samples: 5", f"grid: {{memory.size: {[*range(1, 9)]}}}", **SMALL)
    sizes = [trial["values"]["memory.size"] for trial in ced.sweep(file, out=out, dry_run=True)["trials"]]
    assert (
        sizes == {"grid": [7, 1, 5, 8, 6], "random": [1, 3, 7, 5, 8]}[search]
    )  # As that release lists them.


def test_stored_counts_by_document_enter_the_intervals_and_a_stored_best_yaml_gives_its_run(mini_settings):
    """One setting on three seeds. Its models were deleted."""
    out = FIXTURES / "counts-by-document"
    status = ced.status(out)
    for trial in status["trials"]:
        for split in ("dev", "test"):
            correct, spans = map(sum, trial["by_document"][split])
            assert 200 * correct / spans == pytest.approx(trial[f"{split}_f1"][-1])
    (setting,) = status["ranking"]
    assert setting["covers_documents"]
    assert f"to {setting['test_interval'][1]:.2f}" in ced.report(out, format="markdown", only=["scores"])

    here, run = HERE | {"data.path": mini_settings["data.path"]}, Path(status["best_model"]).parent
    # Its preset has changed since, which only the run's own file makes up for.
    for config, then in ((out / "best.yaml", {"loss.soften_student": False}), (run / "run.json", {})):
        assert ced.train(config, here | then, dry_run=True)["identity"] == run.name
