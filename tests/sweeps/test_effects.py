"""The effects of a sweep's axes, on simulated sweeps. `benchmarks/effects.py` is the larger run."""

import itertools

import numpy as np
import pytest

from benchmarks.effects import estimated, simulate, tally
from ced.sweeps.effects import TriedSetting, estimate_effects


def grid(score, repeats=3, **axes):
    rng, cells = np.random.default_rng(0), itertools.product(*axes.values())
    return [
        TriedSetting(values, {n: [score(**values) + 5 * n + rng.normal(0, 0.2)] for n in range(repeats)})
        for values in (dict(zip(axes, cell, strict=True)) for cell in cells)
    ]


@pytest.mark.parametrize(("sweeps", "count", "is_raced"), [(30, 20, False), (10, 64, True)])
def test_intervals_cover_the_truth_and_an_idle_axis_is_called_idle(sweeps, count, is_raced):
    found = tally(sweeps, count, is_raced)
    assert sum(own["covered"] for own in found.values()) >= 0.9 * sweeps * len(found)
    # "early" acts in the tasks on which the race decides, and not in the last.
    assert found["idle"]["visible"] + found["early"]["visible"] <= 0.2 * sweeps
    assert found["growing"]["visible"] >= 0.8 * sweeps
    assert found["peak"]["edge"] <= 0.1 * sweeps


def test_a_race_keeps_the_size_the_place_and_the_edge_of_each_effect():
    effects = estimated(simulate(0, 400, is_raced=True))
    changes = {"steady": 3, "growing": 4, "peak": 3, "cliff": 4, "idle": 0, "early": 0}
    assert {key: own.change for key, own in effects.items()} == pytest.approx(changes, abs=0.8)
    assert [effects[key].edge for key in ("steady", "growing", "peak")] == ["high", "low", None]
    ((low, high),) = effects["peak"].region
    assert 0.2 < low < 0.5 < high < 0.8
    assert effects["idle"].finding == "no visible effect"


def test_axes_that_move_together_are_named_and_no_others():
    effects = estimated(simulate(0, 64, is_raced=False, confounded=True))
    named = {key: own.confounded_with for key, own in effects.items() if own.confounded_with}
    assert named == {"steady": ("idle",), "idle": ("steady",)}
    assert "steady" in effects["idle"].finding


def test_axes_that_always_change_together_get_no_best_value():
    settings = [
        TriedSetting(s.values | {"b": 2 * s.values["a"]}, s.dev_f1)
        for s in grid(lambda a: a, repeats=5, a=[1, 5])
    ]
    effects = estimate_effects(settings, 1, {})
    assert [(own.is_visible, len(own.confounded_with)) for own in effects] == [(False, 1)] * 2


def test_a_small_grid_of_words_and_numbers_is_judged_by_its_repeats():
    settings = grid(lambda kind, size: 2 * (kind != "a") + size / 10, kind=["a", "b", "c"], size=[10, 20, 40])
    size, kind = estimate_effects(settings, 1, {})
    assert (size.change, size.best, size.edge) == (pytest.approx(3, abs=0.3), 40, "high")
    assert (kind.change, kind.shown_region, kind.edge) == (pytest.approx(2, abs=0.3), "b, c", None)
    (alone,) = estimate_effects(grid(lambda on: 3 * on, repeats=5, on=[False, True]), 1, {})
    assert (alone.best, alone.interval[0] > 2) == (True, True)


def test_an_axis_that_some_settings_ignore_is_measured_on_the_others():
    settings = grid(lambda sam, rho: 5 * sam + 10 * rho, sam=[True], rho=[0.1, 0.2, 0.3])
    settings += grid(lambda sam: 0, sam=[False])
    changes = {own.axis: (own.change, own.settings) for own in estimate_effects(settings, 1, {})}
    assert changes == {"sam": (pytest.approx(7, abs=0.4), 4), "rho": (pytest.approx(2, abs=0.4), 3)}


def test_too_few_runs_or_equal_scores_show_no_effect():
    (effect,) = estimate_effects(grid(lambda a: a, repeats=1, a=[1, 2, 3]), 1, {})
    assert (effect.change, effect.is_visible) == (None, False)
    assert {own.change for own in estimated(simulate(0, 14, is_raced=False)).values()} == {None}
    assert "no visible effect" not in [
        own.finding for own in estimated(simulate(0, 20, is_raced=True)).values()
    ]
    assert estimate_effects(grid(lambda a: a, a=[8, 8.0]), 1, {}) == []
    equal = [TriedSetting({"a": a}, {0: [0.0, 0.0][: 1 + a % 2]}) for a in range(12)]
    assert not estimate_effects(equal, 2, {})[0].is_visible


@pytest.mark.parametrize("seed", range(10))
def test_noiseless_ragged_scores_on_axes_that_move_together_can_be_fitted(seed):
    rng = np.random.default_rng(seed)
    settings = [
        TriedSetting({"a": a, "b": [a], "c": c}, {n: [30.0 * a] * rng.integers(1, 6) for n in range(5)})
        for a, c in rng.integers(3, size=(15, 2)).tolist()
    ]
    effects = {own.axis: own for own in estimate_effects(settings, 5, {})}
    assert (effects["a"].confounded_with, effects["c"].is_visible) == (("b",), False)


def test_the_best_region_of_a_number_is_the_one_stretch_around_the_best():
    valley = grid(lambda size: {1: 2.9, 2: 0, 3: 3, 4: 3.1}[size], size=[1, 2, 3, 4])
    (effect,) = estimate_effects(valley, 1, {})
    assert effect.region == ((3, 4),)
