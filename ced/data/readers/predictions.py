"""What `ced predict` writes, after a person has corrected it."""

from pathlib import Path

from ced.data.readers.flaws import BrokenRecord, Findings
from ced.data.readers.marks import Mark, MarkedText
from ced.data.readers.spreadsheet import parse_row
from ced.data.readers.values import Record, field, items, optional_id, require_whole_characters


def is_prediction(record: Record) -> bool:
    return isinstance(record.get("text"), str) and isinstance(record.get("events", 0), list | None)


def holds_events(record: Record) -> bool:
    return any(
        isinstance(own, dict) and isinstance(own.get("trigger"), str) for own in record["events"] or ()
    )


def parse_prediction(record: Record, file: Path, line: int, findings: Findings) -> list[MarkedText]:
    """Read each event as a spreadsheet's row, so that one that was added by hand needs no offsets."""
    require_whole_characters(text := field(record, "text", str), "text")
    marks: list[Mark] = []
    for event in items(record, "events", dict) if record["events"] is not None else ():
        if not (found := parse_row(event | {"text": text}, file, line).triggers):
            raise BrokenRecord(
                f"the event {event!r:.60} has no type and trigger. Give it both, or remove it."
            )
        marks += found
    return [MarkedText(file, line, optional_id(record, "document", "id"), text, marks)]
