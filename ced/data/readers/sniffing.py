"""Telling a labelled file from the notes, lists and scripts beside it, where its name does not tell."""

from itertools import islice

from ced.data.readers.brat import BRAT_SUFFIXES
from ced.data.readers.conll import is_mostly_tags
from ced.data.readers.containers import Node
from ced.data.readers.csv_rows import text_lines
from ced.data.readers.detection import FORMATS
from ced.data.readers.flaws import Findings
from ced.data.readers.records import UNREAD_SUFFIXES, open_records
from ced.errors import UserError

# How far into a file its labels are looked for.
_MAX_RECORDS = _MAX_LINES = 1000


def looks_labelled(file: Node) -> bool:
    if file.suffix in (*BRAT_SUFFIXES, *UNREAD_SUFFIXES):
        return file.suffix in BRAT_SUFFIXES
    try:
        records = open_records(file, Findings(is_silent=True))
        if records is None:
            return is_mostly_tags(islice(text_lines(file), _MAX_LINES))
        # A table that opens has a header that names its labels.
        return file.rows is not None or any(
            isinstance(record, dict) and own.has_keys(record) and own.has_labels(record)
            for _, record in islice(records, _MAX_RECORDS)
            for own in FORMATS
        )
    except UserError:
        return False
