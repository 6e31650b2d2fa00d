"""A table of labels, with a row for each trigger: its text, the trigger, its type, and any offsets."""

import json
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from ced.data.readers.annotation_tools import FLAT_KEYS
from ced.data.readers.containers import Node
from ced.data.readers.csv_rows import find_header, text_lines
from ced.data.readers.flaws import BrokenRecord, Findings
from ced.data.readers.marks import Mark, MarkedText, places_of
from ced.data.readers.values import (
    FULLY_LABELLED_KEYS,
    Record,
    optional_id,
    plain_name,
    require_whole_characters,
    type_name,
)
from ced.data.words import Stretch

# The plain names that each column may have. If a table has two of them, the earlier is preferred.
_COLUMNS = {
    "text": ("text", "sentence"),
    "trigger": ("trigger", "triggerword", "triggertext", "eventtrigger"),
    "type": ("eventtype", "type", "label", "event"),
    "id": ("docid", "documentid", "id", "document"),
    "start": ("start", "startoffset", "startchar", "triggerstart"),
    "end": ("end", "endoffset", "endchar", "triggerend"),
}
_BLANKS = {"", "-", "--", "–", "—", "na", "n/a", "#n/a", "nan", "none", "null"}
_LABEL_STUDIO_COLUMNS = {plain_name(key): key for key in FLAT_KEYS}
_REGIONS = re.compile(r"""\s*\[\s*\{\s*["']\w+["']\s*:""")
# pandas writes 6.0 in a column with empty cells, and a spreadsheet may write 1,204.
_OFFSET = re.compile(r"(\d{1,12}|\d{1,3}(?:[,.\s'’]\d{3}){1,3})(?:[.,]0{1,2})?")


def as_records(
    rows: Iterable[tuple[int, Record]], names: list[str], path: Path, findings: Findings
) -> Iterable[tuple[int, Record]]:
    """Turn the rows of a table of labels, or of Label Studio's CSV, into records as JSON would give them."""
    if _is_label_studio(names) or findings.options.format == "label-studio":
        return _label_studio_records(rows, path, findings)
    if findings.options.version == 1:
        return ((line, {role: row[name] for role, name in _roles(row).items()}) for line, row in rows)
    return rows


def by_role(rows: list[tuple[int, Record]], path: Path, findings: Findings) -> list[tuple[int, Record]]:
    """Rename the rows' columns to their roles. Of two columns of text, take the one with the triggers."""
    names = list(dict.fromkeys(name for _, row in rows for name in row))
    if not is_row(dict.fromkeys(names)):
        return rows
    roles = _roles(names)
    if len(texts := [name for own in _COLUMNS["text"] for name in names if plain_name(name) == own]) > 1:
        roles["text"] = max(texts, key=lambda name: sum(_fits(row, roles, name) for _, row in rows))
    findings.explain(
        path, f"it takes {', '.join(f'{name!r} as the {role}' for role, name in roles.items())}."
    )
    # Parquet leaves out a row's empty cells. A table's cells are strings, and so never true or false.
    return [
        (
            line,
            {role: row.get(name) for role, name in roles.items()} | _flags(row)
            if row.keys() & roles.values()
            else row,
        )
        for line, row in rows
    ]


def _flags(row: Record) -> Record:
    return {key: value for key, value in row.items() if key in FULLY_LABELLED_KEYS and type(value) is bool}


def _fits(row: Record, roles: dict[str, str], column: str) -> bool:
    """Whether the row's trigger is in this column, and at its offsets if it has any."""
    own = {role: row.get(name) for role, name in (roles | {"text": column}).items()}
    try:
        marked = parse_row(own, Path(), 0)
    except BrokenRecord:
        return False
    return any(mark.fits(marked.text) or own.get("start") in (None, "") for mark in marked.triggers)


def holds_only_text(file: Node) -> bool:
    """Whether the file is a table of texts, without a column that could hold labels."""
    if find_header(text_lines(file), heads_labels):
        return False
    header = find_header(text_lines(file), lambda names: "text" in _roles(names))
    return header is not None and all(_roles([name]).keys() & {"id", "text"} for name in header.names if name)


def heads_labels(names: list[str]) -> bool:
    return is_row(dict.fromkeys(names)) or _is_label_studio(names)


def _is_label_studio(names: list[str]) -> bool:
    return "annotationid" in map(plain_name, names) and "trigger" not in _roles(names)


def _label_studio_records(
    rows: Iterable[tuple[int, dict[str, str]]], path: Path, findings: Findings
) -> Iterator[tuple[int, Record]]:
    for line, row in rows:
        record = None
        with findings.at(path, line):
            record = {_LABEL_STUDIO_COLUMNS.get(plain_name(k), k): _decoded(v) for k, v in row.items()}
        if record:
            yield line, record


def is_row(record: Record) -> bool:
    roles = _roles(record).keys()
    return {"text", "type"} <= roles and ("trigger" in roles or {"start", "end"} <= roles)


def holds_trigger(record: Record) -> bool:
    row = {role: record[name] for role, name in _roles(record).items()}
    cells = row["type"], row.get("trigger") or row.get("start")
    return all(isinstance(c, str | int | float) and str(c).strip().casefold() not in _BLANKS for c in cells)


def parse_row(record: Record, file: Path, line: int) -> MarkedText:
    row = {role: record[name] for role, name in _roles(record).items()}
    text, trigger, name = (cell_text(row.get(role)) for role in ("text", "trigger", "type"))
    require_whole_characters(text + trigger, "text")
    trigger, name = " ".join(trigger.split()), name.strip()
    start, end = _offset(row, "start"), _offset(row, "end")
    marked = MarkedText(file, line, optional_id(row, "id"), text, [])
    has_no_type = name.casefold() in _BLANKS or plain_name(name) in ("o", "noevent")
    if has_no_type and trigger.casefold() in _BLANKS and start is None:
        return marked
    if name.casefold() in _BLANKS:
        raise BrokenRecord("this row has a trigger and no type. Name the type, or empty the trigger's cell.")
    if not text.strip():
        raise BrokenRecord("this row has a type and no text. Repeat the text on the row of each trigger.")
    if start is not None and (trigger or end is not None):
        stretch = (start, start + len(trigger) if end is None else end)
    elif trigger:
        stretch = locate_trigger(trigger, text)
    else:
        raise BrokenRecord("this row has a type and no trigger. Give the trigger, or its start and end.")
    return marked._replace(
        triggers=[Mark(line, type_name({"type": name}, "type"), [stretch], trigger or None)]
    )


def joined_rows(rows: list[MarkedText], path: Path, findings: Findings) -> list[MarkedText]:
    """Join the rows that share an id and a text into one marked text, ignoring differences in spacing."""
    by_text = {text: " ".join(text.split()) for text in {row.text for row in rows}}
    wordings = [by_text[row.text] for row in rows]
    if numbers_rows := _ids_number_rows(rows, wordings):
        findings.explain(path, "each row has an id of its own, so rows are joined by their text.")
    texts: dict[tuple[str | None, str], MarkedText] = {}
    seen = set[Hashable]()
    for row, wording in zip(rows, wordings, strict=True):
        key = (None if numbers_rows else row.document, wording)
        first = texts.setdefault(key, row._replace(triggers=[]))
        for mark in (_moved(own, row.text, first.text) for own in row.triggers):
            if (label := (key, mark.type, mark.stretch)) not in seen:
                seen.add(label)
                first.triggers.append(mark)
    return list(texts.values())


def _ids_number_rows(rows: list[MarkedText], wordings: list[str]) -> bool:
    """Whether no id repeats, although some text takes several rows for its several triggers."""
    triggers = defaultdict[str, set[tuple[str, Stretch]]](set)
    for row, wording in zip(rows, wordings, strict=True):
        triggers[wording].update((mark.type, mark.pieces[0]) for mark in row.triggers)
    return len({row.document for row in rows}) == len(rows) and any(len(own) > 1 for own in triggers.values())


def _moved(mark: Mark, source: str, target: str) -> Mark:
    """Translate a mark's offsets from `source` to `target`, which differs only in its spaces."""
    if source == target:
        return mark
    ((start, end),) = mark.pieces
    before, within = (len("".join(part.split())) for part in (source[:start], source[start:end]))
    if not within or end > len(source):
        return mark
    places = [place for place, character in enumerate(target) if not character.isspace()]
    return mark._replace(pieces=[(places[before], places[before + within - 1] + 1)])


def _roles(names: Iterable[str]) -> dict[str, str]:
    return dict(_roles_among(tuple(names)))


@lru_cache(maxsize=64)  # Every row of a table has the same names.
def _roles_among(names: tuple[str, ...]) -> dict[str, str]:
    by_plain = {plain_name(name): name for name in reversed(names)}
    found = {role: [by_plain[name] for name in known if name in by_plain] for role, known in _COLUMNS.items()}
    return {role: own[0] for role, own in found.items() if own}


def _decoded(cell: str) -> Any:
    try:
        return json.loads(cell) if _REGIONS.match(cell) else cell
    except (ValueError, RecursionError):
        raise BrokenRecord(f"{cell!r:.60} is not valid JSON. Export the project again, as JSON.") from None


def cell_text(value: Any) -> str:
    if isinstance(value, list | dict):
        raise BrokenRecord(f"{value!r:.60} is not one value. Give each trigger a row of its own.")
    return "" if value is None or value != value else str(value)  # NaN is pandas' empty cell.


def _offset(row: Record, role: str) -> int | None:
    if (cell := cell_text(row.get(role)).strip()).casefold() in _BLANKS or cell == "-1":
        return None
    if not (number := _OFFSET.fullmatch(cell)):
        raise BrokenRecord(f"the {role} is {cell!r:.40}. Make it a whole number of characters, from 0.")
    return int(re.sub(r"\D", "", number[1]))


def locate_trigger(trigger: str, text: str) -> Stretch:
    if not (places := places_of(trigger, text)):
        raise BrokenRecord(f"{trigger!r:.60} is not in its text. Copy the trigger from the text.")
    if places[1:]:
        starts = ", ".join(str(start) for start, _ in places[:5])
        raise BrokenRecord(
            f"{trigger!r:.60} stands {len(places)} times in its text, at {starts}. Say which is meant, in a "
            "column or key called start."
        )
    return places[0]
