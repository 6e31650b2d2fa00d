"""A sweep file with its overrides: the base, the axes, and how to schedule them."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import ValidationError

from ced.config.entries import Entries, Entry, blaming, under
from ced.config.keys import Config, nest
from ced.config.own_code import OPTIONS
from ced.config.relevance import is_bookkeeping
from ced.config.resolve import require_known
from ced.config.reuse import read_config_or_run
from ced.config.schema import DESCRIPTIONS
from ced.config.section import Check, Count, Number, Section, describe, setting
from ced.errors import UserError, suggestion
from ced.files import Json
from ced.sweeps.axes import RANGE_KINDS, Axis, Choices, Range

logger = logging.getLogger(__name__)

# Results are averaged over these axes. Every other axis is a hyperparameter to compare.
REPEATS = ("tasks.order", "seed")
_MAX_REPEATS = 1000


class Resources(Section):
    cpu: Number | None = setting(
        None, gt=0, description="the CPU cores per trial, above 0; null for one per rank"
    )
    gpu: Annotated[Number, Check(ge=0, le=1)] | Count | None = setting(
        None, description="the GPUs per trial: a share of one, or a whole number"
    )
    ranks: Count | None = setting(
        None, description="the processes per trial, 1 or more; null for one per GPU"
    )
    stack: Count | None = setting(
        None, description="the trials that a worker trains together, 1 or more; null to find it by a timing"
    )


class Asha(Section):
    first_task: Count = setting(3, description="the first task after which a setting may be dropped, from 1")
    reduction: int = setting(
        2, ge=2, description="a whole number from 2: one setting in this many goes on at each comparison"
    )
    finalists: Count = setting(3, description="the number of settings that run to the end, 1 or more")


class Scheduling(Section):
    search: Literal["grid", "random", "tpe"] = setting("grid", description="grid, random or tpe")
    samples: Count | None = setting(None, description="the number of settings to try, 1 or more")
    search_seed: int = setting(0, ge=0, description="a whole number from 0, which decides the settings drawn")
    max_concurrent: Count | None = setting(None, description="the most trials at once, 1 or more")
    one_at_a_time: bool = setting(
        False, description="true to run the axes' first values, and each single change from them"
    )
    scheduler: Literal["none", "asha"] = setting(
        "none", description="none, or asha to race the settings and drop those that lag on dev"
    )
    asha: Asha = Asha()
    resources: Resources = Resources()


_SCHEDULING_KEYS = describe(Scheduling)
# These may be left empty.
_OPTIONAL = ("resources", "scheduler", "asha", "include", "names")
_SECTIONS = ("base", "grid", "include", "names")
# A list is one value of these keys. As an override of any other, it makes an axis.
_TAKE_LISTS = ("tasks.groups", "tasks.order", "encoder.layers")


@dataclass(frozen=True)
class SweepSpec:
    base: Entries
    grid: dict[str, Axis]
    # Fixed settings, each a change to the base.
    include: list[Entries]
    # A report's label for the rows with the given values, as typed.
    names: dict[str, Json]
    scheduling: Scheduling
    # The settings that `--top` reruns, each a change to the base. Each runs at every point of the grid.
    chosen: list[Entries] = field(default_factory=list)

    @property
    def axes(self) -> list[str]:
        """The keys in which trials may differ."""
        fixed = [key for cell in (*self.include, *self.chosen) for key in cell if key not in self.grid]
        return list(dict.fromkeys([*fixed, *self.grid]))


def without_repeats(values: Json) -> Json:
    """The values that a trial shares with its setting's other orders and seeds."""
    return {key: value for key, value in values.items() if key not in REPEATS}


def read_sweep(sweep: Config, overrides: Entries) -> SweepSpec:
    """`sweep` may also be a plain config or a run.json, if the overrides give the axes."""
    entries, path = read_config_or_run(sweep), "the sweep" if isinstance(sweep, Mapping) else str(sweep)
    is_plain = not any(key.partition(".")[0] in _SECTIONS or key in _SCHEDULING_KEYS for key in entries)
    if is_plain and _split(overrides)[0]:
        entries = {f"base.{key}": entry for key, entry in entries.items()}
    return build_sweep(entries, overrides, path)


def build_sweep(entries: Entries, overrides: Entries, path: str, chosen: Sequence[Entries] = ()) -> SweepSpec:
    entries = {key: entry for key, entry in entries.items() if key not in _OPTIONAL or entry.content}
    for key, entry in entries.items():
        _require_entry(key, entry)
    new_axes, overrides = _split(overrides)
    for key, entry in overrides.items():
        if key not in (*DESCRIPTIONS, *_SCHEDULING_KEYS) and not key.startswith(OPTIONS):
            hint = suggestion(key, [*DESCRIPTIONS, *_SCHEDULING_KEYS])
            if any(f"'{known}'" in hint for known in _SCHEDULING_KEYS):
                raise UserError(f"{entry.origin}: a sweep has no entry '{key}'.{hint}")

    grid, include = _axes(under(entries, "grid")) | new_axes, _included(under(entries, "include"))
    if not (grid or include):
        raise UserError(f"{path}: there is no grid. Under 'grid', give each key a list of values.")
    scheduling = _scheduling(entries | overrides, [own for own in grid.values() if isinstance(own, Range)])
    if chosen and (scheduling.samples or scheduling.one_at_a_time):
        raise UserError("--top reruns whole settings. Remove 'samples' and 'one_at_a_time'.")
    if grid and grid.keys() <= overrides.keys() and not chosen:
        include.append({})  # The base is then the one setting.
    for key in [key for key in grid if key in overrides]:
        logger.info("%s is fixed at %s by an override, and is not swept.", key, overrides[key])
        del grid[key]
    if scheduling.scheduler == "none" and scheduling.asha != Asha() and "scheduler" not in overrides:
        logger.warning("The settings under 'asha' have no effect without 'scheduler: asha'.")

    base = _named_base(entries) | under(entries, "base")
    base |= {key: entry for key, entry in overrides.items() if key not in _SCHEDULING_KEYS}
    cells = [{key: own[key] for key in own if key not in overrides and key not in grid} for own in chosen]
    return SweepSpec(base, grid, include, _names(under(entries, "names")), scheduling, cells)


def _split(overrides: Entries) -> tuple[dict[str, Axis], Entries]:
    """The axes that the overrides make, by a list or under `grid.`, and the other overrides."""
    listed, others = under(overrides, "grid"), Entries()
    for key, entry in overrides.items():
        if key.startswith("grid."):
            continue
        is_axis = isinstance(entry.content, list) and key not in (*_TAKE_LISTS, *_SCHEDULING_KEYS)
        (listed if is_axis else others)[key] = entry
    return _axes(listed), others


def _require_entry(key: str, entry: Entry) -> None:
    section, dot, _ = key.partition(".")
    if key in ("base", *_SCHEDULING_KEYS) or (dot and section in _SECTIONS):
        return
    hints = {
        "grid": " Under 'grid', give each key a list of values.",
        "include": " Under 'include', list settings, as in '- {method: finetune}'.",
        "names": " Under 'names', give each label its settings, as in 'Ours: {method: retain}'.",
    }
    hint = hints.get(key) or suggestion(
        key, [*_SECTIONS, *_SCHEDULING_KEYS, *(f"base.{known}" for known in DESCRIPTIONS)]
    )
    if section == "scheduler":
        hint = " Write 'scheduler: asha', and put its settings under 'asha'."
    raise UserError(
        f"{entry.origin}: a sweep file has no entry '{key}' of this kind.{hint} "
        f"It takes {', '.join([*_SECTIONS, *_SCHEDULING_KEYS])}."
    )


def _axes(entries: Entries) -> dict[str, Axis]:
    axes: dict[str, Axis] = {}
    for key, entry in entries.items():
        name, _, kind = key.rpartition(".")
        if name in DESCRIPTIONS or (name.startswith(OPTIONS) and kind in RANGE_KINDS):
            if kind not in RANGE_KINDS:
                raise UserError(f"{entry.origin}: '{kind}' is no range. Write {' or '.join(RANGE_KINDS)}.")
            key, axis = name, _range(name, kind, entry)
        else:
            require_known(name if kind in RANGE_KINDS else key, entry)
            if not (isinstance(entry.content, list) and entry.content):
                raise UserError(f"{entry.origin}: an axis is a list of values. Write it as '{key}: [a, b]'.")
            axis = Choices(entry.content, entry.origin)
        if axes.setdefault(key, axis) is not axis:
            raise UserError(f"{entry.origin}: {key} is already an axis at {axes[key].origin}. Keep one.")
    return axes


def _range(key: str, kind: str, entry: Entry) -> Axis:
    axis = Range.read(key, kind, entry)
    if key not in REPEATS:
        return axis
    if axis.size > _MAX_REPEATS:
        raise UserError(f"{entry.origin}: every setting runs with each {key}, so list a few, as in [0, 1].")
    return Choices([axis.entry(n) for n in range(int(axis.low), int(axis.high) + 1)], entry.origin)


def _included(entries: Entries) -> list[Entries]:
    cells: dict[str, Entries] = defaultdict(dict)
    for key, entry in entries.items():
        number, _, name = key.partition(".")
        if not number.isdecimal():
            _require_entry("include", entry)
        require_known(name, entry)
        if is_bookkeeping(name):
            raise UserError(f"{entry.origin}: {name} cannot change a result. Move it to the base.")
        cells[number][name] = entry
    return list(cells.values())


def _names(entries: Entries) -> dict[str, Json]:
    """Each label's values. A label may hold dots, so it ends where a setting's key begins."""
    names: dict[str, Json] = defaultdict(dict)
    for key, entry in entries.items():
        splits = [(key[:n], key[n + 1 :]) for n, letter in enumerate(key) if letter == "."]
        if not splits:
            _require_entry("names", entry)
        known = (pair for pair in splits if pair[1] in DESCRIPTIONS or pair[1].startswith(OPTIONS))
        label, name = next(known, splits[0])
        require_known(name, entry)
        names[label][name] = entry.value
    return dict(names)


def _named_base(entries: Entries) -> Entries:
    base = entries.get("base")
    if base is None or not base.content:
        return {}
    if not isinstance(base.content, str):
        raise UserError(f"{base.origin}: 'base' is a list. Give it a config's path, or settings.")
    with blaming(entries, "base"):
        return read_config_or_run(base.path)


def _scheduling(entries: Entries, ranges: list[Range]) -> Scheduling:
    given = {key: entries[key].value for key in _SCHEDULING_KEYS if key in entries}
    try:
        scheduling = Scheduling.validate(nest({"search": "random" if ranges else "grid"} | given))
    except ValidationError as error:
        location = [str(part) for part in error.errors()[0]["loc"]]
        key = location[0] if location[0] in _SCHEDULING_KEYS else ".".join(location[:2])
        raise UserError(
            f"{entries[key].origin}: {key} cannot be '{entries[key]}'. It takes {_SCHEDULING_KEYS[key]}."
        ) from None
    if ranges and (scheduling.search == "grid" or scheduling.one_at_a_time):
        raise UserError(
            f"{ranges[0].origin}: a range has no end of values. List them, or set 'search: random' or "
            "'search: tpe' without 'one_at_a_time'."
        )
    if scheduling.search != "grid":
        origin = entries["search"].origin if "search" in entries else ranges[0].origin
        if scheduling.one_at_a_time:
            raise UserError(f"{origin}: a search cannot go one change at a time. Remove 'one_at_a_time'.")
        if not scheduling.samples:
            raise UserError(f"{origin}: a search needs the number of settings to try. Give 'samples'.")
    return scheduling
