"""From a cell, which gives each axis a value, to its trials, each of them checked before any starts."""

import math
import random
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

from ced.config.entries import Entries
from ced.config.keys import OPTIONS
from ced.config.relevance import ignored_keys, is_bookkeeping
from ced.console import show_value
from ced.errors import UserError
from ced.sweeps.axes import Choices, Range
from ced.sweeps.spec import REPEATS, SweepSpec
from ced.training.plan import Planner, RunPlan

# A coordinate on each axis but those of REPEATS. An axis that the method ignores may have none.
Point = dict[str, float]

# Only these can change which sentences and candidates a run has.
_CORPUS_KEYS = ("method", "data.path", "data.candidates", "data.unlisted", "data.format", "tasks.groups")


@dataclass(frozen=True, repr=False)
class Trial:
    plan: RunPlan
    # The value of each axis that this trial's method does not ignore.
    values: dict[str, Any]
    # Whether it is one of the sweep's fixed settings, which are neither searched nor stopped early.
    is_included: bool = False

    @property
    def name(self) -> str:
        return name_of(self.values) or self.plan.settings.method

    @property
    def setting(self) -> str:
        """The name that its other orders and seeds share."""
        return (
            name_of({k: v for k, v in self.values.items() if k not in REPEATS}) or self.plan.settings.method
        )

    def __deepcopy__(self, _: object) -> "Trial":
        """Tune copies a trial's config several times, and this never changes."""
        return self


def name_of(values: dict[str, Any]) -> str:
    return " ".join(f"{key}={show_value(value)}" for key, value in values.items())


class SearchSpace:
    """All the settings that a sweep's axes span."""

    def __init__(self, sweep: SweepSpec, planner: Planner):
        self._sweep, self._planner = sweep, planner
        self.axes = {key: axis for key, axis in sweep.grid.items() if key not in REPEATS}
        self.repeats = _every_cell(sweep, (key for key in sweep.grid if key in REPEATS))
        methods = [*_every_cell(sweep, ["method"]), *sweep.include]
        self._options = {key for cell in methods for key in self._options_of(sweep.base | cell)}

    @property
    def size(self) -> float:
        return math.prod(axis.size for axis in self.axes.values())

    @property
    def first(self) -> Point:
        return {key: axis.landmarks()[0] for key, axis in self.axes.items()}

    def every_point(self) -> Iterator[Point]:
        for coordinates in product(*(axis.landmarks() for axis in self.axes.values())):
            yield dict(zip(self.axes, coordinates, strict=True))

    def single_changes(self) -> list[Point]:
        """The first point, and each that differs from it on one axis."""
        changes = ({key: own} for key, axis in self.axes.items() for own in axis.landmarks()[1:])
        return [self.first, *(self.first | change for change in changes)]

    def draws(self, seed: int) -> Iterator[Point]:
        """One at a time from a fixed stream, so that a larger sample begins with a smaller one."""
        rng, size, drawn = random.Random(seed), self.size, set[tuple[float, ...]]()
        while len(drawn) < size:
            coordinates = tuple(axis.draw(rng) for axis in self.axes.values())
            if size == math.inf or coordinates not in drawn:
                drawn.add(coordinates)
                yield dict(zip(self.axes, coordinates, strict=True))

    def cell(self, point: Point) -> Entries:
        return {key: self.axes[key].entry(coordinate) for key, coordinate in point.items()}

    def trials(self, cell: Entries, is_included: bool = False) -> list[Trial]:
        """A setting is run in every order and seed, so that settings stay comparable."""
        trials, sweep = [], self._sweep
        keys = [key for key in sweep.axes if key in sweep.grid or key in cell or key == "method"]
        for plan in (self.plan(repeat | cell) for repeat in self.repeats):
            flat, ignored = plan.settings.flat(), ignored_keys(plan.settings, keys)
            trials.append(Trial(plan, {key: flat[key] for key in keys if key not in ignored}, is_included))
        return trials

    def plan(self, cell: Entries) -> RunPlan:
        """A method takes the options that it declares. One that no method declares is left to be refused."""
        entries = self._sweep.base | cell
        others = self._options - self._options_of(entries)
        return self._planner.plan({key: entry for key, entry in entries.items() if key not in others})

    def corpus_cells(self) -> list[Entries]:
        """Between them, these read every corpus that any point does."""
        return [self.cell(self.first) | cell for cell in _every_cell(self._sweep, _CORPUS_KEYS)]

    def probes(self) -> list[RunPlan]:
        """A sample may miss a value, and a mistake in it should not wait for a larger sample."""
        first, axes = self.cell(self.first) | self.repeats[0], self._sweep.grid
        cells = ({key: axis.entry(own)} for key, axis in axes.items() for own in axis.landmarks())
        plans = [self.plan(first | cell) for cell in cells]
        for key, axis in self.axes.items():
            # A key for whole numbers takes a range's ends, and would then refuse nearly every draw.
            has_fractions = isinstance(axis, Range) and axis.kind != "int"
            if has_fractions and any(type(plan.settings.flat().get(key)) is int for plan in plans):
                raise UserError(f"{axis.origin}: {key} is a whole number. Write {{int: [low, high]}}.")
        return plans

    def refuse_idle_axes(self, plans: list[RunPlan]) -> None:
        ignored = [ignored_keys(plan.settings, self._sweep.grid) for plan in plans]
        for key, axis in self._sweep.grid.items():
            if is_bookkeeping(key):
                raise UserError(
                    f"{axis.origin}: {key} cannot change a result. Move it from the grid to the base."
                )
            if all(key in keys for keys in ignored):
                methods = " and ".join(dict.fromkeys(plan.settings.method for plan in plans))
                raise UserError(
                    f"{axis.origin}: {key} is ignored by {methods}, as {ignored[0][key]}, so its values "
                    "would all give the same run. Remove the axis, or choose a method that uses it."
                )

    def _options_of(self, entries: Entries) -> set[str]:
        if "method" in entries and entries["method"].method:
            raise UserError(
                "a sweep's workers cannot be sent a class. Save the method in a .py file, and name that."
            )
        method = self._planner.method(entries)
        return {OPTIONS + name for name in method.options} if method else set()


def _every_cell(sweep: SweepSpec, keys: Iterable[str]) -> list[Entries]:
    """Over those of the keys that are listed axes."""
    axes = {key: axis for key in keys if isinstance(axis := sweep.grid.get(key), Choices)}
    return [dict(zip(axes, cell, strict=True)) for cell in product(*(own.values for own in axes.values()))]
