"""The splits that records name themselves, in a column or key such as `split`."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from ced.data.readers.brat import BRAT_SUFFIXES
from ced.data.readers.containers import Node
from ced.data.readers.flaws import Findings, location
from ced.data.readers.records import is_json, open_records
from ced.data.readers.split_files import Split, Splits
from ced.data.readers.split_names import is_generic, role_of_value
from ced.data.readers.values import NESTING_KEYS, SPLIT_KEYS, split_cells
from ced.errors import UserError

_JSON_KEY = re.compile(rf'"(?:{"|".join(SPLIT_KEYS)})"\s*:'.encode(), re.IGNORECASE)


class _Column(NamedTuple):
    name: str
    # The line of each role's first record.
    lines: dict[str, int]


def divided(splits: Splits, findings: Findings) -> Splits:
    """Divide the training split, or the only one, among the splits that its records name."""
    result = dict(splits)
    for role, split in splits.items() if findings.options.version > 1 else ():
        columns = {file: own for file in split.files if (own := _column(file, findings))}
        places = {
            named: f"{location(file.path, line)}: {column.name!r} puts this record in the {named} split"
            for file, column in reversed(columns.items())
            for named, line in column.lines.items()
        }
        # A test file that was cut from a training set may still say train throughout.
        if places.keys() <= {role} or (role != "train" and len(places) == 1):
            continue
        if bare := next((file for file in split.files if file not in columns), None):
            raise UserError(
                f"{places[max(places.keys() - {role})]}, but {location(bare.path)} names no splits. Add that "
                "column there."
            )
        for named in sorted(places.keys() - {role}):
            if named in splits or (role != "train" and len(splits) > 1):
                raise UserError(
                    f"{places[named]}, but the names of the files divide the corpus otherwise. Move the "
                    "record, or rename that column to have it ignored."
                )
            if role == "train" and role not in places:
                raise UserError(f"{places[named]}, and none in train. Rename that column to train on them.")
        findings.explain(split.path, f"its records name their splits: {', '.join(sorted(places))}.")
        del result[role]
        result |= {named: _part(split, columns, named) for named in sorted(places, key="train".__ne__)}
    return result


def _part(split: Split, columns: dict[Node, _Column], role: str) -> Split:
    files = [file for file, column in columns.items() if role in column.lines]
    return replace(split, files=files, keeps=partial(_is_in, role, {own.name for own in columns.values()}))


def _is_in(role: str, names: set[str], record: Any) -> bool:
    if not isinstance(record, dict):  # The reader refuses it.
        return True
    return any(role_of_value(value) == role for name, value in split_cells(record).items() if name in names)


def _column(file: Node, findings: Findings) -> _Column | None:
    """Find the column that names splits. It must do so in every record, and agree with any other."""
    rows: list[tuple[int, dict[str, str]]] = []
    with suppress(UserError):  # Reading the file says what is wrong with it.
        rows += _cells(file, Findings(keeps_going=True, options=findings.options, is_silent=True))
    values = {
        name: {cells.get(name, "") for _, cells in rows} for name in {n for _, own in rows for n in own}
    }
    # One "bomb test" among a user's own values makes no column of splits.
    names = sorted(
        name
        for name, own in values.items()
        if (any(own) and all(map(role_of_value, own - {""})))
        or any(role_of_value(value) and is_generic(value) for value in own)
    )
    lines: dict[str, int] = {}
    for line, cells in rows if names else ():
        roles = [role_of_value(cells.get(name, "")) for name in names]
        if not all(roles) or len(set(roles)) > 1:
            found = " and ".join(f"{name!r} is {cells.get(name, '')!r:.40}" for name in names)
            raise UserError(
                f"{location(file.path, line)}: {found}, where other records name their split. Give each "
                "record one of train, dev and test, or rename that column to have it ignored."
            )
        lines.setdefault(roles[0], line)
    return _Column(names[0], lines) if names else None


def _cells(file: Node, findings: Findings) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield each record's cells that may name a split. A file without any is not parsed for this."""
    if file.suffix in BRAT_SUFFIXES:
        return
    if (has_keys := is_json(file)) and not any(map(_JSON_KEY.search, file.lines())):
        return
    for line, record in open_records(file, findings, keeps_empty=True) or ():
        if isinstance(record, dict):
            cells = split_cells(record)
            # A table's first row shows all its columns, but for those within one such as `meta`.
            has_keys = has_keys or bool(cells) or any(record.get(key, 0) is None for key in NESTING_KEYS)
            if not has_keys:
                return
            yield line, cells
