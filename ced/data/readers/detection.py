"""Choosing a file's format. It is chosen once for all records, so that a user's own key cannot change it."""

from collections.abc import Callable, Iterable
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from ced.data.readers import annotation_tools, bio, predictions, spreadsheet, tag_tables
from ced.data.readers.flaws import BrokenRecord, Findings, location
from ced.data.readers.values import Record, first_item
from ced.errors import UserError

# Each with the line that it starts on.
Records = Iterable[tuple[int, Record]]

KNOWN_FORMATS = (
    "ced reads JSON from Label Studio, doccano, Prodigy and `ced predict`; Hugging Face's tokens with "
    "ner_tags; tables with the columns text, trigger and type, or sentence_id, word and tag; CoNLL; brat; "
    "and the JSON of MAVEN, TextEE, OneIE, DyGIE++, RAMS and OmniEvent."
)


class Format(NamedTuple):
    title: str
    # The values of data.format that choose it.
    names: tuple[str, ...]
    # Whether a record has its keys, which a user's own may look like; and whether they hold its labels.
    has_keys: Callable[[Record], object]
    has_labels: Callable[[Record], object]


def _opens_with(value: Any, key: str) -> bool:
    return isinstance(first := first_item(value), dict) and key in first


def _has_omnievent_keys(record: Record) -> bool:
    events = record.get("events")
    is_label_studio = ("annotation_id" in record and events == "") or annotation_tools.holds_regions(events)
    # Predictions have `text` and `events` too, and mostly no id.
    is_named = "id" in record or _opens_with(events, "triggers")
    return (
        "text" in record
        and bool(record.keys() & {"events", "candidates"})
        and is_named
        and not is_label_studio
    )


MAVEN = Format(
    "MAVEN",
    ("maven",),
    lambda r: isinstance(r.get("content"), list),
    lambda r: _opens_with(r["content"], "tokens") and r.keys() & {"events", "candidates"},
)
WINDOWS = Format(
    "TextEE",
    ("textee", "oneie"),
    lambda r: "tokens" in r and "event_mentions" in r,
    lambda r: _opens_with(r["event_mentions"], "trigger"),
)
DYGIE = Format(
    "DyGIE++",
    ("dygie",),
    lambda r: "sentences" in r,
    lambda r: all(isinstance(first_item(r.get(key)), list) for key in ("sentences", "events")),
)
OMNIEVENT = Format(
    "OmniEvent",
    ("omnievent",),
    _has_omnievent_keys,
    lambda r: _opens_with(r.get("events"), "triggers") or _opens_with(r.get("negative_triggers"), "position"),
)
LABEL_STUDIO = Format(
    "Label Studio",
    ("label-studio",),
    lambda r: isinstance(r.get("data"), dict),
    lambda r: any(_opens_with(r.get(key), "result") for key in ("annotations", "completions")),
)
FLAT_LABEL_STUDIO = Format(
    "Label Studio",
    ("label-studio",),
    lambda r: "annotation_id" in r or any(map(annotation_tools.holds_regions, r.values())),
    lambda r: any(map(annotation_tools.holds_regions, r.values())),
)
PRODIGY = Format(
    "Prodigy",
    ("prodigy",),
    lambda r: "text" in r and r.keys() & {"spans", "answer", "_input_hash"},
    lambda r: _opens_with(r.get("spans"), "start") and _opens_with(r["spans"], "label"),
)
DOCCANO = Format(
    "doccano", ("doccano",), annotation_tools.has_doccano_keys, annotation_tools.doccano_span_keys
)
HUGGING_FACE = Format("Hugging Face", ("hugging-face",), bio.tags_key, bio.holds_tags)
SPREADSHEET = Format("spreadsheet", ("spreadsheet",), spreadsheet.is_row, spreadsheet.holds_trigger)
RAMS = Format(
    "RAMS",
    ("rams",),
    lambda r: "sentences" in r and "evt_triggers" in r,
    lambda r: isinstance(r["evt_triggers"], list),
)
PREDICTIONS = Format("predictions", ("predictions",), predictions.is_prediction, predictions.holds_events)
WORD_ROWS = Format("word per row", ("word-rows",), tag_tables.is_word_row, tag_tables.holds_tag)
FORMATS = (
    *(MAVEN, WINDOWS, DYGIE, OMNIEVENT),
    *(LABEL_STUDIO, FLAT_LABEL_STUDIO, PRODIGY, DOCCANO, HUGGING_FACE, SPREADSHEET),
    *(RAMS, PREDICTIONS, WORD_ROWS),
)


def format_of_file(path: Path, records: Records, findings: Findings) -> tuple[Format | None, Records]:
    """Choose the format whose labels the file holds or, without labels, whose keys most records have.

    Also returns all the records. They are read no further than needed, and refuse the file if a later one
    holds the labels of a second format.
    """
    wanted = findings.options.format
    if not (allowed := [own for own in FORMATS if wanted in ("auto", *own.names)]):
        raise wrong_format(path, "a file of records", findings)
    found: dict[str, tuple[Format, int]] = {}

    def watched() -> Records:
        columns = None
        for line, record in records:
            # Every format but a table's has its labels in lists or objects, so a further row shows no other.
            is_row = record.keys() == columns and {list, dict}.isdisjoint(map(type, record.values()))
            for own in () if is_row else allowed:
                if own.names[0] not in found and own.has_keys(record) and own.has_labels(record):
                    found[own.names[0]] = own, line
                    columns = set(record) if own in (SPREADSHEET, WORD_ROWS) else None
            if len(found) > 1:
                titles = " and ".join(f"{own.title} (line {first})" for own, first in found.values())
                choices = " or ".join(f"data.format={name}" for name in found)
                raise UserError(
                    f"{location(path)}: it holds labels in the formats {titles}. Choose with {choices}."
                )
            yield line, record

    opening = []
    for numbered in (rest := watched()):
        opening.append(numbered)
        if found:
            return next(iter(found.values()))[0], chain(opening, rest)
    counts = {own: sum(bool(own.has_keys(record)) for _, record in opening) for own in allowed}
    is_known = any(counts.values()) or wanted != "auto"
    return max(allowed, key=counts.__getitem__) if is_known else None, opening


def format_of_record(record: Record) -> Format | None:
    return next((own for own in FORMATS if own.has_keys(record)), None)


def wrong_format(path: Path, kind: str, findings: Findings) -> UserError:
    return UserError(
        f"{location(path)} is {kind}, and data.format is {findings.options.format}. Leave that setting out."
    )


def misfit(record: Record, expected: Format | None) -> BrokenRecord:
    """Say why a record lacks the keys of its file's format."""
    keys = f"the keys {sorted(record)!s:.200}"
    if expected and (other := format_of_record(record)):
        return BrokenRecord(
            f"{keys} fit the format {other.title}, but the file is read as {expected.title}. Give all its "
            "records one format, and check data.format."
        )
    if "tokens" in record and expected in (None, WINDOWS, HUGGING_FACE):
        return BrokenRecord(
            "the key 'event_mentions' is missing. Add it as a list, or give each token a tag in 'ner_tags'."
        )
    return BrokenRecord(f"{keys} match no known format. {KNOWN_FORMATS}")
