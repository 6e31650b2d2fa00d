"""A damaged file costs only its own trial, which is named and run again."""

import json
import os
import shutil

import pytest
from typer.testing import CliRunner

import ced
from benchmarks.synthetic_runs import manifest, write_begun, write_listing, write_run
from ced.cli import app
from ced.sweeps.storage.sweep_folder import SweepFolder
from tests.reports.reader import columns, table
from tests.support import read_json, snapshot
from tests.sweeps.harness import plan_trials, work_on

DAMAGES = {
    "cut off": lambda content: content[: len(content) // 2],
    "empty": lambda content: b"",
    "zeros": lambda content: bytes(len(content)),
    "no keys": lambda content: b'{"format": 1}',
    "a list": lambda content: b"[1]",
    "nulls": lambda content: json.dumps(dict.fromkeys(json.loads(content)) | {"format": 1}).encode(),
}


def damage(file, how="cut off"):
    file.write_bytes(DAMAGES[how](file.read_bytes()))


@pytest.fixture
def sweep(tmp_path):
    """Three finished trials, and one that the race has stopped."""
    runs = {rho: manifest({"sam.rho": rho}) for rho in (0.1, 0.2, 0.3, 0.4)}
    write_listing(tmp_path, {run["identity"]: {"sam.rho": rho} for rho, run in runs.items()})
    folders = [tmp_path / "trials" / run["identity"] for run in runs.values()]
    for folder, rho in zip(folders, (0.1, 0.2, 0.3), strict=False):
        write_run(folder, runs[rho], 100 * rho, 50)
    write_begun(folders[3], runs[0.4])
    (folders[3] / "progress.json").write_text(
        '{"format": 1, "tasks": [{"hardware": {}, "seconds": 1, '
        '"dev": {"gold": 1, "f1": 5}, "test": {"gold": 1, "f1": 5}}]}'
    )
    SweepFolder.at(tmp_path).record_stop(folders[3].name, [5])
    return folders


@pytest.mark.parametrize("how", DAMAGES)
@pytest.mark.parametrize(
    ("trial", "name"),
    [(2, "result.json"), (3, "run.json"), (3, "progress.json"), (3, "../../stopped/{}.json")],
)
def test_status_and_report_name_a_damaged_trial_and_show_the_rest(sweep, tmp_path, caplog, trial, name, how):
    damage(file := (sweep[trial] / name.format(sweep[trial].name)).resolve(), how)
    summary = ced.status(tmp_path)
    expected = ["finished", "finished", "finished", "stopped"]
    expected[trial] = "damaged"
    assert [own["status"] for own in summary["trials"]] == expected
    assert (summary["state"], len(summary["ranking"])) == ("interrupted", expected.count("finished"))
    shown = CliRunner().invoke(app, ["status", str(tmp_path)])
    assert (shown.exit_code, str(file) in shown.stdout) == (0, True)
    assert ("0.2", "1") in columns(table(tmp_path), "sam.rho", "runs")
    assert str(file) in caplog.text


@pytest.mark.parametrize("how", DAMAGES)
def test_a_damaged_manifest_is_named_and_the_trials_are_shown(sweep, tmp_path, caplog, how):
    damage(tmp_path / "sweep.json", how)
    before = snapshot(tmp_path)
    ranking = ced.status(tmp_path)["ranking"]
    assert [setting["values"] for setting in ranking] == [{"sam.rho": rho} for rho in (0.3, 0.2, 0.1)]
    assert len(table(tmp_path)) == 4
    assert caplog.text.count(str(tmp_path / "sweep.json")) == 2
    assert snapshot(tmp_path) == before


def test_another_programs_sweep_json_is_not_replaced(sweep_file, tmp_path):
    (out := tmp_path / "out").mkdir()
    (out / "sweep.json").write_text('{"method": "bayes"}')
    with pytest.raises(ced.UserError, match=r"sweep\.json"):
        ced.sweep(sweep_file("grid: {seed: [1]}"), out=out)
    assert snapshot(out) == {out / "sweep.json": b'{"method": "bayes"}'}


@pytest.fixture
def trial(sweep_file):
    return plan_trials(sweep_file("grid: {seed: [1]}", method="finetune"))[0]


def test_a_sweep_lists_its_trials_anew_and_runs_no_finished_one(trial, tmp_path):
    work_on(SweepFolder.at(out := tmp_path / "out"), trial)
    listed, trials = read_json(out / "sweep.json"), snapshot(out / "trials")
    damage(out / "sweep.json")
    assert ced.sweep(tmp_path / "sweep.yaml", out=out)["ranking"]
    assert (read_json(out / "sweep.json")["trials"], snapshot(out / "trials")) == (listed["trials"], trials)
    assert len(list(out.glob("damaged/*sweep.json"))) == 1


def test_a_trial_with_any_file_cut_off_runs_again_and_its_files_are_kept(trial, tmp_path):
    whole, unfinished = (SweepFolder.at(tmp_path / name) for name in ("whole", "unfinished"))
    work_on(whole, trial)
    work_on(unfinished, trial, reports=2)
    files = [path for name in ("whole", "unfinished") for path in snapshot(tmp_path / name / "trials")]
    files.remove(tmp_path / "whole" / "trials" / trial.plan.identity / "run.json")  # The result repeats it.
    assert len(files) == 13
    for number, file in enumerate(files):
        source, name = file.relative_to(tmp_path).as_posix().split("/", 1)
        out = shutil.copytree(tmp_path / source, tmp_path / str(number))
        os.truncate(out / name, file.stat().st_size // 2)
        (report,) = [report for report in work_on(SweepFolder.at(out), trial) if report.damage]
        assert str(out / name) in report.damage[0]
        assert ced.status(out)["trials"][0]["test_f1"] == whole.outcome(trial.plan.identity)["test_f1"]
        assert list(out.glob(f"damaged/*/**/{file.name}"))


def test_a_trial_whose_model_was_deleted_or_is_of_a_later_release_does_not_run_again(trial, tmp_path):
    work_on(folder := SweepFolder.at(tmp_path / "out"), trial)
    run = tmp_path / "out" / "trials" / trial.plan.identity
    shutil.rmtree(run / "model")
    assert [report.has_ended for report in work_on(folder, trial)] == [True]
    (run / "result.json").write_text('{"format": 2}')
    assert "Upgrade ced" in work_on(folder, trial)[0].failure.cause
    assert read_json(run / "result.json") == {"format": 2}
