"""A real sweep through the command, with a Ray of its own."""

import re
import shutil
from pathlib import Path

import pytest

import ced
from ced.training import run as running
from tests.support import ROOT, offline_wandb_run, python, read_json, read_lines, same_weights, snapshot


def sweep(file, out, *overrides, **options):
    return python("-P", "-m", "ced", "sweep", file, *overrides, "--out", out, **options)


def runs_by_rho(out):
    return {read_json(path)["config"]["sam"]["rho"]: path.parent for path in out.rglob("result.json")}


def test_a_sweep_outlives_a_failed_trial_and_can_be_moved_and_grown(sweep_file, train, tmp_path):
    out = tmp_path / "out"
    # At a radius of 1e30 the loss overflows. With few cores, Ray also reuses a worker.
    file = sweep_file("grid: {sam.rho: [0.05, 1e30, 0.1, 0.2]}", **{"wandb.mode": "offline"})
    # A folder named ced in the working folder, and a home in which Ray has never run.
    (tmp_path / "ced").mkdir()
    (tmp_path / "ced" / "__init__.py").touch()
    shutil.rmtree(Path.home() / ".ray", ignore_errors=True)
    first = sweep(file, out, cwd=tmp_path)
    assert "token" not in first.stdout + first.stderr
    assert first.returncode == 1, first.stderr
    assert "1 of 4 trial(s) did not finish" in first.stderr
    assert "sam.rho=1e+30: loss/ed is" in first.stderr
    assert "wandb sync" in first.stderr
    assert not re.search(r'File ".*/(ced|wandb)/', first.stderr), "a traceback of the trial or of W&B"

    runs = runs_by_rho(out)
    assert sorted(runs) == [0.05, 0.1, 0.2]
    for rho, run in runs.items():
        assert same_weights(run, train("esco-sharpseq", {"sam.rho": rho}))
        logged = offline_wandb_run(run)
        assert logged["rows"] == read_lines(run / "history.jsonl")
        assert (logged["group"], logged["config"]["sam"]["rho"]) == (
            read_json(out / "sweep.json")["wandb_group"],
            rho,
        )
    ranked = [line.split() for line in first.stdout.splitlines() if line.split()[0].isdigit()]
    scores = sorted((read_json(run / "result.json")["dev_f1"][-1] for run in runs.values()), reverse=True)
    assert [row[3] for row in ranked] == [f"{score:.2f}" for score in scores]

    moved = shutil.move(out, tmp_path / "moved")
    before = {rho: snapshot(run) for rho, run in runs_by_rho(moved).items()}
    grown = sweep(sweep_file("grid: {sam.rho: [0.05, 0.1, 0.3]}"), moved)
    assert grown.returncode == 0, grown.stderr
    assert "3 trial(s), of which 2 ended earlier" in grown.stderr
    after = {rho: snapshot(run) for rho, run in runs_by_rho(moved).items()}
    assert after.pop(0.3)
    assert after == before

    whole = snapshot(moved)
    other = sweep(file, moved, "seed=1")
    assert (other.returncode, snapshot(moved)) == (2, whole)
    assert "holds a different sweep" in other.stderr


def test_a_method_of_ones_own_and_prompts_are_swept_and_resumed(sweep_file, train, stop_at, tmp_path):
    example, out = shutil.copy(ROOT / "examples" / "dark_replay.py", tmp_path), tmp_path / "out"
    file = sweep_file("grid: {method: [dark_replay.py, esco], options.weight: [0.1, 1]}")
    assert sweep(file, out, "options.weight=1", "method=esco").returncode == 0
    planned = ced.sweep(file, out=out, dry_run=True)["trials"]
    assert [trial["status"] for trial in planned] == ["pending", "pending", "finished"]
    expected = [train(example), train(example, {"options.weight": 1}), train("esco")]

    stop_at(running, "learn_task", call=3)
    with pytest.raises(KeyboardInterrupt):
        train(example, out=Path(planned[0]["folder"]))
    first_task = read_json(Path(planned[0]["folder"], "progress.json"))["tasks"][0]

    done = sweep(file, out)
    assert done.returncode == 0, done.stderr
    assert all(
        same_weights(Path(trial["folder"]), plain) for trial, plain in zip(planned, expected, strict=True)
    )
    assert read_json(Path(planned[0]["folder"], "result.json"))["tasks"][0] == first_task
