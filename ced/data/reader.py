"""From one split's file or folder to sentences, in whichever format it is."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ced.data.brat import read_brat
from ced.data.conll import read_conll
from ced.data.findings import BrokenRecord, Findings
from ced.data.formats import parser_for, says_fully_labelled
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
        ordered = [_in_order(_with_denials(sentence, path)) for sentence in sentences]
    if not ordered:
        raise UserError(f"{path}: this holds no sentence. Fill it or remove it.")
    return ordered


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


def _read_json(path: Path, findings: Findings) -> Iterator[Sentence]:
    labelled, lists_negatives, unlisted = None, False, dict[int, None]()
    for line, record in read_records(path, findings):
        with findings.at(path, line):
            name, parse = parser_for(record)
            sentences = parse(record, findings)
            if says_fully_labelled(record):
                sentences = [replace(sentence, fully_labelled=True) for sentence in sentences]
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
