"""Running a sweep in this process or in the background, and catching its trials at chosen moments."""

import itertools
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
import torch
from typer.testing import CliRunner

from ced.cli import app
from ced.config.entries import read_overrides
from ced.sweeps.cluster.failures import Failure
from ced.sweeps.scheduler import Scheduler
from ced.sweeps.search import Search
from ced.sweeps.spec import read_sweep
from ced.training.plan import Planner
from tests.support import read_json, read_lines, same_weights

PAUSING = Path(__file__).with_name("pausing.py")


def scheduler_of(file, overrides=(), stored=None, **options):
    spec = read_sweep(file, read_overrides(overrides))
    return Scheduler(Search(spec, Planner(), stored or {}), spec.scheduling, **options)


def plan_trials(file, overrides=()):
    return scheduler_of(file, overrides).search.trials


def run_command(*arguments, status=0):
    """Run `ced` in this process, and return what it printed."""
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done.output


class Killed(BaseException):
    """Stands for the death of a worker's process."""


class InProcessTuner:
    """Stands in for `tune.Tuner` with one worker in this process. It retries only a stack.

    Tune asks for the next job while one runs, and never again once it is told that none is left.
    """

    def __init__(self, worker, tune_config, run_config):
        self._worker, self._searcher, self._callback = (
            worker.__new__(worker),
            tune_config.search_alg,
            run_config.stop,
        )

    def fit(self):
        worker, callback = self._worker, self._callback
        for trial_id in map(str, itertools.count()):
            if callback.stop_all() or (config := self._searcher.suggest(trial_id)) == self._searcher.FINISHED:
                break
            worker.setup(config) if trial_id == "0" else worker.reset_config(config)
            trial = SimpleNamespace(trial_id=trial_id, config=config, get_error=str, get_pickled_error=str)
            callback.on_trial_start(0, [], trial)
            is_last = not callback._scheduler.has_jobs
            self._run(trial)
            if is_last:
                break
        worker._close()

    def _run(self, trial):
        worker, callback = self._worker, self._callback
        added = {"config": trial.config, "hostname": "here", "time_this_iter_s": 1}
        for retries_left in (3, 2, 1, 0):
            with suppress(Killed, *[Failure] * (len(trial.config["trials"]) > 1)):
                while not (callback(trial.trial_id, added | (result := worker.step())) or result["done"]):
                    pass
                callback.on_trial_complete(0, [], trial)
                return
            (callback.on_trial_recover if retries_left else callback.on_trial_error)(0, [], trial)
            worker.reset_config(trial.config)


def work_on(folder, trial, reports=None):
    """Run a trial as a worker does, in this process and without Ray. It is stopped after so many reports."""
    from ced.sweeps.cluster.preflight import Preflight
    from ced.sweeps.cluster.resources import Request
    from ced.sweeps.cluster.worker import Worker, WorkerContext
    from ced.sweeps.storage.credentials import Credentials

    worker, found = Worker.__new__(Worker), []
    corpora = {trial.plan.data_hash: Planner().corpus(trial.plan.settings)}
    with folder.claimed([trial], {"axes": list(trial.values)}) as (claim, _), mock.patch.dict(os.environ):
        preflight = Preflight(folder, claim, Credentials({}), None, "cpu")
        worker.setup({"trials": [trial]}, WorkerContext(corpora, Request(cpu=1, gpu=0, ranks=1), preflight))
        while len(found) != reports and not (found and (found[-1].has_ended or found[-1].failure)):
            found += worker.step()["reports"]
        worker.reset_config({"trials": [trial]})
    return found


def eventually(condition, what, seconds=400):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(0.05)
    return found


def kill(*pids):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def has_ended(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return state.strip()[:1] in ("", "Z")


class Sweeps:
    """One `ced sweep` command at a time, over the pausing method."""

    def __init__(self, folder):
        self.orders, self._log = folder / "orders", folder / "sweep.log"
        self.orders.mkdir()
        self.settings = {"method": str(PAUSING), "options.orders": str(self.orders)}
        self.driver = None

    def start(self, file, out, *overrides):
        command = [sys.executable, "-m", "ced", "sweep", file, *overrides, "--out", out]
        with self._log.open("w") as log:
            self.driver = subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True)

    def arm(self, moment=None):
        """Trials wait at this moment from now on, and at no other."""
        earlier = list(self.orders.iterdir())
        if moment:
            (self.orders / moment).touch()
        for file in earlier:
            file.unlink()

    def paused(self, count=1):
        """The processes that wait at the armed moment, once there are so many."""
        (armed,) = self.orders.iterdir()

        def enough():
            assert self.driver.poll() is None, self.output()
            return armed.read_text().count("\n") >= count

        eventually(enough, f"{count} trial(s) at '{armed.name}'")
        return [json.loads(line) for line in armed.read_text().split("\n")[:-1]]

    def end(self, status=0):
        assert self.driver.wait(600) == status, self.output()
        return self.output()

    def output(self):
        return self._log.read_text()

    def close(self):
        self.arm()
        if self.driver and self.driver.poll() is None:
            os.killpg(self.driver.pid, signal.SIGKILL)
            self.driver.wait()


@contextmanager
def threads(count):
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def assert_as_if_unbroken(out, train, seeds):
    runs = {read_json(path)["config"]["seed"]: path.parent for path in out.rglob("result.json")}
    assert sorted(runs) == seeds
    for seed, run in runs.items():
        # On some CPUs the rounding depends on the threads.
        with threads(read_json(run / "result.json")["tasks"][0]["hardware"]["threads"]):
            unbroken = train("sharpseq", {"seed": seed})
        assert same_weights(run, unbroken)
        # A logged Nash weight is a float64, whose last digit can differ between processes.
        expected = [pytest.approx(row, rel=1e-12) for row in read_lines(unbroken / "history.jsonl")]
        assert read_lines(run / "history.jsonl") == expected
        assert read_json(run / "result.json")["test_f1"] == read_json(unbroken / "result.json")["test_f1"]
    return runs
