"""How often the `effects` table is right, on simulated sweeps whose effects are known.

python -m benchmarks.effects [SWEEPS]
"""

import sys
from collections import Counter
from collections.abc import Callable
from itertools import product

import numpy as np

from ced.console import print_table
from ced.sweeps.effects import Effect, TriedSetting, estimate_effects

TASKS = ORDERS = 5
# Each axis runs from 0 to 1. It has its final effect, and the share of that which shows after each task.
AXES: dict[str, tuple[Callable[[np.ndarray], np.ndarray], list[float]]] = {
    "steady": (lambda x: 3 * x, [1, 1, 1, 1, 1]),
    "growing": (lambda x: -4 * x, [0, 0.25, 0.5, 0.75, 1]),
    "peak": (lambda x: -3 * (2 * x - 1) ** 2, [0, 0.6, 0.85, 0.95, 1]),
    "cliff": (lambda x: -4 * x**4, [0, 0.7, 0.8, 0.9, 1]),
    "idle": (lambda x: 0 * x, [0, 0, 0, 0, 0]),
    "early": (lambda x: 2 * x, [1, 0.5, 0.2, 0, 0]),
}
# After this many tasks, counted over the orders, a race keeps this share of all the settings.
_RUNGS = {3: 1 / 2, 5: 1 / 4, 10: 1 / 8, 15: 1 / 16, 20: 1 / 32}


def simulate(seed: int, count: int, is_raced: bool, confounded: bool = False) -> list[TriedSetting]:
    """Scores with an interaction, and with the noise of a real sweep: 0.7 for a run's final F1."""
    rng = np.random.default_rng(seed)
    x = dict(zip(AXES, rng.random((len(AXES), count)), strict=True))
    if confounded:
        x["idle"] = x["steady"] + rng.normal(0, 0.03, count)
    truth = sum(np.outer(effect(x[key]), shares) for key, (effect, shares) in AXES.items())
    truth += np.outer(6 * (x["steady"] - 0.5) * (x["growing"] - 0.5), np.linspace(0, 1, TASKS))
    shape = count, ORDERS, TASKS
    noise = rng.normal(0, 0.2, shape).cumsum(axis=2) + rng.normal(0, 0.55, shape)
    scores = (60 + rng.normal(0, 2, shape[1:]) + truth[:, None] + noise).reshape(count, -1)

    learnt, alive = np.full(count, ORDERS * TASKS), np.arange(count)
    for tasks, share in _RUNGS.items() if is_raced else ():
        judged = scores[alive][:, [*range(TASKS - 1, tasks - 1, TASKS), tasks - 1]].mean(axis=1)
        alive, dropped = np.split(alive[np.argsort(-judged)], [max(3, round(share * count))])
        learnt[dropped] = tasks
    return [
        TriedSetting(
            {key: float(x[key][n]) for key in AXES},
            {order: scores[n, : learnt[n]][order * TASKS :][:TASKS].tolist() for order in range(ORDERS)},
        )
        for n in range(count)
    ]


def estimated(settings: list[TriedSetting]) -> dict[str, Effect]:
    return {
        effect.axis: effect for effect in estimate_effects(settings, TASKS, dict.fromkeys(AXES, "uniform"))
    }


def tally(sweeps: int, count: int, is_raced: bool, confounded: bool = False) -> dict[str, Counter[str]]:
    """For each axis, in how many sweeps each thing was said of it, and its intervals' summed width."""
    found = {key: Counter[str]() for key in AXES}
    for seed in range(sweeps):
        settings = simulate(seed, count, is_raced, confounded)
        for key, effect in estimated(settings).items():
            tried = np.array([setting.values[key] for setting in settings])
            true, (low, high) = np.ptp(AXES[key][0](tried)) * AXES[key][1][-1], effect.interval or (0, 100)
            found[key].update(covered=int(low <= true <= high), visible=effect.is_visible)
            found[key].update(hundredths=round(100 * (high - low)))
            found[key].update(edge=bool(effect.edge), confounded=bool(effect.confounded_with))
    return found


def main(sweeps: int) -> None:
    rows, shares = [], ("covered", "visible", "edge", "confounded")
    for count, is_raced, confounded in [*product((20, 64), (False, True), [False]), (64, True, True)]:
        name = f"{count} {'raced' if is_raced else 'in full'}" + ", idle follows steady" * confounded
        for key, counts in tally(sweeps, count, is_raced, confounded).items():
            cells = [f"{counts[share] / sweeps:.0%}" for share in shares]
            rows.append([name, key, *cells, f"{counts['hundredths'] / 100 / sweeps:.1f}"])
    print_table(["settings", "axis", *shares, "width"], rows, left=(0, 1))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200)
