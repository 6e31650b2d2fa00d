"""The exports of Label Studio, doccano and Prodigy, each as a function from a record to marked texts."""

import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ced.data.fields import Record, field, items, optional_id, require_whole_characters, type_name
from ced.data.findings import BrokenRecord, Findings
from ced.data.marked import Mark, MarkedText

Parser = Callable[[Record, Path, int, Findings], list[MarkedText]]

_DOCCANO_KEYS = ("label", "labels", "entities")
# What Label Studio adds to a task's own keys in JSON-MIN and CSV.
FLAT_KEYS = {"id", "annotation_id", "annotator", "created_at", "updated_at", "lead_time"}
_ADDRESS = re.compile(r"([a-z][a-z\d-]*://|/data/)\S+")


def tool_for(record: Record) -> tuple[str, Parser] | None:
    if isinstance(record.get("data"), dict):
        return "Label Studio", parse_label_studio
    if "annotation_id" in record or any(map(holds_regions, record.values())):
        return "Label Studio", parse_flat_label_studio
    if "text" in record and record.keys() & {"spans", "answer", "_input_hash"}:
        return "Prodigy", parse_prodigy
    has_spans = any(isinstance(record[key], list | None) for key in _DOCCANO_KEYS if key in record)
    if has_spans and record.keys() & {"text", "data"} and not record.keys() & {"tokens", "words"}:
        return "doccano", parse_doccano
    return None


def parse_label_studio(record: Record, file: Path, line: int, findings: Findings) -> list[MarkedText]:
    """One text for each annotation that was submitted. The last is the ground truth, or else the newest."""
    key = "completions" if "completions" in record else "annotations"
    every = [] if record.get(key) is None else items(record, key, dict)
    submitted = [own for own in every if not (own.get("was_cancelled") or own.get("skipped"))]
    submitted.sort(key=lambda own: (bool(own.get("ground_truth")), str(own.get("updated_at", ""))))
    results = [items(own, "result", dict) for own in submitted]
    marks = [_result_marks(result, line, findings) for result in results]
    tags = [part.get("to_name") for result in results for part in result]
    fields = _task_fields(record["data"], [mark for own in marks for mark in own], tags)
    unlabelled = MarkedText(line, optional_id(record, "id"), "", [], reviewed=False, fields=fields)
    return [unlabelled._replace(triggers=own, reviewed=True) for own in marks] or [unlabelled]


def parse_flat_label_studio(record: Record, file: Path, line: int, findings: Findings) -> list[MarkedText]:
    """JSON-MIN or CSV, in which an annotation without regions has no key for them."""
    keys = [key for key, value in record.items() if holds_regions(value)]
    _note_label_sets(keys, findings)
    marks = _region_marks([region for key in keys for region in items(record, key, dict)], line, findings)
    data = {key: value for key, value in record.items() if key not in FLAT_KEYS}
    is_reviewed = bool(marks or record.get("annotation_id"))
    fields = _task_fields(data, marks, [])
    return [MarkedText(line, optional_id(record, "id"), "", marks, is_reviewed, fields=fields)]


def with_task_texts(texts: list[MarkedText], file: Path, findings: Findings) -> list[MarkedText]:
    """Give each task of Label Studio its text. One without marks follows the tasks that have some."""
    votes = Counter(next(iter(own.fields)) for own in texts if own.fields and own.triggers)

    def with_text(task: MarkedText, fields: dict[str, str]) -> MarkedText:
        key = next(iter(fields)) if task.triggers else max(fields, key=votes.__getitem__)
        if len(fields) > 1:
            findings.explain(file, f"a task's text is taken from {key!r:.60}.")
        return task._replace(text=fields[key])

    return [with_text(own, own.fields) if own.fields else own for own in texts]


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
    spans = items(record, "spans", dict) if is_reviewed and record.get("spans") is not None else []
    marks = [_mark(span, span.get("label"), line) for span in spans if is_accepted(span)]
    document = optional_id(record, "id", "_input_hash")
    return [MarkedText(line, document, _text(record, "text"), marks, is_reviewed)]


def holds_regions(value: Any) -> bool:
    first = value[0] if isinstance(value, list) and value else None
    return isinstance(first, dict) and "start" in first and bool(first.keys() & {"labels", "taxonomy"})


def _result_marks(result: list[Record], line: int, findings: Findings) -> list[Mark]:
    """Choices, relations and comments mark no trigger."""
    values = [(part, field(part, "value", dict)) for part in result if "value" in part]
    names = {str(part.get("from_name")) for part, value in values if "labels" in value}
    _note_label_sets(sorted(names), findings)
    return _region_marks([value for _, value in values if value.keys() & {"start", "labels"}], line, findings)


def _region_marks(regions: list[Record], line: int, findings: Findings) -> list[Mark]:
    """A choice or a comment may be about a span, which then has its labels in another region."""
    labelled = [region for region in regions if region.get("labels")]
    marks = [_mark(region, name, line) for region in labelled for name in items(region, "labels", str)]
    if regions and not marks and (other := next((own for own in regions if "labels" not in own), None)):
        raise BrokenRecord(f"the region {other!r:.100} has no 'labels'. Mark triggers with a <Labels> tag.")
    starts = [mark.pieces[0][0] for mark in marks]
    for region in regions:
        if not region.get("labels") and region.get("start") not in starts:
            findings.note("untyped", f"{region.get('text', region)!r:.60} is left out")
    return marks


def _mark(span: Record, name: Any, line: int) -> Mark:
    quote = span.get("text") if isinstance(span.get("text"), str) else None
    stretch = (field(span, "start", int), field(span, "end", int))
    # Label Studio spells out a line break within a region.
    return Mark(line, type_name({"label": name}, "label"), [stretch], quote and quote.replace("\\n", "\n"))


def _note_label_sets(names: list[str], findings: Findings) -> None:
    if len(names) > 1:
        findings.note("doubt", f"the spans of {names!s:.100} are all taken as triggers")


def _task_fields(data: Record, marks: list[Mark], tags: list[Any]) -> dict[str, str]:
    """A task's keys are the project's own. The text is the value that the marks fit, or that a tag names."""

    def likelihood(key: str) -> tuple[int, ...]:
        fitting = sum(mark.fits(data[key]) for mark in marks)
        return fitting, key in tags, key == "text", not _ADDRESS.fullmatch(data[key]), len(data[key])

    keys = [key for key, value in data.items() if isinstance(value, str)]
    if not keys:
        raise BrokenRecord("this task has no text. Export a project that labels spans of a <Text>.")
    keys.sort(key=likelihood, reverse=True)
    if marks and _ADDRESS.fullmatch(address := data[keys[0]]):
        raise BrokenRecord(f"this task's text is the address {address!r:.60}. Put the text in its place.")
    return {key: _text(data, key) for key in keys}


def _text(record: Record, key: str) -> str:
    require_whole_characters(text := field(record, key, str), key)
    return text
