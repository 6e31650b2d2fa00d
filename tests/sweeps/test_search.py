"""What a search proposes, with scores that are made up here. test_faults.py runs a real one."""

import json
import math
from statistics import median

import pytest

import ced
from ced.sweeps import tpe
from ced.sweeps.scheduler import replay
from tests.sweeps.harness import plan_trials, scheduler_of

RANGES = ("grid:", "  sam.rho: {loguniform: [0.001, 1]}", "  loss.nu: {uniform: [1/2, 0.99]}")


def peak(values):
    return 100 - abs(math.log10(values["sam.rho"] / 0.02)) * 10 - abs(values.get("loss.nu", 0.8) - 0.8) * 30


def searched(scheduler, score=peak):
    """Replay the search one trial at a time, and return what a sweep's folder would then list."""
    started = replay(scheduler, lambda trial: [score(trial.values)] * trial.task_count)
    values = {trial.identity: trial.values for trial in scheduler.search.trials}
    return {identity: json.loads(json.dumps(values[identity])) for identity in started}


def test_a_range_is_drawn_within_its_ends_and_on_its_scale(sweep_file):
    file = sweep_file("samples: 200", *RANGES, "  generator.components: {int: [1, 3]}")
    values = [trial.values for trial in plan_trials(file)]
    rhos, nus = (sorted(own[key] for own in values) for key in ("sam.rho", "loss.nu"))
    assert 0.001 <= rhos[0] < 0.015 < rhos[100] < 0.06 < rhos[-1] <= 1
    assert 0.5 <= nus[0] < 0.68 < nus[100] < 0.81 < nus[-1] <= 0.99
    assert all(float(f"{value:.3g}") == value for value in rhos + nus)
    assert {own["generator.components"] for own in values} == {1, 2, 3}
    assert [trial.values for trial in plan_trials(file, ["samples=3"])] == values[:3]
    assert [trial.values for trial in plan_trials(file, ["samples=3", "search_seed=1"])] != values[:3]


@pytest.mark.parametrize("search", ["grid", "random", "tpe"])
@pytest.mark.parametrize(("samples", "expected"), [(8, 8), (12, 10)])
def test_samples_counts_distinct_settings(sweep_file, search, samples, expected):
    """Only the last method uses the second axis."""
    axes = "method: [finetune, kt, kcn, icarl, sharpseq], sam.rho: [0.1, 0.2, 0.3, 0.4, 0.5, 0.6]"
    scheduler = scheduler_of(sweep_file(f"samples: {samples}", f"search: {search}", f"grid: {{{axes}}}"))
    assert len(searched(scheduler, lambda values: values.get("sam.rho", 0))) == expected
    assert not scheduler.has_jobs


def test_tpe_spends_its_later_trials_nearer_the_peak_than_random_draws(sweep_file):
    file = sweep_file("samples: 25", *RANGES)

    def later_score(search):
        runs = (searched(scheduler_of(file, {"search": search, "search_seed": seed})) for seed in range(3))
        return median(peak(values) for stored in runs for values in list(stored.values())[10:])

    assert later_score("tpe") > later_score("random") + 2


def test_a_search_goes_on_from_its_folder_as_if_unbroken(sweep_file):
    file = sweep_file(
        "search: tpe",
        "samples: 9",
        "resources: {stack: 1}",
        *RANGES,
        "  memory.size: [5, 2, 3]",
        "  seed: [1, 2]",
    )
    unbroken = searched(scheduler_of(file))
    assert [values["seed"] for values in unbroken.values()] == [1, 2] * 9
    for stored in (dict(list(unbroken.items())[:13]), searched(scheduler_of(file, ["samples=6"]))):
        assert list(searched(scheduler_of(file, stored=stored)).items()) == list(unbroken.items())


def test_the_objective_is_the_mean_over_seeds_and_a_broken_setting_is_worst(sweep_file, monkeypatch):
    seen = []
    monkeypatch.setattr(tpe, "proposals", lambda axes, history, seed: seen.append(history) or ())
    search = scheduler_of(sweep_file("search: tpe", "samples: 6", *RANGES, "  seed: [1, 2]")).search
    identities = [trial.identity for trial in search.trials]
    assert len(search.propose(dict(zip(identities, [40, 60, 90, None, 70], strict=False)))) == 2
    assert [score for _, score in seen[0]] == [50, -1, None, None, None]


@pytest.mark.parametrize("search", ["random", "tpe"])
def test_a_search_counts_the_settings_of_a_grid_that_lie_on_its_axes(sweep_file, search):
    """The grid had no axis for loss.nu, and its last value is out of range."""
    stored = searched(scheduler_of(sweep_file("grid: {sam.rho: [1/100, 0.1, 5]}", **{"loss.nu": 0.9})))
    file = sweep_file(f"search: {search}", "samples: 7", *RANGES, **{"loss.nu": 0.9})
    after = list(searched(scheduler_of(file, stored=stored)))
    assert (after[:2], len(after)) == (list(stored)[:2], 7)
    assert stored.keys().isdisjoint(searched(scheduler_of(file, ["memory.size=1"], stored)))


def test_included_settings_run_in_every_seed_and_are_no_samples(sweep_file):
    include = "include: [{method: finetune}, {method: kt, memory: {size: 2}}, {method: joint}]"
    file = sweep_file("search: tpe", "samples: 6", include, *RANGES, "  tasks.order: [0, 1]")
    scheduler = scheduler_of(file)
    stored = searched(scheduler, lambda values: 0)
    assert [trial.name for trial in scheduler.search.trials if trial.is_included] == [
        *(f"method=finetune tasks.order={order}" for order in (0, 1)),
        *(f"method=kt memory.size=2 tasks.order={order}" for order in (0, 1)),
        "method=joint",
    ]
    assert len(stored) == len(scheduler_of(file, stored=stored).waiting) == 5 + 12


def test_a_dry_run_of_a_dict_lists_what_is_known_and_counts_the_rest(mini_settings, tmp_path):
    sweep = {
        "base": mini_settings | {"method": "sharpseq"},
        "grid": {"sam.rho": {"uniform": [0.01, 0.1]}, "seed": {"int": [1, 2]}},
        "include": [{"method": "kt"}],
        "search": "tpe",
        "samples": 8,
        "max_concurrent": 1,
    }
    summary = ced.sweep(sweep, out=tmp_path / "out", dry_run=True)
    assert (len(summary["trials"]), summary["unproposed"], summary["resources"]["at_once"]) == (12, 6, 1)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("grid: {sam.rho: {uniform: [0.2, 0.1]}}", "two numbers, the lower first"),
        ("grid: {sam.rho: {uniform: [0.1, inf]}}", "two numbers"),
        ("grid: {sam.rho: {uniform: 3}}", "two numbers"),
        ("grid: {sam.rho: {loguniform: [0, 1]}}", "must lie above 0"),
        ("grid: {sam.rho: {normal: [0, 1]}}", "'normal' is no range"),
        ("grid: {sam.roh: {uniform: [0, 1]}}", "Did you mean 'sam.rho'"),
        ("grid: {sam.rho: {uniform: [1, 2], int: [1, 2]}}", "already an axis"),
        ("grid: {memory.size: {int: [1, 2.5]}}", "needs whole numbers"),
        ("grid: {memory.size: {uniform: [1, 9]}}", "is a whole number"),
        ("grid: {loss.nu: {uniform: [0.5, 7]}}", "loss.nu cannot be '7"),
        ("grid: {prompts.replay_every: {int: [1, 7]}}", "is ignored by"),
        ("grid: {seed: {uniform: [0, 1]}}", "list a few"),
        ("include: [{methd: kt}]", "Did you mean 'method'"),
        ("include: [{memory.size: -1}]", "memory.size cannot be '-1'"),
        ("include: [kt]", "Under 'include', list settings"),
        ("include: {method: kt}", "Under 'include', list settings"),
        ("include: [{train.device: cpu}]", "cannot change a result"),
    ],
)
def test_a_mistake_is_named_with_its_line(sweep_file, line, message):
    with pytest.raises(ced.UserError, match=f"sweep.yaml:3: .*{message}"):
        scheduler_of(sweep_file("samples: 2", line))


@pytest.mark.parametrize(
    ("overrides", "message"),
    [([], "Give 'samples'"), (["search=grid", "samples=3"], "no end of values"), (["search=best"], "or tpe")],
)
def test_a_range_needs_a_search_with_samples(sweep_file, overrides, message):
    with pytest.raises(ced.UserError, match=message):
        scheduler_of(sweep_file(*RANGES), overrides)
