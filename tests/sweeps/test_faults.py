"""Real sweeps on this host, whose trials and drivers get SIGKILL, and whose disk and memory run out."""

import os
import platform
import signal

import pytest

import ced
from ced.sweeps.scheduler import replay
from tests.support import read_json, read_lines
from tests.sweeps.harness import assert_as_if_unbroken, eventually, has_ended, kill, run_command, scheduler_of
from tests.training.wandb_server import WandbServer

KEY = "5ec2e7" + "0" * 34


@pytest.fixture
def server(monkeypatch):
    with WandbServer() as server:
        monkeypatch.setenv("WANDB_BASE_URL", server.url)
        monkeypatch.setenv("WANDB_API_KEY", KEY)
        yield server
        server.shutdown()


def test_a_killed_trial_goes_on_within_the_sweep_and_under_its_wandb_id(
    sweep_file, sweeps, server, train, tmp_path
):
    out = tmp_path / "out"
    file = sweep_file("grid: {options.greedy: [false, true]}", **sweeps.settings, seed=1)
    sweeps.arm("task 1")
    sweeps.start(file, out, "wandb.mode=online", f"resources.cpu={len(os.sched_getaffinity(0))}")
    for next_moment in ("checkpoint", "result", None):
        (trial,) = sweeps.paused()
        kill(trial["pid"])
        sweeps.arm(next_moment)
    output = sweeps.end(status=1)
    assert output.count("its process or its node died") == 3
    assert "options.greedy=true: memory ran out" in output

    run = assert_as_if_unbroken(out, train, [1])[1]
    assert server.rows(read_json(run / "run.json")["wandb_id"]) == read_lines(run / "history.jsonl")
    (greedy,) = out.rglob("progress.json")
    assert len(read_json(greedy)["tasks"]) == 1
    assert not [path for path in out.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]


def await_the_end_of(trial):
    eventually(lambda: has_ended(trial["pid"]), "the orphan to end")


def test_a_sweep_outlives_ctrl_c_the_loss_of_its_lease_and_a_full_disk(
    sweep_file, sweeps, train, tmp_path, without_ray
):
    out, file = tmp_path / "out", sweep_file("grid: {seed: [1]}", **sweeps.settings)

    def run_until(moment):
        sweeps.arm(moment)
        sweeps.start(file, out)
        return sweeps.paused()[0]

    trial = run_until("task 2")
    listed = (out / "sweep.json").read_bytes()
    with pytest.raises(ced.UserError, match=f"process {sweeps.driver.pid}"):
        ced.sweep(file, out=out)
    assert (out / "sweep.json").read_bytes() == listed
    os.killpg(sweeps.driver.pid, signal.SIGINT)
    assert "--out" in sweeps.end(status=130)
    await_the_end_of(trial)

    trial = run_until("task 3")
    for note in out.glob("drivers/*"):  # As a second driver does, once the first has been silent for long.
        note.unlink()
    output = sweeps.end(status=1)
    assert (f"lost its hold on {out}" in output, "Traceback" in output) == (True, False)
    await_the_end_of(trial)

    stored = {path: path.read_bytes() for path in out.rglob("progress.json")}
    sweeps.arm("full disk")
    assert f"full while writing {out}/trials/" in run_command("sweep", file, "--out", out, status=1)
    assert {path: path.read_bytes() for path in stored} == stored

    sweeps.arm()
    ced.sweep(file, out=out)
    assert_as_if_unbroken(out, train, [1])
    assert not list(out.glob("errors/*"))


def test_a_search_says_where_it_stands_and_resumes_as_if_unbroken(sweep_file, sweeps, tmp_path, without_ray):
    out = tmp_path / "out"
    file = sweep_file(
        *("search: tpe", "samples: 6", "max_concurrent: 1", "include: [{method: joint}]"),
        "grid: {sam.rho: {loguniform: [0.01, 3]}}",
        "names: {Ours v1.2: {method: pausing.py}}",
        **sweeps.settings,
    )
    sweeps.arm("checkpoint")
    sweeps.start(file, out)
    (trial,) = sweeps.paused()

    def running():
        return [(own["node"], own["task"]) for own in ced.status(out)["trials"] if own["status"] == "running"]

    eventually(lambda: running() == [(platform.node(), 2)], "the driver's note")
    live = ced.status(out)
    assert [own["status"] for own in live["trials"]] == ["finished", "running", *["queued"] * 4]
    assert (live["state"], live["unproposed"], live["ranking"]) == ("running", 1, [])
    assert live["seconds_left"] is not None
    shown = run_command("status", out)
    assert f"task 2 of 3, on {platform.node()}" in shown
    assert "7 trial(s): 1 running, 4 queued, 1 finished, 1 still to be proposed." in shown

    kill(sweeps.driver.pid)
    sweeps.driver.wait()
    await_the_end_of(trial)
    dead = ced.status(out)
    assert (dead["state"], dead["trials"][1]["status"]) == ("dead", "interrupted")

    sweeps.arm()
    ced.sweep(file, ["samples=8"], out=out)
    ended = ced.status(out)
    assert (ended["state"], len(ended["ranking"]), len(ended["bounds"])) == ("ended", 8, 1)
    assert ended["best_model"] == ended["ranking"][0]["folders"][0] + "/model"
    assert read_json(out / "sweep.json")["names"] == {"Ours v1.2": {"method": "pausing.py"}}

    def stored_scores(trial):
        return read_json(out / "trials" / trial.identity / "result.json")["dev_f1"]

    assert list(replay(scheduler_of(file, ["samples=8"]), stored_scores)) == list(
        read_json(out / "sweep.json")["trials"]
    )
