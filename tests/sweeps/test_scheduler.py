"""The scheduler on made-up scores, and ASHA's stops in a sweep's folder."""

import pytest

import ced
from ced.sweeps.scheduler import replay
from tests import mini
from tests.support import python, read_json, snapshot
from tests.sweeps.harness import assert_as_if_unbroken, run_command, scheduler_of

ONE_TYPE_EACH = [[name] for group in mini.GROUPS for name in group]


@pytest.fixture
def asha(sweep_file):
    """A scheduler over six tasks, in which a trial's dev F1 is to be its `memory.size`."""

    def build(sizes, *lines, grid="", **options):
        lines = ("scheduler: asha", f"grid: {{memory.size: {sizes}, {grid}}}", *lines)
        return scheduler_of(sweep_file(*lines, method="kt", **{"tasks.groups": ONE_TYPE_EACH}), **options)

    return build


def by_size(trial):
    return [trial.values["memory.size"]] * trial.task_count


def tasks_learnt(scheduler, dev_f1=by_size, slots=1):
    return [len(scores) for scores in replay(scheduler, dev_f1, slots).values()]


def test_it_needs_no_ray():
    script = "import sys, ced.sweeps.scheduler; print('ray' in sys.modules)"
    assert python("-c", script, check=True).stdout == "False\n"


def test_a_grid_is_handed_out_whole_with_the_baselines_first_even_if_no_slot_is_free(sweep_file):
    scheduler = scheduler_of(sweep_file("grid: {seed: [1, 2]}", "include: [{method: joint}]"))
    jobs = list(iter(lambda: scheduler.next_job(slots=1), None))
    assert [(job.trials[0].is_included, job.until) for job in jobs] == [(True, 1)] * 2 + [(False, 3)] * 2
    assert not scheduler.has_jobs


def test_max_concurrent_holds_a_job_back_until_a_trial_ends(sweep_file):
    scheduler = scheduler_of(sweep_file("grid: {seed: [1, 2, 3]}", "max_concurrent: 2"))
    first, _, third = (scheduler.next_job(slots=8) for _ in range(3))
    assert (third, scheduler.has_jobs) == (None, True)
    scheduler.end(first.trials[0], None)
    assert scheduler.next_job(slots=8).trials[0].values == {"seed": 3}


def test_a_setting_is_proposed_only_for_a_free_slot(sweep_file):
    scheduler = scheduler_of(sweep_file("search: tpe", "samples: 6", "grid: {sam.rho: {uniform: [0.1, 1]}}"))
    proposed = []
    jobs = list(iter(lambda: scheduler.next_job(5, proposed.extend), None))
    assert (len(jobs), proposed, scheduler.has_jobs) == (5, [], True)
    scheduler.end(jobs[0].trials[0], 50)
    assert list(scheduler.next_job(5, proposed.extend).trials) == proposed
    assert not scheduler.has_jobs


def test_the_better_half_of_those_so_far_goes_on(asha):
    assert tasks_learnt(asha([50, 40, 45, 44, 51, 60])) == [6, 1, 2, 1, 6, 6]


def test_a_tie_goes_on(asha):
    assert tasks_learnt(asha([1, 2, 3]), lambda trial: [50] * 6) == [6, 6, 6]


@pytest.mark.parametrize(
    ("settings", "rungs"), [("{}", [1, 2, 4]), ("{reduction: 3}", [1, 3]), ("{first_task: 3}", [3])]
)
def test_a_trial_that_falls_behind_stops_at_the_next_rung_and_never_after_the_last_task(
    asha, settings, rungs
):
    for behind_from in range(1, 7):

        def dev_f1(trial, fall=behind_from):
            return [90 - 80 * (trial.values["memory.size"] == 2 and task >= fall) for task in range(1, 7)]

        stop = next((rung for rung in rungs if rung >= behind_from), 6)
        assert tasks_learnt(asha([1, 2], f"asha: {settings}"), dev_f1) == [6, stop]


@pytest.mark.parametrize("axis", ["seed: [0, 1]", "tasks.order: [0, 1]", "tasks.shots: [null, 2]"])
def test_only_trials_of_one_order_seed_and_protocol_compete(asha, axis):
    scores = {}
    assert tasks_learnt(asha([5], grid=axis), lambda t: scores.setdefault(t, [90 - len(scores)] * 6)) == [
        6,
        6,
    ]


def test_trials_that_run_at_once_are_compared_as_they_report(asha):
    assert tasks_learnt(asha([40, 50, 30]), slots=3) == [6, 6, 1]


def test_baselines_and_outdated_trials_neither_stop_others_nor_are_stopped(asha):
    baselines = "include: [{memory.size: 99}, {memory.size: 1}]"
    old = [trial.identity for trial in asha([90, 2]).waiting]
    assert tasks_learnt(asha([90, 2, 50, 10], baselines, outdated=old)) == [6, 6, 6, 6, 6, 1]


def test_a_trial_that_reports_again_counts_once(asha):
    scheduler = asha([90, 10])
    best, retried = (scheduler.next_job(slots=2) for _ in range(2))
    scheduler.record(best.trials[0], [90])
    for _ in range(3):
        scheduler.record(retried.trials[0], [10])
        assert scheduler.follow_up(retried) is None


@pytest.mark.parametrize(
    ("overrides", "keeps_user_stops", "left"),
    [({}, False, [20, 10]), ({}, True, [10]), ({"scheduler": "none"}, False, [30, 20, 10])],
)
def test_stored_outcomes_decide_what_is_left(asha, overrides, keeps_user_stops, left):
    sizes = [40, 30, 20, 10]
    stored = [
        {"status": "finished", "dev_f1": [40] * 6},
        {"status": "stopped", "stopped_by": "asha", "dev_f1": [30]},
        {"status": "stopped", "stopped_by": "user", "dev_f1": []},
        {"status": "failed"},
    ]
    outcomes = {trial.identity: outcome for trial, outcome in zip(asha(sizes).waiting, stored, strict=True)}
    scheduler = asha(sizes, overrides=overrides, outcomes=outcomes, keeps_user_stops=keeps_user_stops)
    assert [trial.values["memory.size"] for trial in scheduler.waiting] == left
    assert tasks_learnt(scheduler) == [6 if overrides else 1] * len(left)


@pytest.fixture
def rates(sweep_file):
    def write(rates, seeds):
        return sweep_file(
            "scheduler: asha", f"grid: {{train.learning_rate: {rates}, seed: {seeds}}}", method="sharpseq"
        )

    return write


@pytest.mark.usefixtures("without_ray")
def test_a_stopped_trial_is_marked_is_not_ranked_and_can_be_finished(rates, train, tmp_path):
    ced.sweep(
        rates([0.01], [1, 2]), out=(out := tmp_path / "out")
    )  # Its scores must count in the next sweep.
    file = rates([0.01, 1e-7], [1, 2])
    assert "ASHA stopped 2 trial(s)" in run_command("sweep", file, "--out", out)
    assert_as_if_unbroken(out, train, [1, 2])
    assert [len(read_json(path)["tasks"]) for path in out.rglob("progress.json")] == [1, 1]

    before = snapshot(out)
    summary = ced.sweep(file, out=out)
    assert snapshot(out) == before
    assert [trial["status"] for trial in summary["trials"]] == ["finished"] * 2 + ["stopped"] * 2
    assert [setting["values"] for setting in summary["ranking"]] == [{"train.learning_rate": 0.01}]
    best = max(summary["trials"][:2], key=lambda trial: trial["dev_f1"][-1])
    assert summary["best_model"] == f"{best['folder']}/model"

    assert len(ced.sweep(file, ["scheduler=none"], out=out)["ranking"]) == 2
    assert not list(out.glob("stopped/*"))


@pytest.mark.usefixtures("without_ray")
def test_a_resumed_trial_is_not_compared_again_at_a_rung_that_it_has_passed(rates, tmp_path):
    ced.sweep(file := rates([0.01, 1e-7], [1]), out=(out := tmp_path / "out"))
    (stop,) = out.glob("stopped/*")
    stop.unlink()  # As if it had passed, and was then killed.
    assert len(ced.sweep(file, out=out)["trials"][1]["dev_f1"]) == 2
