"""Whole sweeps through the command. The first has a real Ray, and the others run in this process."""

import re
import shutil
from pathlib import Path

import pytest

import ced
from ced.training import run as running
from tests.support import ROOT, offline_wandb_run, python, read_json, read_lines, same_weights, snapshot
from tests.sweeps.harness import run_command


def runs_by_rho(out):
    return {read_json(path)["config"]["sam"]["rho"]: path.parent for path in out.rglob("result.json")}


def test_one_worker_outlives_a_failed_and_a_stopped_trial(
    sweep_file, train, long_tmpdir, tmp_path, monkeypatch
):
    # At a radius of 1e30 the loss overflows, and at a rate of 1e-7 nothing is learnt.
    lines = [
        "grid: {train.learning_rate: [0.01, 1e-7, 0.0101]}",
        "include: [{sam.rho: 1e30}, {sam.rho: 0.2}]",
        "scheduler: asha",
        "asha: {first_task: 2}",
        "max_concurrent: 1",
    ]
    file = sweep_file(*lines, **{"wandb.mode": "offline"})
    # A folder named ced in the working folder, and a home in which Ray has never run.
    (tmp_path / "ced").mkdir()
    (tmp_path / "ced" / "__init__.py").touch()
    shutil.copy(Path.home() / "ray_bootstrap_config.yaml", tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    done = python("-P", "-m", "ced", "sweep", file, "--out", out := tmp_path / "out", cwd=tmp_path)
    assert done.returncode == 1, done.stderr
    assert re.search(r"sam.rho=1e\+30.*: loss/ed is", done.stderr)
    assert "wandb sync" in done.stderr
    assert not re.search(r'token|\wWarning|File ".*/(ced|wandb)/', done.stdout + done.stderr)
    assert not list(long_tmpdir.iterdir())

    trials = ced.status(out)["trials"]
    assert [trial["status"] for trial in trials[:4]] == ["failed", "finished", "finished", "stopped"]
    assert trials[4]["dev_f1"]
    for trial, changes in [(trials[1], {"sam.rho": 0.2}), (trials[2], {})]:
        run = Path(trial["folder"])
        assert same_weights(run, train("esco-sharpseq", changes))
    logged = offline_wandb_run(run)
    assert logged["rows"] == read_lines(run / "history.jsonl")
    assert logged["group"] == read_json(out / "sweep.json")["wandb_group"]
    assert logged["config"]["setting"] == "train.learning_rate=0.01"
    ranked = [line.split() for line in done.stdout.splitlines() if line.split()[0].isdigit()]
    scores = sorted((read_json(path)["dev_f1"][-1] for path in out.rglob("result.json")), reverse=True)
    assert [row[-2] for row in ranked] == [f"{score:.2f}" for score in scores]


@pytest.mark.usefixtures("without_ray")
def test_a_sweep_can_be_moved_and_grown_but_not_replaced(sweep_file, tmp_path):
    ced.sweep(sweep_file("grid: {sam.rho: [0.05, 0.1]}"), out=tmp_path / "out")
    moved = shutil.move(tmp_path / "out", tmp_path / "moved")
    before = {rho: snapshot(run) for rho, run in runs_by_rho(moved).items()}
    ced.sweep(file := sweep_file("grid: {sam.rho: [0.05, 0.3]}"), out=moved)
    after = {rho: snapshot(run) for rho, run in runs_by_rho(moved).items()}
    assert after.pop(0.3)
    assert after == before

    whole = snapshot(moved)
    assert "different sweep" in run_command("sweep", file, "seed=1", "--out", moved, status=2)
    assert snapshot(moved) == whole


@pytest.mark.usefixtures("without_ray")
def test_a_method_of_ones_own_and_prompts_are_swept_and_resumed(sweep_file, train, stop_at, tmp_path):
    example, out = shutil.copy(ROOT / "examples" / "dark_replay.py", tmp_path), tmp_path / "out"
    file = sweep_file("grid: {method: [dark_replay.py, esco], options.weight: [0.1, 1]}")
    ced.sweep(file, ["options.weight=1", "method=esco"], out=out)
    planned = ced.sweep(file, out=out, dry_run=True)["trials"]
    assert [trial["status"] for trial in planned] == ["pending", "pending", "finished"]
    expected = [train(example), train(example, {"options.weight": 1}), train("esco")]

    stop_at(running, "learning_task", call=3)
    with pytest.raises(KeyboardInterrupt):
        train(example, out=Path(planned[0]["folder"]))
    first_task = read_json(Path(planned[0]["folder"], "progress.json"))["tasks"][0]

    ced.sweep(file, out=out)
    assert all(
        same_weights(Path(trial["folder"]), plain) for trial, plain in zip(planned, expected, strict=True)
    )
    assert read_json(Path(planned[0]["folder"], "result.json"))["tasks"][0] == first_task
