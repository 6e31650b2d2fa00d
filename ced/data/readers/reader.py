"""From one split's file or folder to sentences, in whichever format it is."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from ced.data.readers.arrow import read_parquet
from ced.data.readers.brat import BRAT_SUFFIXES, read_brat
from ced.data.readers.conll import has_tags, read_conll
from ced.data.readers.detection import DOCCANO, KNOWN_FORMATS, SPREADSHEET, wrong_format
from ced.data.readers.discovery import JSON_SUFFIXES, TAGGED_SUFFIXES, UNREAD_SUFFIXES, export_files
from ced.data.readers.flaws import Findings, location
from ced.data.readers.json_records import read_lines, read_records
from ced.data.readers.marks import marked_sentences
from ced.data.readers.parsing import Parsed, parse_records
from ced.data.readers.repeats import joined_texts, note_empty_tail
from ced.data.readers.spreadsheet import read_spreadsheet
from ced.data.sentence import Sentence, means_no_event
from ced.errors import UserError

_OPENS_A_RECORD = re.compile(rb'(\xef\xbb\xbf)?[\s\[]*\{\s*"\w')


def read_sentences(path: Path, findings: Findings | None = None) -> list[Sentence]:
    findings = findings or Findings()
    with findings.of_split():
        read = _read(path, findings)
        if findings.options.types is not None:
            read = (sentence.with_only(findings.keeps) for sentence in read)
        ordered = [_in_order(_with_denials(sentence, path)) for sentence in read]
    if not ordered:
        raise UserError(f"{location(path)}: this holds no sentence. Fill it or remove it.")
    findings.left_out.update(name for sentence in ordered for _, name in sentence.left_out)
    return ordered


def _read(path: Path, findings: Findings) -> Iterable[Sentence]:
    suffix, wanted = path.suffix.lower(), findings.options.format
    if path.is_dir() and (files := export_files(path)):
        return _from_exports(path, files, findings)
    if path.is_dir() or suffix in BRAT_SUFFIXES:
        if wanted not in ("auto", "brat"):
            raise wrong_format(path, "brat", findings)
        return read_brat(path, findings)
    if (records := _records(path, findings)) is not None:
        return _sentences([parse_records(path, records, findings)], findings)
    if suffix not in UNREAD_SUFFIXES:
        lines = read_lines(path)
        if (
            wanted == "conll"
            or suffix in TAGGED_SUFFIXES
            or has_tags(lines)
            or not any(map(str.strip, lines))
        ):
            if wanted not in ("auto", "conll"):
                raise wrong_format(path, "CoNLL", findings)
            return read_conll(path, lines, findings)
    raise UserError(f"{path}: this file is in no known format. {KNOWN_FORMATS}")


def _records(path: Path, findings: Findings) -> Iterable[tuple[int, Any]] | None:
    """Open a file as numbered records. Returns None if it is not JSON, Parquet or a table."""
    suffix = path.suffix.lower()
    if suffix == ".parquet":
        return enumerate(read_parquet(path), start=1)
    if _is_json(path):
        return read_records(path, findings)
    if suffix in (*UNREAD_SUFFIXES, *TAGGED_SUFFIXES) or findings.options.format == "conll":
        return None
    return read_spreadsheet(path, findings)


def _from_exports(folder: Path, files: list[Path], findings: Findings) -> Iterator[Sentence]:
    findings.explain(folder, f"its {len(files)} file(s) are read as one, and the labels of a text add up.")
    for other in sorted(folder.glob("[!.]*")):
        if other.suffix.lower() in (*TAGGED_SUFFIXES, *UNREAD_SUFFIXES) or (
            other.is_dir() and export_files(other)
        ):
            with findings.at(other, 1):
                findings.note("unused", "only the folder's own JSON files and tables are read as one")
    parsed = []
    for file in files:
        own = parse_records(file, (records := _records(file, findings)) or (), findings)
        if records is None or (own.sentences and files[1:]):
            raise UserError(
                f"{file}: only the exports of labelling tools and tables are read as one. Name each file "
                "after its split, as in train.jsonl, or give one file."
            )
        # Each file may number its texts from 1.
        texts = [
            text._replace(document=text.document and f"{file.name}/{text.document}") for text in own.texts
        ]
        parsed.append(own._replace(texts=texts))
    return _sentences(parsed, findings)


def _sentences(files: list[Parsed], findings: Findings) -> Iterator[Sentence]:
    yield from (sentence for own in files for sentence in own.sentences)
    texts = joined_texts([text for own in files for text in own.texts], findings)
    if all(own.format in (DOCCANO, SPREADSHEET) for own in files):
        note_empty_tail(texts, findings)
    for text in texts:
        yield from marked_sentences(text, findings)


def _with_denials(sentence: Sentence, path: Path) -> Sentence:
    """Move the spans of the type "no event" from the sentence's triggers to `denied`."""
    if not (denied := {span for span, name in sentence.triggers if means_no_event(name)}):
        return sentence
    triggers = tuple(trigger for trigger in sentence.triggers if not means_no_event(trigger.type))
    for span, name in triggers:
        if span in denied:
            raise UserError(
                f"{location(path)}: in the document {sentence.document!r:.60}, "
                f"{span.text(sentence.words)!r:.60} is labelled both {name!r:.60} and no event. Remove one."
            )
    return replace(sentence, triggers=triggers, denied=tuple(sorted(denied)))


def _in_order(sentence: Sentence) -> Sentence:
    """Sort a sentence's spans, which each format lists in its own order."""
    triggers, negatives = (
        tuple(sorted(sentence.triggers)),
        sentence.negatives and tuple(sorted(sentence.negatives)),
    )
    if (triggers, negatives) == (sentence.triggers, sentence.negatives):
        return sentence
    return replace(sentence, triggers=triggers, negatives=negatives)


def _is_json(path: Path) -> bool:
    if path.suffix.lower() in JSON_SUFFIXES:
        return True
    with path.open("rb") as file:
        return bool(_OPENS_A_RECORD.match(file.read(1024)))
