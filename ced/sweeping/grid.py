"""From axes to trials, each of them checked before any starts."""

import math
import random
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

from ced.console import show_value
from ced.errors import UserError
from ced.settings.entries import Entries
from ced.settings.relevance import OPTIONS, ignored_keys, is_bookkeeping
from ced.sweeping.sweep_file import Scheduling, SweepFile
from ced.training.plan import Planner, RunPlan

# Axes that repeat a setting, where the others choose one. Scores are averaged over these.
REPEATS = ("tasks.order", "seed")
MAX_TRIALS = 10_000


@dataclass(frozen=True)
class Trial:
    plan: RunPlan
    # The value of each axis that this trial's method does not ignore.
    values: dict[str, Any]

    @property
    def name(self) -> str:
        return self._named_by(self.values)

    @property
    def setting(self) -> str:
        """The name that its other orders and seeds share."""
        return self._named_by(key for key in self.values if key not in REPEATS)

    def _named_by(self, keys: Iterable[str]) -> str:
        pairs = [f"{key}={show_value(self.values[key])}" for key in keys]
        return " ".join(pairs) or self.plan.settings.method


def plan_trials(sweep: SweepFile, planner: Planner) -> list[Trial]:
    """Cells that come to the same run make one trial."""
    cells, options = list(_cells(sweep)), _options_of_all(sweep, planner)

    def planned(cell: Entries) -> RunPlan:
        """A method takes the options that it declares. One that no method declares is left to be refused."""
        entries = sweep.base | cell
        others = options - _options(entries, planner)
        return planner.plan({key: entry for key, entry in entries.items() if key not in others})

    plans = [planned(cell) for cell in cells]
    # A sample may miss a value, and a mistake in it should not wait for a larger sample.
    probes = [cells[0] | {key: value} for key in sweep.grid for value in sweep.values(key)]
    _refuse_idle_axes(sweep, plans + [planned(probe) for probe in probes])

    trials: dict[str, Trial] = {}
    for plan in plans:
        flat, ignored = plan.settings.flat(), ignored_keys(plan.settings, sweep.grid)
        trials.setdefault(plan.identity, Trial(plan, {k: flat[k] for k in sweep.grid if k not in ignored}))
    return list(trials.values())


def _options_of_all(sweep: SweepFile, planner: Planner) -> set[str]:
    cells = [{"method": value} for value in sweep.values("method")] if "method" in sweep.grid else [{}]
    return {key for cell in cells for key in _options(sweep.base | cell, planner)}


def _options(entries: Entries, planner: Planner) -> set[str]:
    if "method" in entries and entries["method"].method:
        raise UserError(
            "a sweep's workers cannot be sent a class. Save the method in a .py file, and name that."
        )
    method = planner.method(entries)
    return {OPTIONS + name for name in method.options} if method else set()


def _cells(sweep: SweepFile) -> Iterator[Entries]:
    """`samples` draws settings, and each is run in every order and seed, so that they stay comparable."""
    choosing = [key for key in sweep.grid if key not in REPEATS]
    repeating = [key for key in sweep.grid if key in REPEATS]
    axes = [sweep.values(key) for key in choosing]
    count, chosen = _settings([len(axis) for axis in axes], sweep.scheduling)
    if (cells := count * math.prod(len(sweep.values(key)) for key in repeating)) > MAX_TRIALS:
        raise UserError(
            f"the grid has {cells:,} cells, and the limit is {MAX_TRIALS:,}. "
            "Shorten its axes, or draw fewer settings with 'samples'."
        )
    for indices in chosen:
        setting = {key: axis[index] for key, axis, index in zip(choosing, axes, indices, strict=True)}
        for repeat in product(*map(sweep.values, repeating)):
            yield setting | dict(zip(repeating, repeat, strict=True))


def _settings(lengths: list[int], scheduling: Scheduling) -> tuple[int, Iterable[tuple[int, ...]]]:
    """How many settings are run, and then lazily, for each, its index on every axis."""
    if scheduling.one_at_a_time:
        first = (0,) * len(lengths)
        changes = [(*first[:n], i, *first[n + 1 :]) for n, size in enumerate(lengths) for i in range(1, size)]
        chosen = [first, *changes][: scheduling.samples]
        return len(chosen), chosen
    if scheduling.samples and scheduling.samples < math.prod(lengths):
        return scheduling.samples, _sample(lengths, scheduling.samples)
    return math.prod(lengths), product(*map(range, lengths))


def _sample(lengths: list[int], count: int) -> Iterator[tuple[int, ...]]:
    """One draw at a time from a fixed stream, so that a larger sample begins with a smaller one."""
    rng = random.Random(0)
    drawn: dict[tuple[int, ...], None] = {}
    while len(drawn) < count:
        drawn[tuple(map(rng.randrange, lengths))] = None
    yield from drawn


def _refuse_idle_axes(sweep: SweepFile, plans: list[RunPlan]) -> None:
    ignored = [ignored_keys(plan.settings, sweep.grid) for plan in plans]
    for key, axis in sweep.grid.items():
        if is_bookkeeping(key):
            raise UserError(
                f"{axis.origin}: {key} cannot change a result. Move it from the grid to the base."
            )
        if all(key in keys for keys in ignored):
            methods = " and ".join(dict.fromkeys(plan.settings.method for plan in plans))
            raise UserError(
                f"{axis.origin}: {key} is ignored by {methods}, as {ignored[0][key]}, so its values would "
                "all give the same run. Remove the axis, or choose a method that uses it."
            )
