"""The exports of Label Studio, doccano and Prodigy, each as a function from a record to marked texts."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

from ced.data.readers.bio import TAGS_KEYS
from ced.data.readers.flaws import BrokenRecord, Findings
from ced.data.readers.marks import Mark, MarkedText
from ced.data.readers.values import (
    Record,
    field,
    first_item,
    items,
    optional_id,
    require_whole_characters,
    type_name,
)

_DOCCANO_KEYS = ("label", "labels", "entities", "annotations")
# What Label Studio adds to a task's own keys in JSON-MIN and CSV.
FLAT_KEYS = {"id", "annotation_id", "annotator", "created_at", "updated_at", "lead_time"}
_ADDRESS = re.compile(r"([a-z][a-z\d-]*://|/data/)\S+")


def parse_label_studio(record: Record, file: Path, line: int, findings: Findings) -> list[MarkedText]:
    """One text for each annotation that was submitted, the oldest first and any ground truth last."""
    key = "completions" if "completions" in record else "annotations"
    every = [] if record.get(key) is None else items(record, key, dict)
    submitted = [own for own in every if not (own.get("was_cancelled") or own.get("skipped"))]
    submitted.sort(key=lambda own: (bool(own.get("ground_truth")), str(own.get("updated_at", ""))))
    results = [items(own, "result", dict) for own in submitted]
    marks = [_result_marks(result, line, findings) for result in results]
    tags = [part.get("to_name") for result in results for part in result]
    fields = _task_fields(record["data"], [mark for own in marks for mark in own], tags)
    unlabelled = MarkedText(file, line, optional_id(record, "id"), "", [], reviewed=False, fields=fields)
    return [
        unlabelled._replace(triggers=own, reviewed=True, is_final=bool(annotation.get("ground_truth")))
        for own, annotation in zip(marks, submitted, strict=True)
    ] or [unlabelled]


def parse_flat_label_studio(record: Record, file: Path, line: int, findings: Findings) -> list[MarkedText]:
    """Read a task of JSON-MIN or CSV. There, an annotation without regions has no key for them."""
    keys = [key for key, value in record.items() if holds_regions(value)]
    _note_label_sets(keys, findings)
    marks = _region_marks([region for key in keys for region in items(record, key, dict)], line, findings)
    data = {key: value for key, value in record.items() if key not in FLAT_KEYS}
    is_reviewed = bool(marks or record.get("annotation_id"))
    fields = _task_fields(data, marks, [])
    return [MarkedText(file, line, optional_id(record, "id"), "", marks, is_reviewed, fields=fields)]


def with_task_texts(texts: list[MarkedText], file: Path, findings: Findings) -> list[MarkedText]:
    """Give each task of Label Studio its text. One without marks follows the tasks that have some."""
    votes = Counter(next(iter(own.fields)) for own in texts if own.fields and own.triggers)

    def with_text(task: MarkedText, fields: dict[str, str]) -> MarkedText:
        key = next(iter(fields)) if task.triggers else max(fields, key=votes.__getitem__)
        if len(fields) > 1:
            findings.explain(file, f"a task's text is taken from {key!r:.60}.")
        return task._replace(text=fields[key])

    return [with_text(own, own.fields) if own.fields else own for own in texts]


def has_doccano_keys(record: Record) -> bool:
    """Say whether a record looks like doccano's, and not like Hugging Face's with `text` and `labels`."""
    has_words = isinstance(record.get("tokens", record.get("words")), list)
    has_spans = any(isinstance(record[key], list | None) for key in _DOCCANO_KEYS if key in record)
    has_tags = has_words and any(isinstance(first_item(record.get(key)), str | int) for key in TAGS_KEYS)
    has_text = "text" in record or isinstance(record.get("data"), str)
    return has_text and has_spans and (not has_tags or bool(doccano_span_keys(record)))


def doccano_span_keys(record: Record) -> list[str]:
    return [key for key in _DOCCANO_KEYS if _doccano_span(first_item(record.get(key)))]


def without_lookalike_keys(records: list[tuple[int, Record]]) -> list[tuple[int, Record]]:
    """Drop keys such as `labels` that hold no span anywhere in the file, if another key does."""
    used = {key for _, record in records for key in doccano_span_keys(record)}
    own = set(_DOCCANO_KEYS) - used if used else set()
    return [(line, {k: v for k, v in record.items() if k not in own or not v}) for line, record in records]


def _doccano_span(span: Any) -> tuple[Record, Any] | None:
    """Return a span's offsets and label, or None if it is no span. Old versions number their labels."""
    match span:
        case [start, end, name] | {"start_offset": start, "end_offset": end, "label": name}:
            return {"start": start, "end": end}, str(name) if type(name) is int else name
        case {"start": _, "end": _, "label": name}:
            return span, name
    return None


def parse_doccano(record: Record, file: Path, line: int, findings: Findings) -> list[MarkedText]:
    keys = [key for key in _DOCCANO_KEYS[: 3 if findings.options.version == 1 else None] if record.get(key)]
    _note_label_sets(keys, findings)
    marks = []
    for span in (span for key in keys for span in field(record, key, list)):
        if not (found := _doccano_span(span)):
            raise BrokenRecord(f"{span!r:.60} is no span. Write it as [start, end, type].")
        marks.append(_mark(*found, line))
    text = _text(record, "text" if "text" in record else "data")
    return [MarkedText(file, line, optional_id(record, "id"), text, marks)]


def parse_prodigy(record: Record, file: Path, line: int, findings: Findings) -> list[MarkedText]:
    def answer_of(part: Record) -> str:
        answer = field(part, "answer", str).strip().lower() if "answer" in part else "accept"
        if answer not in ("accept", "reject", "ignore"):
            raise BrokenRecord(f"'answer' is {answer!r:.40}. Make it accept, reject or ignore.")
        return answer

    answer = answer_of(record)
    spans = items(record, "spans", dict) if answer != "ignore" and record.get("spans") is not None else []
    if answer == "accept":
        accepted, rejected = ([s for s in spans if answer_of(s) == own] for own in ("accept", "reject"))
    else:  # Only the answer to a question about one span says that this very span is wrong.
        accepted, rejected = [], [] if spans[1:] or record.get("_view_id") == "ner_manual" else spans
    marked = MarkedText(
        file,
        line,
        optional_id(record, "id", "_input_hash"),
        _text(record, "text"),
        [_mark(span, span.get("label"), line) for span in accepted],
        reviewed=answer == "accept" and bool(record.keys() & {"spans", "answer"}),
        rejected=tuple(_mark(span, span["label"], line) for span in rejected if span.get("label")),
    )
    return [marked]


def holds_regions(value: Any) -> bool:
    first = first_item(value)
    return isinstance(first, dict) and "start" in first and bool(first.keys() & {"labels", "taxonomy"})


def _result_marks(result: list[Record], line: int, findings: Findings) -> list[Mark]:
    """Return the marks in an annotation's result, skipping its choices, relations and comments."""
    values = [(part, field(part, "value", dict)) for part in result if "value" in part]
    names = {str(part.get("from_name")) for part, value in values if "labels" in value}
    _note_label_sets(sorted(names), findings)
    return _region_marks([value for _, value in values if value.keys() & {"start", "labels"}], line, findings)


def _region_marks(regions: list[Record], line: int, findings: Findings) -> list[Mark]:
    """Return a mark for each label of each region. A choice or comment on a labelled span is no flaw."""
    labelled = [region for region in regions if region.get("labels")]
    marks = [_mark(region, name, line) for region in labelled for name in items(region, "labels", str)]
    if regions and not marks and (other := next((own for own in regions if "labels" not in own), None)):
        raise BrokenRecord(f"the region {other!r:.100} has no 'labels'. Mark triggers with a <Labels> tag.")
    starts = {mark.pieces[0][0] for mark in marks}
    for region in regions:
        is_about_a_mark = isinstance(start := region.get("start"), int) and start in starts
        if not (region.get("labels") or is_about_a_mark):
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
    """Return a task's strings by key. The likeliest text comes first: the one that the marks fit."""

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
