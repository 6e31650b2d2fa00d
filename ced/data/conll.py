"""CoNLL: a word on each line with its tag last, in IOB1, IOB2, IOBES or BILOU."""

import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from ced.data.findings import BrokenRecord, Findings
from ced.data.formats import checked_span
from ced.data.records import Sentence, Trigger

_TAG = re.compile(r"O|([BIMELSU])-\s*(\S.*)")
_DOCUMENT_ID = re.compile(r"#\s*(?:doc_id|newdoc id)\s*=\s*(.*)")
_METADATA = re.compile(r"#\s*\w[\w ]*=\s")
_NUMBER = re.compile(r"\d[\d.-]*")
_OPENING, _CLOSING = "BSU", "ELSU"


class _Row(NamedTuple):
    line: int
    columns: list[str]


def read_conll(path: Path, lines: list[str], findings: Findings) -> Iterator[Sentence]:
    findings.formats["CoNLL BIO"] = None
    blocks = list(_blocks(path, lines))
    column = _word_column([rows for _, rows in blocks])
    for document, rows in blocks:
        tags = []
        for row in rows:
            with findings.at(path, row.line):
                tags.append(_tag(row.columns))
        if len(tags) == len(rows):
            words = tuple(row.columns[column] for row in rows)
            with findings.at(path, rows[0].line):
                triggers = [
                    Trigger(checked_span(start, end, words), name) for start, end, name in _chunks(tags)
                ]
                yield Sentence(document, words, tuple(triggers))


def _blocks(path: Path, lines: list[str]) -> Iterator[tuple[str, list[_Row]]]:
    """Each sentence's rows with its document. Before any mark of a document, a sentence is one of its own."""
    document, rows = None, list[_Row]()
    for number, line in enumerate([*lines, ""], start=1):
        line = line.lstrip("\ufeff").strip(" \t")  # Files that were joined keep their byte-order marks.
        columns = re.split(" *\t[ \t]*" if "\t" in line else " +", line)
        named = _DOCUMENT_ID.match(line)
        if named or not line.strip() or columns[0] == "-DOCSTART-":
            if rows:
                yield document or f"{path.name}:{rows[0].line}", rows
            rows = []
            if line.strip():
                document = named[1] if named and named[1] else f"{path.name}:{number}"
        elif not _is_comment(line, columns, opens_sentence=not rows):
            rows.append(_Row(number, columns))


def _word_column(sentences: list[list[_Row]]) -> int:
    """The first that holds neither numbers alone, nor an id that stays the same throughout each sentence."""
    before_tag = min((len(row.columns) for rows in sentences for row in rows), default=1) - 1
    for column in range(before_tag - 1):
        cells = [[row.columns[column] for row in rows] for rows in sentences]
        is_number = all(_NUMBER.fullmatch(cell) for own in cells for cell in own)
        is_id = all(len(set(own)) == 1 for own in cells) and any(len(own) > 2 for own in cells)
        if not (is_number or is_id):
            return column
    return max(0, before_tag - 1)


def _is_comment(line: str, columns: list[str], opens_sentence: bool) -> bool:
    """`#` may be a word, and then it has a tag. Within a sentence, it always is one."""
    if not (opens_sentence and line.startswith("#")):
        return False
    return bool(_METADATA.match(line)) or not _TAG.fullmatch(columns[-1])


def _tag(columns: list[str]) -> tuple[str, str | None]:
    if len(columns) < 2:
        raise BrokenRecord(
            f"{columns[0]!r:.40} has no tag. In CoNLL, each line has a word, a space or tab, and its tag."
        )
    if not (tag := _TAG.fullmatch(columns[-1])):
        raise BrokenRecord(f"{columns[-1]!r:.40} is no tag. End each line with O, B-Type or I-Type.")
    return tag[1] or "O", tag[2]


def _chunks(tags: list[tuple[str, str | None]]) -> Iterator[tuple[int, int, str]]:
    for name, run in groupby(range(len(tags)), key=lambda index: tags[index][1]):
        if name is not None:
            first, *rest = run
            starts = [first, *(i for i in rest if tags[i][0] in _OPENING or tags[i - 1][0] in _CLOSING)]
            for start, end in zip(starts, [*starts[1:], first + len(rest) + 1], strict=True):
                yield start, end, name
