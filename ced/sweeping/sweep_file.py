"""A sweep file with its overrides: the base, the axes, and how to schedule them."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field, ValidationError

from ced.components.fields import Count, Number, Section
from ced.errors import UserError, suggestion
from ced.files import absolute
from ced.settings.entries import Config, Entries, Entry, read_config, read_file, under
from ced.settings.relevance import OPTIONS
from ced.settings.resolve import blaming, require_known
from ced.settings.schema import DESCRIPTIONS, describe, nest

logger = logging.getLogger(__name__)


class Resources(Section):
    cpu: Number | None = Field(
        None, gt=0, description="the CPU cores per trial, above 0; null for one per rank"
    )
    gpu: Annotated[Number, Field(ge=0, le=1)] | Count | None = Field(
        None, description="the GPUs per trial: a share of one, or a whole number"
    )
    ranks: Count | None = Field(None, description="the processes per trial, 1 or more; null for one per GPU")


class Asha(Section):
    first_task: Count = Field(1, description="the first task after which a trial may be stopped, from 1")
    reduction: int = Field(
        2, ge=2, description="a whole number from 2: one trial in this many goes on at each comparison"
    )


class Scheduling(Section):
    samples: Count | None = Field(None, description="the number of settings to draw from the grid, 1 or more")
    one_at_a_time: bool = Field(
        False, description="true to run the axes' first values, and each single change from them"
    )
    scheduler: Literal["none", "asha"] = Field(
        "none", description="none, or asha to stop the trials that lag on dev"
    )
    asha: Asha = Asha()
    resources: Resources = Resources()


_SCHEDULING_KEYS = describe(Scheduling)
# These may be left empty.
_OPTIONAL = ("resources", "scheduler", "asha")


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


def read_sweep(sweep: Config, overrides: Entries) -> SweepFile:
    entries, path = read_config(sweep), "the sweep" if isinstance(sweep, Mapping) else sweep
    entries = {key: entry for key, entry in entries.items() if key not in _OPTIONAL or entry.content}
    for key, entry in entries.items():
        if not (key in ("base", *_SCHEDULING_KEYS) or key.startswith(("base.", "grid."))):
            hint = suggestion(key, ["base", "grid", *_SCHEDULING_KEYS, *(f"base.{k}" for k in DESCRIPTIONS)])
            if key == "grid":
                hint = " Under 'grid', give each key a list of values."
            elif key.startswith("scheduler."):
                hint = " Write 'scheduler: asha', and put its settings under 'asha'."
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

    for key, entry in overrides.items():
        if key not in (*DESCRIPTIONS, *_SCHEDULING_KEYS) and not key.startswith(OPTIONS):
            hint = suggestion(key, [*DESCRIPTIONS, *_SCHEDULING_KEYS])
            if any(f"'{known}'" in hint for known in _SCHEDULING_KEYS):
                raise UserError(f"{entry.origin}: a sweep has no entry '{key}'.{hint}")

    base = _named_base(entries) | under(entries, "base")
    base |= {key: entry for key, entry in overrides.items() if key not in _SCHEDULING_KEYS}
    scheduling = _scheduling(entries | overrides)
    if scheduling.scheduler == "none" and scheduling.asha != Asha() and "scheduler" not in overrides:
        logger.warning("The settings under 'asha' have no effect without 'scheduler: asha'.")
    return SweepFile(base, grid, scheduling)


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
        location = [str(part) for part in error.errors()[0]["loc"]]
        key = location[0] if location[0] in _SCHEDULING_KEYS else ".".join(location[:2])
        raise UserError(
            f"{entries[key].origin}: {key} cannot be '{entries[key]}'. It takes {_SCHEDULING_KEYS[key]}."
        ) from None
