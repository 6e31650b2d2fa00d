"""From one split's file or folder to sentences, in whichever format it is."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ced.data.brat import read_brat
from ced.data.conll import read_conll
from ced.data.findings import BrokenRecord, Findings
from ced.data.formats import parser_for
from ced.data.lines import read_lines, read_records
from ced.data.records import Sentence, Span
from ced.errors import UserError

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
TAGGED_SUFFIXES = (".conll", ".bio", ".iob", ".iob2")
CONLL_SUFFIXES = (*TAGGED_SUFFIXES, ".tsv", ".txt")
_OPENS_A_RECORD = re.compile(rb'(\xef\xbb\xbf)?[\s\[]*\{\s*"\w')


def read_sentences(path: Path, findings: Findings | None = None) -> list[Sentence]:
    findings = findings or Findings()
    with findings.of_split():
        if path.is_dir() or path.suffix == ".ann":
            sentences = read_brat(path, findings)
        elif _is_json(path):
            sentences = _read_json(path, findings)
        else:
            sentences = read_conll(path, read_lines(path), findings)
        # Formats list a sentence's spans in different orders.
        ordered = [
            replace(
                s, triggers=tuple(sorted(s.triggers)), negatives=s.negatives and tuple(sorted(s.negatives))
            )
            for s in sentences
        ]
    if not ordered:
        raise UserError(f"{path}: this holds no sentence. Fill it or remove it.")
    return ordered


def _is_json(path: Path) -> bool:
    if path.suffix.lower() in JSON_SUFFIXES:
        return True
    with path.open("rb") as file:
        return bool(_OPENS_A_RECORD.match(file.read(1024)))


def _read_json(path: Path, findings: Findings) -> Iterator[Sentence]:
    labelled, lists_negatives, unlisted = None, False, dict[int, None]()
    for line, record in read_records(path, findings):
        with findings.at(path, line):
            name, parse = parser_for(record)
            sentences = parse(record, findings)
            findings.formats[name] = None
            for sentence in sentences:
                if labelled not in (None, sentence.labelled):
                    raise BrokenRecord("the file mixes labelled and unlabelled records. Part them.")
                labelled = sentence.labelled
                _check_spans(sentence, findings)
                lists_negatives |= bool(sentence.negatives)
                if sentence.negatives is None:
                    unlisted[line] = None
            yield from sentences
    for line in unlisted if lists_negatives else ():
        with findings.at(path, line):
            findings.note("unlisted", "it has no 'negative_triggers'")


def _check_spans(sentence: Sentence, findings: Findings) -> None:
    gold: dict[Span, set[str]] = {}
    for trigger in sentence.triggers:
        findings.check_types(trigger, sentence.words, gold)
    for span in sorted(gold.keys() & (sentence.negatives or ())):
        findings.note("contradicted", f"{span.text(sentence.words)!r:.60} is both")
