"""The second job: opening a file as numbered records, whether it is JSON, Parquet, Arrow or a table."""

import re
from collections.abc import Iterable
from itertools import islice
from typing import Any

from ced.data.readers import spreadsheet, tag_tables
from ced.data.readers.arrow import ARROW_SUFFIXES, read_columns
from ced.data.readers.containers import Node, refuse_pointer
from ced.data.readers.csv_rows import find_header, read_rows, text_lines
from ced.data.readers.flaws import Findings
from ced.data.readers.json_records import json_records
from ced.errors import UserError

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson", ".jsonlines")
TABLE_SUFFIXES = (".csv", ".tsv", *ARROW_SUFFIXES)
TAGGED_SUFFIXES = (".conll", ".bio", ".iob", ".iob2")
UNREAD_SUFFIXES = (".docx", ".pdf", ".spacy", ".pkl", ".7z", ".rar", ".zst", ".z01", ".001")
_OPENS_A_RECORD = re.compile(rb'(\xef\xbb\xbf)?[\s\[]*\{\s*"\w')

# Each with the line or row that it starts on.
Numbered = Iterable[tuple[int, Any]]


def open_records(file: Node, findings: Findings, keeps_empty: bool = False) -> Numbered | None:
    """Open a file as records, which are read as they are needed. Returns None if it is plain text.

    Parquet's and Arrow's empty cells are dropped unless `keeps_empty`.
    """
    refuse_pointer(file)
    if file.suffix in ARROW_SUFFIXES:
        return enumerate(read_columns(file, keeps_empty), start=1)
    if is_json(file):
        return json_records(text_lines(file), file.path, findings)
    if file.suffix in (*UNREAD_SUFFIXES, *TAGGED_SUFFIXES) or findings.options.format == "conll":
        return None
    return _table_of_labels(file, findings)


def is_json(file: Node) -> bool:
    return file.suffix in JSON_SUFFIXES or (
        file.rows is None and bool(_OPENS_A_RECORD.match(file.read_bytes(1024)))
    )


def _table_of_labels(file: Node, findings: Findings) -> Numbered | None:
    header = find_header(lines := text_lines(file), spreadsheet.heads_labels)
    if has_tags := not header and findings.options.version > 1:
        header = find_header(lines := text_lines(file), tag_tables.heads_tags)
        if (
            header
            and file.suffix != ".csv"
            and tag_tables.is_conll(header, islice(text_lines(file), header.line, None))
        ):
            return None
    if header is None and file.suffix == ".csv":
        raise UserError(
            f"{file.path}: there is no header with the columns text, trigger and type. Name them so in the "
            "first row. The columns start and end can take the place of trigger. For a word in each row, "
            "name them sentence_id, word and tag."
        )
    if header is None:
        return None
    findings.explain(file.path, f"the header is on row {header.line}." if file.rows else str(header))
    if has_tags:
        rows = read_rows(lines, header, file.path, findings, is_row_a_line=header.separator == "\t")
        return tag_tables.with_lists(rows, file.path, findings)
    return spreadsheet.as_records(
        read_rows(lines, header, file.path, findings), header.names, file.path, findings
    )
