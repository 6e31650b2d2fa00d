"""From a file's records, which may be JSON, Parquet or a table's rows, to sentences and marked texts."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from ced.data.readers import annotation_tools, detection, predictions, research, tag_tables
from ced.data.readers.bio import parse_tagged_tokens
from ced.data.readers.flaws import BrokenRecord, Findings
from ced.data.readers.marks import MarkedText
from ced.data.readers.spreadsheet import by_role, joined_rows, parse_row
from ced.data.readers.values import Record, optional_id, require_whole_characters, split_keys, words_of
from ced.data.sentence import MAX_TRIGGER_WORDS, Sentence, WordSpan

_MIXED = "the file mixes labelled and unlabelled records. Part them."
# A record with a text or tokens, and no keys but these, is of no format in particular and has no labels.
_NO_LABELS = {"id", "meta"}
_TOKENISED = {
    detection.MAVEN: research.parse_maven,
    detection.WINDOWS: research.parse_window,
    detection.DYGIE: research.parse_dygie,
    detection.RAMS: research.parse_rams,
    detection.OMNIEVENT: research.parse_omnievent,
}
_MARKED = {
    detection.LABEL_STUDIO: annotation_tools.parse_label_studio,
    detection.FLAT_LABEL_STUDIO: annotation_tools.parse_flat_label_studio,
    detection.PRODIGY: annotation_tools.parse_prodigy,
    detection.DOCCANO: annotation_tools.parse_doccano,
    detection.PREDICTIONS: predictions.parse_prediction,
}


class Parsed(NamedTuple):
    format: detection.Format | None
    sentences: list[Sentence]
    # These become sentences once the records of each text are added up.
    texts: list[MarkedText]
    # The line of each sentence.
    lines: list[int]
    # Whether the file is one document, and does not say so itself.
    is_one_document: bool = False


def parse_records(path: Path, found: Iterable[tuple[int, Any]], findings: Findings) -> Parsed:
    first_flaw, by_record = len(findings.flaws), findings.options.version == 1
    records = only_objects(path, found, findings)
    chosen, records = (None, records) if by_record else detection.format_of_file(path, records, findings)
    if chosen is detection.DOCCANO:
        records = annotation_tools.without_lookalike_keys(list(records))
    elif chosen is detection.SPREADSHEET:
        records = by_role(list(records), path, findings)
    elif chosen is detection.WORD_ROWS:
        return _from_word_rows(list(records), path, findings)
    parsed, rows = Parsed(chosen, [], [], []), list[MarkedText]()
    lists_negatives, unlisted = False, dict[int, None]()
    for line, record in records:
        with findings.at(path, line):
            own = detection.format_of_record(record) if by_record else chosen
            sentences, texts = _parse(record, own, path, line, findings)
            if research.says_fully_labelled(record):
                sentences = [replace(sentence, fully_labelled=True) for sentence in sentences]
                texts = [text._replace(fully_labelled=True) for text in texts]
            for sentence in sentences:
                if parsed.sentences and parsed.sentences[0].labelled != sentence.labelled:
                    raise BrokenRecord(_MIXED)
                _check_spans(sentence, findings)
                lists_negatives |= bool(sentence.negatives)
                if sentence.negatives is None:
                    unlisted[line] = None
            parsed.sentences.extend(sentences)
            parsed.lines.extend([line] * len(sentences))
            (rows if own is detection.SPREADSHEET else parsed.texts).extend(texts)
    texts = annotation_tools.with_task_texts(parsed.texts, path, findings) + joined_rows(rows, path, findings)
    if parsed.sentences and parsed.sentences[0].labelled and texts and not any(t.reviewed for t in texts):
        with findings.at(path, texts[0].line):
            raise BrokenRecord(_MIXED)
    for line in unlisted if lists_negatives else ():
        with findings.at(path, line):
            findings.note("unlisted", "it has no 'negative_triggers'")
    findings.flaws[first_flaw:] = sorted(findings.flaws[first_flaw:], key=lambda flaw: flaw.line)
    return parsed._replace(texts=texts)


def texts_of(record: Record) -> list[str]:
    """Return the text that a labelled record's format finds in it, or nothing if it fits no format."""
    if not (own := detection.format_of_record(record)) or own is detection.WORD_ROWS:
        return []
    if own is detection.LABEL_STUDIO and not record.keys() & {"annotations", "completions"}:
        return []  # Without marks, which of its fields is the text would be a guess.
    sentences, texts = _parse(record, own, Path(), 1, findings := Findings(is_silent=True))
    texts = annotation_tools.with_task_texts(texts, Path(), findings)
    return [own.text for own in sentences] or [own.text for own in texts[:1]]


def _from_word_rows(rows: list[tuple[int, Record]], path: Path, findings: Findings) -> Parsed:
    parsed = Parsed(detection.WORD_ROWS, [], [], [])
    findings.formats[detection.WORD_ROWS.title] = None
    for line, sentence in tag_tables.word_sentences(rows, path, findings) if rows else ():
        with findings.at(path, line):
            _check_spans(sentence, findings)
            parsed.sentences.append(sentence)
            parsed.lines.append(line)
    return parsed


def only_objects(path: Path, found: Iterable[tuple[int, Any]], findings: Findings) -> detection.Records:
    for line, record in found:
        if isinstance(record, dict):
            yield line, record
        else:
            with findings.at(path, line):
                raise BrokenRecord("this is not a JSON object. Write one object per line.")


def _parse(
    record: Record, own: detection.Format | None, path: Path, line: int, findings: Findings
) -> tuple[list[Sentence], list[MarkedText]]:
    # Label Studio's flat export has no key of its own for a task that nobody labelled.
    if own is None or not (own.has_keys(record) or own is detection.FLAT_LABEL_STUDIO):
        return _without_labels(record, own, path, line, findings)
    findings.formats["OneIE" if own is detection.WINDOWS and "sent_id" in record else own.title] = None
    if own in _TOKENISED:
        return _TOKENISED[own](record, findings), []
    if own in _MARKED:
        return [], _MARKED[own](record, path, line, findings)
    if own is detection.HUGGING_FACE:
        return [parse_tagged_tokens(record, path, line, findings)], []
    if own is detection.SPREADSHEET:
        return [], [parse_row(record, path, line)]
    raise detection.misfit(record, None)


def _without_labels(
    record: Record, expected: detection.Format | None, path: Path, line: int, findings: Findings
) -> tuple[list[Sentence], list[MarkedText]]:
    keys, document = record.keys() - _NO_LABELS - split_keys(tuple(record)).keys(), optional_id(record, "id")
    if keys == {"text"} and isinstance(record["text"], str):
        require_whole_characters(record["text"], "text")
        return [], [MarkedText(path, line, document, record["text"], [], reviewed=False)]
    if keys == {"tokens"}:
        findings.formats[detection.HUGGING_FACE.title] = None
        return [
            Sentence(document or findings.document_at(path, line), words_of(record), (), labelled=False)
        ], []
    raise detection.misfit(record, expected)


def _check_spans(sentence: Sentence, findings: Findings) -> None:
    gold: dict[WordSpan, set[str]] = {}
    for trigger in sentence.triggers:
        findings.check_trigger(trigger, sentence.words, gold)
    for span in (sentence.negatives or ()) if len(sentence.words) > MAX_TRIGGER_WORDS else ():
        findings.check_length(span)
    for span in sorted(gold.keys() & (sentence.negatives or ())):
        findings.note("contradicted", f"{span.text(sentence.words)!r:.60} is both")
