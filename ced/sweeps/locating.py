"""Finding where the trials that a folder holds lie on a search's axes."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from typing import Any

from ced.config.relevance import ignored_keys
from ced.errors import UserError
from ced.files import Json
from ced.sweeps.axes import Range
from ced.sweeps.space import Point, SearchSpace, Trial


class _Outside(Exception):
    pass


class Locator:
    def __init__(self, grid: SearchSpace):
        self._grid, self._stored_values = grid, cache(self._as_stored)

    def settings(self, stored: Iterable[Json]) -> Iterator[tuple[Point, list[Trial]]]:
        """Each stored setting that lies on the axes, with the trials that it would have in this sweep."""
        axes = self._grid.axes
        distinct = {
            repr(own := {key: values[key] for key in axes if key in values}): own for values in stored
        }
        for values in distinct.values():
            with suppress(_Outside, UserError):
                point = self._point(values, {})
                # What was no axis then had the base's value.
                settings = self._grid.plan(self._grid.cell(point)).settings
                flat, ignored = settings.flat(), ignored_keys(settings, axes)
                point = self._point({k: flat[k] for k in axes if k not in point and k not in ignored}, point)
                yield point, self._grid.trials(self._grid.cell(point))

    def _point(self, values: Json, known: Point) -> Point:
        point = dict(known)
        for key in sorted(values, key=lambda key: key != "method"):  # The method decides what options mean.
            if isinstance(axis := self._grid.axes[key], Range):
                coordinate = axis.locate(values[key])
            else:
                listed = self._stored_values(key, point.get("method"))
                coordinate = listed.index(values[key]) if values[key] in listed else None
            if coordinate is None:
                raise _Outside
            point[key] = coordinate
        return point

    def _as_stored(self, key: str, method: float | None) -> list[Any]:
        """A listed axis's values as a run stores them, such as 0.8 for 4/5."""
        first = self._grid.first | ({} if method is None else {"method": method})
        cells = (self._grid.cell(first | {key: own}) for own in self._grid.axes[key].landmarks())
        return [self._grid.plan(cell).settings.flat().get(key) for cell in cells]
