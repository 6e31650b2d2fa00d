"""Which trials the scheduler stacks, and what a sweep does with a stack."""

from unittest import mock

import pytest

import ced
from ced import TrainingError
from ced.errors import RunStopped
from ced.sweeps.scheduler import replay
from ced.sweeps.stacks import StackChoice
from ced.training import run as running
from ced.training.stack.sizing import StepTimer
from ced.training.stack.stack import Stack
from tests.support import offline_wandb_run, read_json, read_lines
from tests.sweeps.harness import Killed, scheduler_of

RHOS = "sam.rho: [0.01, 0.02, 0.03, 0.04, 0.05, 0.06, 0.07, 0.08]"
FOUR = "grid: {sam.rho: [0.01, 0.02, 0.03, 0.04]}"


def all_jobs(scheduler, slots):
    return list(iter(lambda: scheduler.next_job(slots), None))


def sizes(jobs):
    return [len(job.trials) for job in jobs]


@pytest.mark.parametrize(("slots", "expected"), [(1, [8]), (2, [4, 4]), (3, [3, 3, 2]), (8, [1] * 8)])
def test_stacks_leave_work_for_every_slot(sweep_file, slots, expected):
    assert sizes(all_jobs(scheduler_of(sweep_file(f"grid: {{{RHOS}}}")), slots)) == expected


def test_only_trials_of_one_seed_order_and_shape_are_stacked(sweep_file):
    grid = "grid: {sam.rho: [0.1, 0.2], seed: [1, 2], head.width: [8, 16], generator.ratio: [1, 2]}"
    jobs = all_jobs(scheduler_of(sweep_file(grid)), slots=1)
    assert sizes(jobs) == [4] * 4
    assert all(len({(t.values["seed"], t.values["head.width"]) for t in job.trials}) == 1 for job in jobs)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("resources: {stack: 1}", [1] * 8),
        ("resources: {stack: 3}", [3, 3, 2]),
        ("resources: {ranks: 2}", [1] * 8),
        ("max_concurrent: 4", [4]),
    ],
)
def test_the_sweep_can_limit_a_stack(sweep_file, line, expected):
    assert sizes(all_jobs(scheduler_of(sweep_file(f"grid: {{{RHOS}}}", line)), slots=1)) == expected


def test_max_concurrent_holds_when_more_nodes_join(sweep_file):
    scheduler = scheduler_of(sweep_file(f"grid: {{{RHOS}}}", "max_concurrent: 4"))
    (first,) = all_jobs(scheduler, slots=1)
    assert all_jobs(scheduler, slots=2) == []
    scheduler.end(first.trials[0], None)
    assert sizes(all_jobs(scheduler, slots=2)) == [1]


def test_prompts_are_not_stacked(sweep_file):
    file = sweep_file("grid: {separation.margin: [0.1, 0.2]}", method="esco")
    assert sizes(all_jobs(scheduler_of(file), slots=1)) == [1, 1]


def test_a_race_stacks_its_survivors_anew_and_reaches_the_verdicts_of_lone_trials(sweep_file):
    def race(*lines):
        rules = ("scheduler: asha", "asha: {first_task: 1, finalists: 1}")
        scheduler, rounds = scheduler_of(sweep_file(f"grid: {{{RHOS}}}", *rules, *lines)), []
        learnt = replay(scheduler, lambda trial: [trial.values["sam.rho"]] * 3, on_round=rounds.extend)
        return learnt, sizes(rounds)

    (learnt, stacks), (expected, _) = race(), race("resources: {stack: 1}")
    assert (learnt, stacks) == (expected, [8, 4, 2])


def stacks_of(summary):
    """Each finished trial's stack in the first epoch of each task, by its ρ."""
    found = {}
    for run in summary["folder_path"].glob("trials/*/result.json"):
        rows = [row for row in read_lines(run.with_name("history.jsonl")) if row.get("task_epoch") == 1]
        found.setdefault(read_json(run)["config"]["sam"]["rho"], []).extend(
            r.get("train/stack", 1) for r in rows
        )
    return dict(sorted(found.items()))


@pytest.fixture
def sweep(without_ray, sweep_file, tmp_path):
    def run(*lines, **base):
        summary = ced.sweep(sweep_file(*lines, **{"train.epochs": 1} | base), out=tmp_path / "out")
        return summary | {"folder_path": tmp_path / "out"}

    return run


def test_a_worker_that_cannot_stack_all_its_trials_takes_an_even_share(sweep, monkeypatch):
    monkeypatch.setattr(StepTimer, "best_size", lambda *_: 3)
    assert list(stacks_of(sweep(FOUR)).values()) == [[2] * 3] * 4


def test_a_workers_even_share_does_not_limit_later_stacks(sweep, monkeypatch):
    monkeypatch.setattr(StepTimer, "best_size", lambda *_: 3)
    with mock.patch.object(StackChoice, "limit_kind") as limit_kind:
        sweep(FOUR)
    assert {call.args[1] for call in limit_kind.call_args_list} == {3}


def test_each_member_has_its_own_wandb_run(sweep, tmp_path):
    sweep("grid: {sam.rho: [0.01, 0.5]}", "resources: {stack: 2}", **{"wandb.mode": "offline"})
    for run in (runs := list((tmp_path / "out" / "trials").iterdir())):
        logged, own = offline_wandb_run(run), read_lines(run / "history.jsonl")
        assert [row.get("loss/ed") for row in logged["rows"]] == pytest.approx(
            [r.get("loss/ed") for r in own]
        )
    assert len(runs) == 2


def test_trials_that_agree_on_the_first_task_learn_it_once(sweep, monkeypatch):
    trained, real = [], Stack.take_steps
    monkeypatch.setattr(Stack, "take_steps", lambda stack: trained.append(len(stack.members)) or real(stack))
    summary = sweep("grid: {sam.rho: [0.1, 0.2], separation.margin: [0, 0.1, 0.2]}", "resources: {stack: 6}")
    assert trained == [2, 6, 6]
    assert [trial["status"] for trial in summary["trials"]] == ["finished"] * 6


def fail_in_task_2(monkeypatch, error, times):
    left, real = [times], running.save_model

    def save_model(folder, learner, settings, encoder):
        if settings.sam.rho == 0.02 and len(learner.tasks) == 2 and left[0]:
            left[0] -= 1
            raise error
        real(folder, learner, settings, encoder)

    monkeypatch.setattr(running, "save_model", save_model)


def test_a_member_that_fails_leaves_the_others_to_finish(sweep, monkeypatch):
    fail_in_task_2(monkeypatch, TrainingError("it has diverged."), times=1)
    summary = sweep(FOUR, "resources: {stack: 4}")
    assert [trial["status"] for trial in summary["trials"]] == ["finished", "failed", "finished", "finished"]
    assert summary["trials"][1]["error"] == "it has diverged."
    assert list(stacks_of(summary).values()) == [[4, 4, 3]] * 3


def test_a_member_whose_failure_may_pass_is_tried_again_alone(sweep, monkeypatch):
    fail_in_task_2(monkeypatch, OSError("the disk is gone"), times=1)
    found = stacks_of(sweep(FOUR, "resources: {stack: 4}"))
    assert found == {0.01: [4, 4, 3], 0.02: [4, 1, 1], 0.03: [4, 4, 3], 0.04: [4, 4, 3]}


def test_a_stack_that_fails_as_a_whole_is_halved(sweep, monkeypatch):
    def take_steps(stack, real=Stack.take_steps):
        if len(stack.members) > 2 and stack.members[0].context.old_types:
            raise MemoryError
        return real(stack)

    monkeypatch.setattr(Stack, "take_steps", take_steps)
    assert list(stacks_of(sweep(FOUR, "resources: {stack: 4}")).values()) == [[4, 2, 2]] * 4


def test_a_users_stop_holds_when_the_stack_then_fails(sweep, monkeypatch):
    presses, failures = [RunStopped("stopped")], [MemoryError()]

    def raise_if_stopped(tracker):
        if tracker._settings.sam.rho == 0.02 and presses:
            raise presses.pop()

    def take_steps(stack, real=Stack.take_steps):
        if failures:
            raise failures.pop()
        return real(stack)

    monkeypatch.setattr(running.Tracker, "raise_if_stopped", raise_if_stopped)
    monkeypatch.setattr(Stack, "take_steps", take_steps)
    trials = sweep(FOUR, "resources: {stack: 4}")["trials"]
    assert [trial["status"] for trial in trials] == ["finished", "stopped", "finished", "finished"]


def test_trials_whose_timing_fails_run_one_by_one(sweep, monkeypatch, caplog):
    monkeypatch.setattr(Stack, "__init__", lambda *_: 1 / 0)
    assert list(stacks_of(sweep("grid: {sam.rho: [0.1, 0.2]}")).values()) == [[1] * 3] * 2
    assert "division by zero" in caplog.text


def test_trials_whose_timing_kills_the_process_run_one_by_one(sweep, monkeypatch):
    monkeypatch.setattr(StepTimer, "seconds", mock.Mock(side_effect=Killed))
    assert list(stacks_of(sweep("grid: {sam.rho: [0.1, 0.2]}")).values()) == [[1] * 3] * 2
