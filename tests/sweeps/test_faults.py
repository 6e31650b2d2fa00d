"""Real sweeps on this host, whose trials and drivers get SIGKILL, and whose disk and memory run out."""

import os
import signal

import pytest

import ced
from tests.support import read_json, read_lines
from tests.sweeps.harness import assert_as_if_unbroken, eventually, has_ended, kill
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
    assert output.count("will go on from its last finished task: its process or its node died") == 3
    assert "options.greedy=true: memory ran out. Run fewer trials at once" in output

    run = assert_as_if_unbroken(out, train, [1])[1]
    assert server.rows(read_json(run / "run.json")["wandb_id"]) == read_lines(run / "history.jsonl")
    (greedy,) = out.rglob("progress.json")
    assert len(read_json(greedy)["tasks"]) == 1
    assert not [path for path in out.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]


def test_a_sweep_outlives_its_drivers_and_a_full_disk(sweep_file, sweeps, train, tmp_path):
    out, file = (
        tmp_path / "out",
        sweep_file("grid: {seed: [1, 2]}", "resources: {cpu: 0.5}", **sweeps.settings),
    )

    def run_until(moment):
        sweeps.arm(moment)
        sweeps.start(file, out)
        return sweeps.paused(2)

    def await_the_end_of(trials):
        eventually(lambda: all(has_ended(trial["pid"]) for trial in trials), "the orphans to end")

    trials = run_until("task 2")
    listed = (out / "sweep.json").read_bytes()
    with pytest.raises(ced.UserError, match="another process is writing"):
        ced.sweep(file, ["seed=1"], out=out)
    assert (out / "sweep.json").read_bytes() == listed
    os.killpg(sweeps.driver.pid, signal.SIGINT)
    assert "the same --out resumes" in sweeps.end(status=130)
    await_the_end_of(trials)

    trials = run_until("checkpoint")
    kill(sweeps.driver.pid)
    await_the_end_of(trials)

    trials = run_until("task 3")
    for note in out.glob("drivers/*"):  # As a second driver does, once the first has been silent for long.
        note.unlink()
    output = sweeps.end(status=1)
    assert (f"lost its hold on {out}" in output, "Traceback" in output) == (True, False)
    await_the_end_of(trials)
    sweeps.arm()

    run_until("task 3")
    stored = {path: path.read_bytes() for path in out.rglob("progress.json")}
    sweeps.arm("full disk")
    output = sweeps.end(status=1)
    assert f"Error: the disk became full while writing {out}/trials/" in output
    assert "Traceback" not in output
    assert {path: path.read_bytes() for path in stored} == stored

    trials = run_until("result")
    kill(sweeps.driver.pid)
    await_the_end_of(trials)

    sweeps.arm()
    sweeps.start(file, out)
    sweeps.end()
    assert_as_if_unbroken(out, train, [1, 2])
    assert not list(out.glob("errors/*"))
