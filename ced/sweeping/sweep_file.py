"""A sweep file with its overrides: the base, the axes, and how to schedule them."""

import logging
from dataclasses import dataclass
from pathlib import Path

from pydantic import Field, ValidationError

from ced.errors import UserError, suggestion
from ced.files import absolute
from ced.settings.entries import Entries, Entry, read_file, under
from ced.settings.resolve import blaming, require_known
from ced.settings.schema import DESCRIPTIONS, Count, Number, Section, describe, nest

logger = logging.getLogger(__name__)


class Resources(Section):
    cpu: Number = Field(1.0, gt=0, description="the CPU cores per trial, above 0")
    gpu: Number | None = Field(None, ge=0, le=1, description="the share of a GPU per trial, from 0 to 1")


class Scheduling(Section):
    samples: Count | None = Field(None, description="the number of settings to draw from the grid, 1 or more")
    one_at_a_time: bool = Field(
        False, description="true to run the axes' first values, and each single change from them"
    )
    resources: Resources = Resources()


_SCHEDULING_KEYS = dict(describe(Scheduling))


@dataclass(frozen=True)
class SweepFile:
    base: Entries
    # Each axis is an entry that holds a list.
    grid: Entries
    scheduling: Scheduling

    def values(self, key: str) -> list[Entry]:
        content = self.grid[key].content
        assert isinstance(content, list)
        return content


def read_sweep(path: Path, overrides: Entries) -> SweepFile:
    entries = read_file(path)
    entries = {key: entry for key, entry in entries.items() if key != "resources" or entry.content}
    for key, entry in entries.items():
        if not (key in ("base", *_SCHEDULING_KEYS) or key.startswith(("base.", "grid."))):
            hint = suggestion(key, ["base", "grid", *_SCHEDULING_KEYS, *(f"base.{k}" for k in DESCRIPTIONS)])
            if key == "grid":
                hint = " Under 'grid', give each key a list of values."
            raise UserError(
                f"{entry.origin}: a sweep file has no entry '{key}' of this kind.{hint} "
                f"It takes base, grid, {', '.join(_SCHEDULING_KEYS)}."
            )

    grid = under(entries, "grid")
    if not grid:
        raise UserError(f"{path}: there is no grid. Under 'grid', give each key a list of values.")
    for key, axis in list(grid.items()):
        require_known(key, axis)
        if not (isinstance(axis.content, list) and axis.content):
            raise UserError(f"{axis.origin}: an axis is a list of values. Write it as '{key}: [a, b]'.")
        if key in overrides:
            logger.info("%s is fixed at %s by an override, and is not swept.", key, overrides[key])
            del grid[key]

    base = _named_base(entries) | under(entries, "base")
    base |= {key: entry for key, entry in overrides.items() if key not in _SCHEDULING_KEYS}
    return SweepFile(base, grid, _scheduling(entries | overrides))


def _named_base(entries: Entries) -> Entries:
    base = entries.get("base")
    if base is None or not base.content:
        return {}
    if not isinstance(base.content, str):
        raise UserError(f"{base.origin}: 'base' is a list. Give it a config's path, or settings.")
    with blaming(entries, "base"):
        return read_file(absolute(base.content, base.folder))


def _scheduling(entries: Entries) -> Scheduling:
    try:
        return Scheduling.model_validate(
            nest({k: entries[k].value for k in _SCHEDULING_KEYS if k in entries})
        )
    except ValidationError as error:
        key = ".".join(map(str, error.errors()[0]["loc"][:2]))
        raise UserError(
            f"{entries[key].origin}: {key} cannot be '{entries[key]}'. It takes {_SCHEDULING_KEYS[key]}."
        ) from None
