"""`ced sweep --estimate`, on a clock that counts steps."""

import os
from types import SimpleNamespace
from unittest import mock

import pytest

import ced
from ced.sweeps import estimate
from ced.sweeps.scheduler import replay
from ced.training import timing
from ced.training.stack.sizing import StepTimer
from ced.training.timing import RunCost, TaskCost
from ced.training.totals import EpochTotals
from tests.sweeps.harness import run_command, scheduler_of


@pytest.fixture
def steps(monkeypatch):
    """The steps taken so far. Each takes an hour, and nothing else takes any time."""
    taken, add = [], EpochTotals.add
    monkeypatch.setattr(EpochTotals, "add", lambda self, record: taken.append(1) or add(self, record))
    monkeypatch.setattr(timing, "time", SimpleNamespace(perf_counter=lambda: 3600 * len(taken)))
    monkeypatch.setattr(estimate, "call_in_new_process", lambda function, *arguments: function(*arguments))
    return taken


@pytest.mark.usefixtures("without_ray")
def test_it_foresees_the_steps_and_the_disk_from_a_few_steps_and_stores_nothing(sweep_file, steps, tmp_path):
    base = {"method": "kt", "train.batch_size": 8, "train.early_stopping": False}
    file, out = sweep_file("grid: {train.epochs: [1, 2]}", **base), tmp_path / "out"
    foreseen = ced.sweep(file, out=out, estimate=True)["estimate"]
    assert (foreseen["raced"], out.exists()) == (None, False)
    rehearsed = len(steps)
    ced.sweep(file, out=out)
    assert foreseen["whole"]["trial_hours"] == pytest.approx(len(steps) - rehearsed)
    assert rehearsed == 5 * 12 < len(steps) / 4
    size = sum(path.stat().st_size for path in (out / "trials").rglob("*") if path.is_file())
    assert foreseen["whole"]["bytes"] == pytest.approx(size, rel=0.2)
    assert "0.00" in run_command("sweep", file, "--out", out, "--estimate")  # Nothing is left to do.


@pytest.mark.parametrize("slots", [1, 4, 100])
def test_a_races_cost_is_that_of_its_replay(sweep_file, slots):
    lines = (
        "scheduler: asha",
        "asha: {first_task: 2}",
        f"grid: {{sam.rho: {[*range(1, 13)]}, seed: [1, 2, 3]}}",
    )
    scheduler = scheduler_of(sweep_file(*lines), ["asha.finalists=4"])
    trial = scheduler.waiting[0]
    timed = {
        estimate._kind(trial): (trial, RunCost([TaskCost(900, 900, 1800, size) for size in (10, 20, 30)]))
    }
    foreseen = estimate.total(scheduler, timed, slots)
    learnt = replay(scheduler, lambda trial: [trial.values["sam.rho"]] * 3)
    tasks = sum(map(len, learnt.values()))
    assert (foreseen["tasks"], foreseen["bytes"]) == (tasks, 10 * tasks)
    assert foreseen["hours"] == pytest.approx(max(3, tasks / slots))


@pytest.mark.usefixtures("without_ray")
@pytest.mark.parametrize("resources", ["{cpu: 1, stack: 4}", "{cpu: 1}"])
def test_a_stacks_steps_count_once(sweep_file, steps, monkeypatch, tmp_path, resources):
    monkeypatch.setattr(StepTimer, "seconds", lambda _, members: 1 / members)
    monkeypatch.setattr(os, "cpu_count", lambda: 1)
    lines = "grid: {sam.rho: [0.1, 0.2, 0.3, 0.4]}", f"resources: {resources}"
    file = sweep_file(*lines, **{"train.epochs": 1})
    foreseen = ced.sweep(file, out=tmp_path / "out", estimate=True)["estimate"]
    rehearsed = len(steps)
    ced.sweep(file, out=tmp_path / "out")
    assert foreseen["whole"]["trial_hours"] == pytest.approx(len(steps) - rehearsed)


def test_a_stack_that_cannot_be_timed_counts_as_lone_trials(sweep_file, steps, monkeypatch, tmp_path):
    monkeypatch.setattr(StepTimer, "seconds", mock.Mock(side_effect=MemoryError))
    monkeypatch.setattr(os, "cpu_count", lambda: 1)
    file = sweep_file("grid: {sam.rho: [0.1, 0.2]}", **{"train.epochs": 1})
    stacked, alone = (
        ced.sweep(file, [f"resources.stack={size}"], out=tmp_path / "out", estimate=True) for size in (2, 1)
    )
    assert StepTimer.seconds.called
    assert stacked["estimate"]["whole"]["hours"] == alone["estimate"]["whole"]["hours"] > 0


@pytest.mark.parametrize(("slots", "stack", "hours"), [(1, 64, 4.5), (2, 64, 5), (1, 2, 6), (8, 64, 8)])
def test_stacks_are_as_large_as_the_slots_and_the_timing_allow(sweep_file, slots, stack, hours):
    scheduler = scheduler_of(sweep_file(f"grid: {{sam.rho: {[*range(1, 9)]}}}"))
    trial, cost = scheduler.waiting[0], RunCost([TaskCost(1200, 0, 0, 0)] * 3, stack, further_member=0.5)
    foreseen = estimate.total(scheduler, {estimate._kind(trial): (trial, cost)}, slots)
    assert foreseen["trial_hours"] == pytest.approx(hours)


def test_the_trial_that_is_timed_lies_in_the_middle_of_the_axes(sweep_file):
    trials = scheduler_of(sweep_file("grid: {generator.ratio: [2, 9, 20], memory.size: [1, 50, 30]}")).waiting
    assert estimate._most_typical(list(trials)).values == {"generator.ratio": 9, "memory.size": 30}
