"""From one split's file or folder to sentences, in whichever format it is."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from ced.data.bio import parse_tagged_tokens, tags_key
from ced.data.brat import BRAT_SUFFIXES, read_brat
from ced.data.conll import has_tags, read_conll
from ced.data.datasets import read_parquet
from ced.data.fields import Record, optional_id, require_whole_characters, words_of
from ced.data.findings import BrokenRecord, Findings
from ced.data.formats import parser_for, says_fully_labelled
from ced.data.lines import read_lines, read_records
from ced.data.marked import MarkedText, reviewed_sentences
from ced.data.records import Sentence, Span
from ced.data.spreadsheet import is_row, joined_rows, parse_row, read_spreadsheet
from ced.data.tools import tool_for, with_task_texts
from ced.errors import UserError

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
TAGGED_SUFFIXES = (".conll", ".bio", ".iob", ".iob2")
CONLL_SUFFIXES = (*TAGGED_SUFFIXES, ".tsv", ".txt")
TABLE_SUFFIXES = (".csv", ".parquet")
UNREAD_SUFFIXES = (
    ".xlsx",
    ".xls",
    ".ods",
    ".docx",
    ".pdf",
    ".zip",
    ".gz",
    ".tar",
    ".arrow",
    ".spacy",
    ".pkl",
)
_FORMATS = (
    "ced reads JSON from Label Studio, doccano and Prodigy; Hugging Face's tokens with ner_tags, as JSON or "
    "Parquet; CSV or TSV with the columns text, trigger and type; CoNLL; brat; and the JSON of MAVEN, "
    "TextEE, OneIE, DyGIE++ and OmniEvent."
)
_MIXED = "the file mixes labelled and unlabelled records. Part them."
# A record with a text or tokens, and no keys but these, is of no format in particular and has no labels.
_NO_LABELS = {"id", "meta"}
_OPENS_A_RECORD = re.compile(rb'(\xef\xbb\xbf)?[\s\[]*\{\s*"\w')


def read_sentences(path: Path, findings: Findings | None = None) -> list[Sentence]:
    findings = findings or Findings()
    with findings.of_split():
        ordered = [_in_order(_with_denials(sentence, path)) for sentence in _read(path, findings)]
    if not ordered:
        raise UserError(f"{path}: this holds no sentence. Fill it or remove it.")
    return ordered


def _read(path: Path, findings: Findings) -> Iterable[Sentence]:
    suffix = path.suffix.lower()
    if path.is_dir() or suffix in BRAT_SUFFIXES:
        return read_brat(path, findings)
    if suffix == ".parquet":
        return _from_records(path, enumerate(read_parquet(path), start=1), findings)
    if _is_json(path):
        return _from_records(path, read_records(path, findings), findings)
    if suffix not in UNREAD_SUFFIXES:
        if suffix not in TAGGED_SUFFIXES and (rows := read_spreadsheet(path, findings)) is not None:
            return _from_records(path, rows, findings)
        lines = read_lines(path)
        if suffix in TAGGED_SUFFIXES or has_tags(lines) or not any(map(str.strip, lines)):
            return read_conll(path, lines, findings)
    raise UserError(f"{path}: this file is in no known format. {_FORMATS}")


def means_no_event(name: str) -> bool:
    return bool(re.fullmatch("no[ _-]?event", name, re.IGNORECASE))


def _with_denials(sentence: Sentence, path: Path) -> Sentence:
    """Every format can give a span a type, so one type's name stands for a span that is no event."""
    if not (denied := {span for span, name in sentence.triggers if means_no_event(name)}):
        return sentence
    triggers = tuple(trigger for trigger in sentence.triggers if not means_no_event(trigger.type))
    for span, name in triggers:
        if span in denied:
            raise UserError(
                f"{path}: in the document {sentence.document!r:.60}, {span.text(sentence.words)!r:.60} is "
                f"labelled both {name!r:.60} and no event. Remove one of the labels."
            )
    return replace(sentence, triggers=triggers, denied=tuple(sorted(denied)))


def _in_order(sentence: Sentence) -> Sentence:
    """Formats list a sentence's spans in different orders."""
    negatives = sentence.negatives and tuple(sorted(sentence.negatives))
    return replace(sentence, triggers=tuple(sorted(sentence.triggers)), negatives=negatives)


def _is_json(path: Path) -> bool:
    if path.suffix.lower() in JSON_SUFFIXES:
        return True
    with path.open("rb") as file:
        return bool(_OPENS_A_RECORD.match(file.read(1024)))


def _from_records(path: Path, records: Iterable[tuple[int, Any]], findings: Findings) -> Iterator[Sentence]:
    labelled, lists_negatives, unlisted = None, False, dict[int, None]()
    texts, rows = list[MarkedText](), list[MarkedText]()
    for line, record in records:
        with findings.at(path, line):
            if not isinstance(record, dict):
                raise BrokenRecord("this is not a JSON object. Write one object per line.")
            sentences, is_full = list[Sentence](), says_fully_labelled(record)
            if known := parser_for(record):
                name, sentences = known[0], known[1](record, findings)
            elif tool := tool_for(record):
                name, marked = tool[0], tool[1](record, path, line, findings)
                texts += [own._replace(fully_labelled=is_full) for own in marked]
            elif tags_key(record):
                name, sentences = "Hugging Face", [parse_tagged_tokens(record, path, line, findings)]
            elif is_row(record):
                name = "spreadsheet"
                rows.append(parse_row(record, line)._replace(fully_labelled=is_full))
            elif record.keys() - _NO_LABELS == {"text"} and isinstance(record["text"], str):
                require_whole_characters(record["text"], "text")
                texts.append(MarkedText(line, optional_id(record, "id"), record["text"], [], reviewed=False))
                continue
            elif record.keys() - _NO_LABELS == {"tokens"}:
                document = optional_id(record, "id") or f"{path.name}:{line}"
                name, sentences = "Hugging Face", [Sentence(document, words_of(record), (), labelled=False)]
            else:
                raise BrokenRecord(_why_unknown(record))
            findings.formats[name] = None
            for sentence in sentences:
                if labelled not in (None, sentence.labelled):
                    raise BrokenRecord(_MIXED)
                labelled = sentence.labelled
                _check_spans(sentence, findings)
                lists_negatives |= bool(sentence.negatives)
                if sentence.negatives is None:
                    unlisted[line] = None
            yield from (replace(s, fully_labelled=True) if is_full else s for s in sentences)
    texts = with_task_texts(texts, path, findings) + joined_rows(rows, path, findings)
    if labelled and texts and not any(own.reviewed for own in texts):
        with findings.at(path, texts[0].line):
            raise BrokenRecord(_MIXED)
    yield from reviewed_sentences(path, texts, findings)
    for line in unlisted if lists_negatives else ():
        with findings.at(path, line):
            findings.note("unlisted", "it has no 'negative_triggers'")


def _why_unknown(record: Record) -> str:
    if "tokens" in record:
        return (
            "the key 'event_mentions' is missing. Add it as a list, or give each token a tag in 'ner_tags'."
        )
    return f"the keys {sorted(record)!s:.200} match no known format. {_FORMATS}"


def _check_spans(sentence: Sentence, findings: Findings) -> None:
    gold: dict[Span, set[str]] = {}
    for trigger in sentence.triggers:
        findings.check_types(trigger, sentence.words, gold)
    for span in sorted(gold.keys() & (sentence.negatives or ())):
        findings.note("contradicted", f"{span.text(sentence.words)!r:.60} is both")
