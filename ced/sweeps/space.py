"""The settings that a sweep's axes span, and their trials. A cell gives each axis a value, as typed."""

import math
import random
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import count, product
from typing import Any, Literal

from ced.config.entries import Entries
from ced.config.own_code import OPTIONS
from ced.config.relevance import ignored_keys, is_bookkeeping
from ced.console import show_value
from ced.errors import UserError
from ced.files import Json
from ced.sweeps.axes import Choices, Range
from ced.sweeps.spec import REPEATS, SweepSpec, without_repeats
from ced.training.identity import STACKABLE
from ced.training.plan import Planner, RunPlan

# A coordinate on each axis but those of REPEATS. An axis that the method ignores may have none.
Point = dict[str, float]
# How settings are drawn: as scrambled Sobol points, or each axis by itself, as in older stored sweeps.
Draws = Literal["sobol", "independent"]

# Only these can change which sentences and candidates a run has.
_CORPUS_KEYS = ("method", "data.path", "data.candidates", "data.unlisted", "data.format", "tasks.groups")


@dataclass(frozen=True, eq=False, repr=False)
class Trial:
    plan: RunPlan
    # The value of each axis that this trial's method does not ignore.
    values: dict[str, Any]
    # Whether it is one of the sweep's fixed settings, which are neither searched nor stopped early.
    is_included: bool = False

    @property
    def identity(self) -> str:
        return self.plan.identity

    @property
    def task_count(self) -> int:
        return len(self.plan.task_types)

    @property
    def name(self) -> str:
        return name_of(self.values) or self.plan.settings.method

    @property
    def setting(self) -> str:
        """The name that its other orders and seeds share."""
        return name_of(without_repeats(self.values)) or self.plan.settings.method

    @property
    def kind(self) -> str:
        """Equal for trials whose steps cost the same."""
        return name_of(
            {key: value for key, value in without_repeats(self.values).items() if key not in STACKABLE}
        )

    def plan_with(self, changes: Json) -> RunPlan:
        """Its plan with other values for keys that change no result, such as `train.device`."""
        return replace(self.plan, settings=self.plan.settings.replace(changes))

    def __deepcopy__(self, _: object) -> "Trial":
        """Skip the copies that Tune makes of a trial's config, as a trial never changes."""
        return self


def name_of(values: dict[str, Any]) -> str:
    return " ".join(f"{key}={show_value(value)}" for key, value in values.items())


class _OutsideSpace(Exception):
    pass


class SearchSpace:
    """All the settings that a sweep's axes span."""

    def __init__(self, spec: SweepSpec, planner: Planner):
        self._spec, self._planner = spec, planner
        self.axes = {key: axis for key, axis in spec.grid.items() if key not in REPEATS}
        self.repeats = _every_cell(spec, (key for key in spec.grid if key in REPEATS))
        methods = [*_every_cell(spec, ["method"]), *spec.include, *spec.chosen]
        self._options = {key for cell in methods for key in self._options_of(spec.base | cell)}
        self._stored_values = cache(self._as_stored)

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

    def draws(self, seed: int, kind: Draws) -> Iterator[Point]:
        """Points from one seeded stream, so that a larger sample begins with a smaller one."""
        stream = self._sobol(seed) if kind == "sobol" else self._independent(seed)
        size, drawn = self.size, set[tuple[float, ...]]()
        while len(drawn) < size:
            if (coordinates := next(stream)) not in drawn or size == math.inf:
                drawn.add(coordinates)
                yield dict(zip(self.axes, coordinates, strict=True))

    def _sobol(self, seed: int) -> Iterator[tuple[float, ...]]:
        from scipy.stats import qmc  # It takes a second to load, and a whole grid draws nothing.

        sequence = qmc.Sobol(len(self.axes), rng=seed)
        while True:
            (shares,) = sequence.random().tolist()
            yield tuple(axis.quantile(share) for axis, share in zip(self.axes.values(), shares, strict=True))

    def _independent(self, seed: int) -> Iterator[tuple[float, ...]]:
        rng = random.Random(seed)
        return (tuple(axis.draw(rng) for axis in self.axes.values()) for _ in count())

    def cell(self, point: Point) -> Entries:
        return {key: self.axes[key].entry(coordinate) for key, coordinate in point.items()}

    def trials(self, cell: Entries, is_included: bool = False) -> list[Trial]:
        """The cell's trials, one for every order and seed."""
        trials, spec = [], self._spec
        keys = [key for key in spec.axes if key in spec.grid or key in cell or key == "method"]
        for plan in (self.plan(repeat | cell) for repeat in self.repeats):
            flat, ignored = plan.settings.flat(), ignored_keys(plan.settings, keys)
            trials.append(Trial(plan, {key: flat[key] for key in keys if key not in ignored}, is_included))
        return trials

    def plan(self, cell: Entries) -> RunPlan:
        """Plan a run without the options that only the sweep's other methods declare."""
        entries = self._spec.base | cell
        others = self._options - self._options_of(entries)
        return self._planner.plan({key: entry for key, entry in entries.items() if key not in others})

    def corpus_cells(self) -> list[Entries]:
        """Cells that between them read every corpus that any point does."""
        return [self.cell(self.first) | cell for cell in _every_cell(self._spec, _CORPUS_KEYS)]

    def probes(self) -> list[RunPlan]:
        """Plan each listed value and each end of a range, so that a mistake shows even if not drawn."""
        axes, chosen = self._spec.grid, next(iter(self._spec.chosen), {})
        first = chosen | self.cell(self.first) | self.repeats[0]
        cells = ({key: axis.entry(own)} for key, axis in axes.items() for own in axis.landmarks())
        plans = [self.plan(first | cell) for cell in cells]
        for key, axis in self.axes.items():
            # A key for whole numbers takes a range's ends, and would then refuse nearly every draw.
            has_fractions = isinstance(axis, Range) and axis.kind != "int"
            if has_fractions and any(type(plan.settings.flat().get(key)) is int for plan in plans):
                raise UserError(f"{axis.origin}: {key} is a whole number. Write {{int: [low, high]}}.")
        return plans

    def refuse_idle_axes(self, plans: list[RunPlan]) -> None:
        for key, axis in self._spec.grid.items():
            if is_bookkeeping(key):
                raise UserError(
                    f"{axis.origin}: {key} cannot change a result. Move it from the grid to the base."
                )
            if all(key in ignored_keys(plan.settings, [key]) for plan in plans):
                reason = ignored_keys(plans[0].settings, [key])[key]
                methods = " and ".join(dict.fromkeys(plan.settings.method for plan in plans))
                raise UserError(
                    f"{axis.origin}: {key} is ignored by {methods}, as {reason}, so its values "
                    "would all give the same run. Remove the axis, or choose a method that uses it."
                )

    def locate(self, stored: Iterable[Json]) -> Iterator[tuple[Point, list[Trial]]]:
        """The point of each stored setting that lies in this space, and the trials that it has here."""
        axes = self.axes
        distinct = {
            repr(own := {key: values[key] for key in axes if key in values}): own for values in stored
        }
        for values in distinct.values():
            with suppress(_OutsideSpace, UserError):
                point = self._point(values, {})
                # A key that was no axis when the trial ran had the base's value.
                settings = self.plan(self.cell(point)).settings
                flat, ignored = settings.flat(), ignored_keys(settings, axes)
                point = self._point({k: flat[k] for k in axes if k not in point and k not in ignored}, point)
                yield point, self.trials(self.cell(point))

    def _point(self, values: Json, known: Point) -> Point:
        point = dict(known)
        for key in sorted(values, key=lambda key: key != "method"):  # The method decides what options mean.
            if isinstance(axis := self.axes[key], Range):
                coordinate = axis.locate(values[key])
            else:
                listed = self._stored_values(key, point.get("method"))
                coordinate = listed.index(values[key]) if values[key] in listed else None
            if coordinate is None:
                raise _OutsideSpace
            point[key] = coordinate
        return point

    def _as_stored(self, key: str, method: float | None) -> list[Any]:
        """A listed axis's values as a run stores them, such as 0.8 for 4/5."""
        first = self.first | ({} if method is None else {"method": method})
        cells = (self.cell(first | {key: own}) for own in self.axes[key].landmarks())
        return [self.plan(cell).settings.flat().get(key) for cell in cells]

    def _options_of(self, entries: Entries) -> set[str]:
        if "method" in entries and entries["method"].method:
            raise UserError(
                "a sweep's workers cannot be sent a class. Save the method in a .py file, and name that."
            )
        method = self._planner.method(entries)
        return {OPTIONS + name for name in method.options} if method else set()


def _every_cell(spec: SweepSpec, keys: Iterable[str]) -> list[Entries]:
    """Every combination of the values of those keys that are listed axes."""
    axes = {key: axis for key in keys if isinstance(axis := spec.grid.get(key), Choices)}
    return [dict(zip(axes, cell, strict=True)) for cell in product(*(own.values for own in axes.values()))]
