"""The race on made-up scores, and its stops in a sweep's folder."""

import math
import random
from collections import Counter
from functools import cache
from pathlib import Path
from statistics import fmean

import pytest

import ced
from ced.sweeps import tpe
from ced.sweeps.race import quotas, rungs, standings
from ced.sweeps.scheduler import replay
from ced.sweeps.spec import Asha
from tests import mini
from tests.support import read_json, snapshot
from tests.sweeps.harness import assert_as_if_unbroken, run_command, scheduler_of

ONE_TYPE_EACH = [[name] for group in mini.GROUPS for name in group]
THREE_SEEDS = "seed: [0, 1, 2]"


@pytest.fixture
def race(sweep_file):
    """A scheduler over six tasks, whose settings differ in `memory.size`."""

    def build(sizes, *lines, grid="", **options):
        lines = ("scheduler: asha", f"grid: {{memory.size: {sizes}, {grid}}}", *lines)
        return scheduler_of(sweep_file(*lines, method="kt", **{"tasks.groups": ONE_TYPE_EACH}), **options)

    return build


def by_size(trial):
    return [trial.values["memory.size"]] * trial.task_count


@cache
def noise(size, seed):
    rng = random.Random(f"{size} {seed}")
    return [size + rng.gauss(0, 4) for _ in range(6)]


def noisy(trial):
    return noise(trial.values["memory.size"], trial.values["seed"])


def tasks_learnt(scheduler, dev_f1=by_size, slots=1):
    """By setting, in the sweep's order."""
    replay(scheduler, dev_f1, slots)
    assert not scheduler.has_jobs
    counts = Counter()
    for trial in scheduler.search.trials:
        counts[trial.setting] += scheduler.tasks_done(trial)
    return list(counts.values())


def finished(counts):
    return [index for index, count in enumerate(counts) if count == 18]


def test_the_defaults_cost_twenty_settings_in_five_orders_30_percent_of_their_tasks():
    assert rungs(Asha(), 5, 5) == [(0, 3), (0, 5), (1, 5), (2, 5), (3, 5)]
    assert quotas(Asha(), 20, 5) == [10, 5, 3, 3, 3]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("{}", [3, 3, 3, 3, 6, 18, 18, 18]),
        ("{finalists: 1}", [3, 3, 3, 3, 6, 6, 12, 18]),
        ("{first_task: 1, finalists: 1}", [1, 1, 1, 1, 2, 2, 4, 18]),
        ("{first_task: 1, reduction: 3, finalists: 1}", [1, 1, 1, 1, 1, 3, 3, 18]),
        ("{first_task: 6}", [6, 6, 6, 6, 12, 18, 18, 18]),
    ],
)
def test_the_worse_settings_go_within_the_first_repeat_and_then_after_each(race, options, expected):
    assert tasks_learnt(race([*range(1, 9)], f"asha: {options}", grid=THREE_SEEDS)) == expected


def test_a_setting_is_judged_on_its_mean_and_not_on_one_run(race):
    finals = {1: [10, 0, 0], 2: [10, 0, 0], 3: [50, 60, 0], 4: [60, 55, 0]}

    def dev_f1(trial):
        return [finals[trial.values["memory.size"]][trial.values["seed"]]] * 6

    scheduler = race([1, 2, 3, 4], "asha: {first_task: 6, finalists: 1}", grid=THREE_SEEDS)
    assert tasks_learnt(scheduler, dev_f1) == [6, 6, 12, 18]


def test_a_tie_goes_on(race):
    assert tasks_learnt(race([1, 2, 3]), lambda trial: [50] * 6) == [6, 6, 6]


def test_the_orders_of_one_seed_come_first(race):
    scheduler = race([1], grid="tasks.order: [0, 1], seed: [5, 6]")
    repeats = [(trial.values["tasks.order"], trial.values["seed"]) for trial in scheduler.search.settings[0]]
    assert repeats == [(0, 5), (1, 5), (0, 6), (1, 6)]


@pytest.mark.parametrize("axis", ["tasks.shots: [null, 2]", "tasks.negatives: [oracle, silver]"])
def test_settings_of_different_protocols_do_not_compete(race, axis):
    scheduler = race([5], grid=axis)
    easier = scheduler.waiting[0]
    assert tasks_learnt(scheduler, lambda trial: [90 if trial is easier else 2] * 6) == [6, 6]


def test_included_and_outdated_settings_neither_drop_others_nor_are_dropped(race):
    old = [trial.identity for trial in race([90, 2]).waiting]
    scheduler = race([3, 90, 2, 50, 10], "include: [{memory.size: 99}, {memory.size: 3}]", outdated=old)
    assert tasks_learnt(scheduler) == [6, 6, 6, 6, 6, 3]


@pytest.mark.parametrize("seed", range(50))
def test_no_verdict_on_some_scores_is_overturned_by_the_rest(seed):
    rng, passing = random.Random(seed), [6, 3, 2]
    scores = {setting: [rng.randrange(20) for _ in passing] for setting in range(12)}
    alive, passed = list(scores), Counter()
    for rung, quota in enumerate(passing):
        least = sorted((scores[setting][rung] for setting in alive), reverse=True)[quota - 1]
        passed.update(alive := [setting for setting in alive if scores[setting][rung] >= least])
    assert {setting: own.passed for setting, own in standings(scores, passing).items()} == {
        setting: passed[setting] for setting in scores
    }
    some = {setting: own[: rng.choice([0, 1, 2, 3, 3, 3])] for setting, own in scores.items() if setting}
    for setting, standing in standings(some, passing, unproposed=1).items():
        assert standing.passed <= passed[setting]
        assert not (standing.is_dropped and setting in alive)


@pytest.mark.parametrize("slots", [2, 7, 100])
def test_the_finalists_are_the_same_on_any_cluster_and_no_slot_idles_while_a_trial_waits(race, slots):
    alone = tasks_learnt(race([*range(1, 17)], grid=THREE_SEEDS), noisy)
    scheduler, is_busy = race([*range(1, 17)], grid=THREE_SEEDS), []
    replay(scheduler, noisy, slots, lambda jobs: is_busy.append(len(jobs) == slots or not scheduler.waiting))
    assert all(is_busy)
    stopped = {trial.values["memory.size"] - 1 for trial in scheduler.take_dropped()}
    assert set(finished(alone)) <= set(finished(tasks_learnt(scheduler))) == set(range(16)) - stopped
    assert len(finished(alone)) == 3


def test_only_needed_work_is_queued_beyond_the_slots(race):
    scheduler = race([1, 2, 3, 4], grid=THREE_SEEDS)
    jobs = list(iter(lambda: scheduler.next_job(slots=1), None))
    assert [(job.trials[0].values["seed"], job.until) for job in jobs] == [(0, 3)] * 4


@pytest.mark.parametrize("rounds", range(0, 72, 9))
def test_a_race_that_is_killed_ends_as_if_unbroken(race, rounds):
    def build(**options):
        return race([*range(1, 9)], grid=THREE_SEEDS, **options)

    killed, left = build(), iter(range(rounds))
    with pytest.raises(StopIteration):
        replay(killed, noisy, on_round=lambda jobs: next(left))
    outcomes = {
        trial.identity: {"dev_f1": noisy(trial)[:done], "status": "finished" if done == 6 else "pending"}
        for trial in killed.search.trials
        if (done := killed.tasks_done(trial))
    }
    assert tasks_learnt(build(outcomes=outcomes), noisy) == tasks_learnt(build(), noisy)


def test_a_setting_that_fails_makes_way_for_the_next_best(race):
    scheduler = race([1, 2, 3, 4], grid=THREE_SEEDS)
    for job in list(iter(lambda: scheduler.next_job(slots=1), None)):
        (trial,) = job.trials
        if trial.values["memory.size"] == 4:
            scheduler.end(trial, None)
        else:
            scheduler.record(trial, by_size(trial)[:3])
            scheduler.pause(trial)
    assert tasks_learnt(scheduler) == [3, 18, 18, 0]


@pytest.mark.parametrize(
    ("overrides", "keeps_user_stops", "left"),
    [({}, False, [20, 10]), ({}, True, [10]), ({"scheduler": "none"}, False, [30, 20, 10])],
)
def test_stored_outcomes_decide_what_is_left(race, overrides, keeps_user_stops, left):
    sizes = [50, 45, 40, 30, 20, 10]
    stored = [
        *({"status": "finished", "dev_f1": [size] * 6} for size in sizes[:3]),
        {"status": "stopped", "stopped_by": "asha", "dev_f1": [30] * 3},
        {"status": "stopped", "stopped_by": "user", "dev_f1": []},
        {"status": "failed"},
    ]
    outcomes = {trial.identity: outcome for trial, outcome in zip(race(sizes).waiting, stored, strict=True)}
    scheduler = race(sizes, overrides=overrides, outcomes=outcomes, keeps_user_stops=keeps_user_stops)
    assert [trial.values["memory.size"] for trial in scheduler.waiting] == left


@pytest.mark.parametrize("slots", [1, 4, 15])
def test_a_raced_search_is_guided_by_the_scores_so_far(sweep_file, monkeypatch, slots):
    def dev_f1(trial):
        return [90 - abs(math.log(trial.values["sam.rho"] / 0.02))] * trial.task_count

    seen = []
    monkeypatch.setattr(tpe, "proposals", lambda axes, history, seed: seen.append(history) or ())
    lines = ("search: tpe", "samples: 12", "scheduler: asha", "asha: {first_task: 2}")
    scheduler = scheduler_of(sweep_file(*lines, f"grid: {{sam.rho: {{uniform: [0, 1]}}, {THREE_SEEDS}}}"))
    counts = tasks_learnt(scheduler, dev_f1, slots)
    scores = [fmean(dev_f1(trials[0])) for trials in scheduler.search.settings]
    assert (len(counts), counts[scores.index(max(scores))]) == (12, 9)
    assert sum(counts) < 12 * 9 * (0.5 if slots == 1 else 1)
    assert [score for _, score in seen[-1][:5]] == pytest.approx(scores[:5])


@pytest.fixture
def rates(sweep_file):
    def write(rates):
        grid = f"grid: {{train.learning_rate: {rates}, seed: [1, 2]}}"
        return sweep_file("scheduler: asha", "asha: {first_task: 1}", grid, method="sharpseq")

    return write


@pytest.mark.usefixtures("without_ray")
def test_a_dropped_setting_keeps_its_scores_is_not_ranked_and_can_be_finished(rates, train, tmp_path):
    file, out = rates([0.01, 1e-7]), tmp_path / "out"
    assert "stopped 2 trial(s)" in run_command("sweep", file, "--out", out)
    assert_as_if_unbroken(out, train, [1, 2])  # The first was paused after task 1.
    ((task,),) = [read_json(path)["tasks"] for path in out.rglob("progress.json")]

    before = snapshot(out)
    summary = ced.sweep(file, out=out)
    assert snapshot(out) == before
    stops = [(trial["status"], trial["stopped_by"], trial["dev_f1"]) for trial in summary["trials"][2:]]
    assert stops == [("stopped", "asha", [task["dev"]["f1"]]), ("stopped", "asha", [])]
    assert [setting["values"] for setting in summary["ranking"]] == [{"train.learning_rate": 0.01}]
    assert "before task 1" in run_command("status", out)

    for stop in out.glob("stopped/*"):  # As if the driver was killed before it could write them.
        stop.unlink()
    assert ced.sweep(file, out=out) == summary

    assert len(ced.sweep(file, ["scheduler=none"], out=out)["ranking"]) == 2
    assert not list(out.glob("stopped/*"))


@pytest.mark.usefixtures("without_ray")
def test_a_damaged_trial_of_a_dropped_setting_does_not_keep_the_sweep_from_ending(rates, tmp_path):
    file, out = rates([0.01, 1e-7]), tmp_path / "out"
    ahead = Path(ced.sweep(file, out=out)["trials"][-1]["folder"])  # As if a free slot had begun it.
    ahead.mkdir()
    (ahead / "run.json").write_text("{")
    assert ced.status(out)["state"] == "interrupted"
    run_command("sweep", file, "--out", out)
    assert ced.status(out)["state"] == "ended"
    assert [path.read_text() for path in out.glob("damaged/*/run.json")] == ["{"]
