"""The exports of Label Studio, doccano and Prodigy, each as a function from a record to marked texts."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from ced.data.fields import Record, field, items, optional_id, require_whole_characters, type_name
from ced.data.findings import BrokenRecord, Findings
from ced.data.marked import Mark, MarkedText

Parser = Callable[[Record, Path, int, Findings], list[MarkedText]]

_DOCCANO_KEYS = ("label", "labels", "entities")
# What Label Studio adds to a task's own keys in JSON-MIN and CSV.
_FLAT_KEYS = {"id", "annotation_id", "annotator", "created_at", "updated_at", "lead_time"}


def tool_for(record: Record) -> tuple[str, Parser] | None:
    if isinstance(record.get("data"), dict):
        return "Label Studio", parse_label_studio
    if "annotation_id" in record or any(map(_holds_regions, record.values())):
        return "Label Studio", parse_flat_label_studio
    if "text" in record and record.keys() & {"spans", "answer", "_input_hash"}:
        return "Prodigy", parse_prodigy
    has_spans = any(isinstance(record.get(key), list) for key in _DOCCANO_KEYS)
    if has_spans and record.keys() & {"text", "data"} and not record.keys() & {"tokens", "words"}:
        return "doccano", parse_doccano
    return None


def parse_label_studio(record: Record, file: Path, line: int, findings: Findings) -> list[MarkedText]:
    """One text for each annotation that was submitted. The last is the ground truth, or else the newest."""
    key = "completions" if "completions" in record else "annotations"
    every = items(record, key, dict) if key in record else []
    submitted = [own for own in every if not (own.get("was_cancelled") or own.get("skipped"))]
    submitted.sort(key=lambda own: (bool(own.get("ground_truth")), str(own.get("updated_at", ""))))
    marks = [_result_marks(items(own, "result", dict), line, findings) for own in submitted]
    text = _task_text(record["data"], [mark for own in marks for mark in own], file, findings)
    unlabelled = MarkedText(line, optional_id(record, "id"), text, [], reviewed=False)
    return [unlabelled._replace(triggers=own, reviewed=True) for own in marks] or [unlabelled]


def parse_flat_label_studio(record: Record, file: Path, line: int, findings: Findings) -> list[MarkedText]:
    """JSON-MIN or CSV, in which an annotation without regions has no key for them."""
    keys = [key for key, value in record.items() if _holds_regions(value)]
    _note_label_sets(keys, findings)
    marks = [mark for key in keys for region in items(record, key, dict) for mark in _region(region, line)]
    data = {key: value for key, value in record.items() if key not in _FLAT_KEYS}
    is_reviewed = bool(marks or record.get("annotation_id"))
    text = _task_text(data, marks, file, findings)
    return [MarkedText(line, optional_id(record, "id"), text, marks, is_reviewed)]


def parse_doccano(record: Record, file: Path, line: int, findings: Findings) -> list[MarkedText]:
    keys = [key for key in _DOCCANO_KEYS if record.get(key)]
    _note_label_sets(keys, findings)
    marks = []
    for span in (span for key in keys for span in field(record, key, list)):
        match span:
            case [start, end, name] | {"start_offset": start, "end_offset": end, "label": name}:
                marks.append(_mark({"start": start, "end": end}, name, line))
            case {"start": _, "end": _, "label": name}:
                marks.append(_mark(span, name, line))
            case _:
                raise BrokenRecord(f"{span!r:.60} is no span. Write it as [start, end, type].")
    text = _text(record, "text" if "text" in record else "data")
    return [MarkedText(line, optional_id(record, "id"), text, marks)]


def parse_prodigy(record: Record, file: Path, line: int, findings: Findings) -> list[MarkedText]:
    def is_accepted(part: Record) -> bool:
        answer = field(part, "answer", str).strip().lower() if "answer" in part else "accept"
        if answer not in ("accept", "reject", "ignore"):
            raise BrokenRecord(f"'answer' is {answer!r:.40}. Make it accept, reject or ignore.")
        return answer == "accept"

    is_reviewed = is_accepted(record) and bool(record.keys() & {"spans", "answer"})
    spans = items(record, "spans", dict) if is_reviewed and "spans" in record else []
    marks = [_mark(span, span.get("label"), line) for span in spans if is_accepted(span)]
    document = optional_id(record, "id", "_input_hash")
    return [MarkedText(line, document, _text(record, "text"), marks, is_reviewed)]


def _holds_regions(value: Any) -> bool:
    first = value[0] if isinstance(value, list) and value else None
    return isinstance(first, dict) and {"start", "labels"} <= first.keys()


def _result_marks(result: list[Record], line: int, findings: Findings) -> list[Mark]:
    """Choices, relations and comments mark no trigger."""
    regions = [part for part in result if str(part.get("type", "labels")).endswith("labels")]
    _note_label_sets(sorted({str(region.get("from_name")) for region in regions}), findings)
    return [mark for region in regions for mark in _region(field(region, "value", dict), line)]


def _region(value: Record, line: int) -> list[Mark]:
    return [_mark(value, name, line) for name in items(value, "labels", str)]


def _mark(span: Record, name: Any, line: int) -> Mark:
    quote = span.get("text") if isinstance(span.get("text"), str) else None
    stretch = (field(span, "start", int), field(span, "end", int))
    # Label Studio spells out a line break within a region.
    return Mark(line, type_name({"label": name}, "label"), [stretch], quote and quote.replace("\\n", "\n"))


def _note_label_sets(names: list[str], findings: Findings) -> None:
    if len(names) > 1:
        findings.note("doubt", f"the spans of {names!s:.100} are all taken as triggers")


def _task_text(data: Record, marks: list[Mark], file: Path, findings: Findings) -> str:
    """A task's keys are the project's own. The text is the value that the marks fit."""
    keys = [key for key, value in data.items() if isinstance(value, str)]
    if not keys:
        raise BrokenRecord("this task has no text. Export a project that labels spans of a <Text>.")
    key = max(keys, key=lambda key: (sum(m.fits(data[key]) for m in marks), key == "text", len(data[key])))
    if len(keys) > 1:
        findings.explain(file, f"a task's text is taken from {key!r:.60}.")
    return _text(data, key)


def _text(record: Record, key: str) -> str:
    require_whole_characters(text := field(record, key, str), key)
    return text
