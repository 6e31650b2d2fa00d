"""Real commands that get SIGTERM, under a TMPDIR whose path is too long for a socket."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import yaml

import ced
from tests.support import python, read_json
from tests.sweeps.harness import assert_as_if_unbroken, eventually, has_ended, kill

TERMINATED = "Terminated. The finished tasks are kept, and the same --out resumes."


def family(process):
    return [process.pid, *(child.pid for child in psutil.Process(process.pid).children(recursive=True))]


def test_a_sweep_under_a_long_tmpdir_ends_cleanly_on_sigterm_and_resumes(
    sweep_file, sweeps, train, long_tmpdir, tmp_path, without_ray
):
    out = tmp_path / "out"
    file = sweep_file("grid: {seed: [1]}", **sweeps.settings, **{"wandb.mode": "offline"})

    def terminate(everyone):
        pids, before = family(sweeps.driver), sweeps.output()
        for pid in pids if everyone else pids[:1]:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)
        assert sweeps.end(status=143).removeprefix(before).splitlines()[-1] == TERMINATED
        assert "Traceback" not in sweeps.output()
        assert "will go on" not in sweeps.output()
        eventually(lambda: all(map(has_ended, pids)), "every process to end")
        assert not list(out.glob("errors/*")) + list(out.glob("drivers/*")) + list(long_tmpdir.iterdir())

    sweeps.start(file, out)
    eventually(lambda: list(long_tmpdir.glob("*/ray/session_*/logs/gcs_server.out")), "Ray to be starting")
    terminate(everyone=False)

    for task, everyone in [(2, False), (3, True)]:
        sweeps.arm(f"task {task}")
        sweeps.start(file, out)
        (trial,) = sweeps.paused()
        link = Path(psutil.Process(trial["pid"]).environ()["TMPDIR"])
        assert link.resolve().parent == long_tmpdir
        terminate(everyone)
        assert not link.parent.exists()
        (progress,) = out.rglob("progress.json")
        assert len(read_json(progress)["tasks"]) == task - 1

    sweeps.arm()
    ced.sweep(file, ["wandb.mode=disabled"], out=out)
    assert_as_if_unbroken(out, train, [1])


def test_a_run_ends_cleanly_on_sigterm(mini_settings, sweeps, long_tmpdir, tmp_path):
    config, out, log = tmp_path / "run.yaml", tmp_path / "out", tmp_path / "sweep.log"
    config.write_text(yaml.safe_dump(mini_settings | sweeps.settings | {"wandb.mode": "offline"}))
    sweeps.arm("task 2")
    with log.open("w") as output:
        command = [sys.executable, "-m", "ced", "train", config, "--out", out]
        sweeps.driver = subprocess.Popen(command, stdout=output, stderr=output, start_new_session=True)
    sweeps.paused()
    pids = family(sweeps.driver)
    sweeps.driver.terminate()
    assert sweeps.end(status=143).splitlines()[-1] == TERMINATED
    assert "Traceback" not in sweeps.output()
    assert "Warning" not in sweeps.output()
    assert len(read_json(out / "progress.json")["tasks"]) == 1
    eventually(lambda: all(map(has_ended, pids)), "W&B's helper to end")


def test_a_sweep_ends_cleanly_if_ray_gets_sigterm_first(sweep_file, sweeps, tmp_path):
    sweeps.arm("task 2")
    sweeps.start(sweep_file("grid: {seed: [1]}", **sweeps.settings), tmp_path / "out")
    (trial,) = sweeps.paused()
    os.kill(trial["node"], signal.SIGTERM)
    eventually(lambda: has_ended(trial["node"]), "Ray's node to end")
    with suppress(subprocess.TimeoutExpired):  # Within this time, Ray looks for the objects that it lost.
        sweeps.driver.wait(1)
    sweeps.driver.terminate()
    assert sweeps.end(status=143).splitlines()[-1] == TERMINATED


def test_a_sweep_on_a_cluster_ends_cleanly_if_the_node_ends_first(head, sweep_file, sweeps, tmp_path):
    sweeps.arm("task 2")
    sweeps.start(sweep_file("grid: {seed: [1]}", **sweeps.settings), tmp_path / "out")
    (trial,) = sweeps.paused()
    kill(trial["node"], trial["pid"])
    with suppress(subprocess.TimeoutExpired):  # Within this time, Ray looks for the objects that it lost.
        sweeps.driver.wait(2)
    sweeps.driver.terminate()
    assert sweeps.end(status=143).splitlines()[-1] == TERMINATED


STUCK = """
import os, signal, time
from ced.cli import running

running._SECONDS_TO_UNWIND = 0.1
with running.explaining(resumes=True):
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])  # As deaf as within a call to a dead cluster.
    try:
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(60)
    finally:
        time.sleep(60)
        os._exit(1)
"""


def test_a_command_that_is_stuck_in_a_library_still_ends_on_sigterm():
    done = python("-c", STUCK)
    assert (done.returncode, done.stderr.splitlines()[-1]) == (143, TERMINATED)
