"""The scheduler's jobs, without a race."""

from tests.support import python
from tests.sweeps.harness import scheduler_of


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
