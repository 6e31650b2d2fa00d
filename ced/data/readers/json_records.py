"""A file's lines, or its JSON records with their lines, within the limits."""

import gc
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ced.data.readers.flaws import BrokenRecord, Findings
from ced.errors import UserError
from ced.files import read_text

# Of one line, or of one record in a JSON array.
MAX_CHARACTERS = 10_000_000
MAX_NESTING = 100
_DECODER = json.JSONDecoder()
# Between records: white space, and the punctuation of an array that holds them.
_BETWEEN_RECORDS = re.compile(r"[\s,\[\]\ufeff]*")
# Every other byte of UTF-16 is NUL in Latin script, and one of the others in Greek, Cyrillic, Hebrew, Arabic
# and Thai.
_HALF_OF_UTF_16 = re.compile("[\0\3-\6\x0e]")
_MAX_SHARE_OF_NUL = 0.05
FULL_OF_NUL = "is full of NUL or other controls, as UTF-16 and binary files are. Save the text as UTF-8."
_TOO_LONG = f"this is longer than {MAX_CHARACTERS:,} characters. Divide it into several."
_TOO_DEEP = f"this record nests too deeply: over {MAX_NESTING} levels. Remove it."


def read_lines(path: Path) -> list[str]:
    lines = read_text(path).split("\n")
    for number, line in enumerate(lines, start=1):
        if len(line) > MAX_CHARACTERS:
            raise UserError(f"{path}:{number}: {_TOO_LONG}")
    return lines


def decode_lines(lines: Iterable[bytes], name: Path | str) -> Iterator[str]:
    """Decode UTF-8 lines one at a time, keeping their line ends."""
    for number, line in enumerate(lines, start=1):
        try:
            text = line.decode("utf-8-sig" if number == 1 else "utf-8")
        except UnicodeDecodeError:
            raise UserError(f"{name}:{number}: this is not UTF-8 text. Save the file as UTF-8.") from None
        if is_full_of_nul(text):
            raise UserError(f"{name}:{number}: this {FULL_OF_NUL}")
        yield text


def is_full_of_nul(text: str) -> bool:
    """Say whether the text looks like UTF-16 or binary data. One stray NUL does not."""
    return len(_HALF_OF_UTF_16.findall(text)) > max(1, len(text) * _MAX_SHARE_OF_NUL)


def read_records(path: Path, findings: Findings) -> Iterator[tuple[int, Any]]:
    return records_in(read_text(path), path, findings)


def records_in(text: str, path: Path, findings: Findings, line: int = 1) -> Iterator[tuple[int, Any]]:
    """Each JSON record with the line it starts on, whether they stand one per line or in an array."""
    start = end = open_arrays = 0
    while gap := _BETWEEN_RECORDS.match(text, end):
        open_arrays += gap[0].count("[") - gap[0].count("]")
        if gap.end() == len(text):
            break
        line += text.count("\n", start, gap.end())
        start, end = gap.end(), 0
        with findings.at(path, line):
            record, end = _decode(text, start)
        if end:
            yield line, record
        elif (end := _after_broken_record(text, start)) < 0:
            return
    if open_arrays > 0:
        with findings.at(path, line):
            raise BrokenRecord("the array ends after this record without its ']'. The file may be cut short.")


def _after_broken_record(text: str, start: int) -> int:
    """Find where to go on: the next line, or in an indented array the next record at this indent."""
    line_start = text.rfind("\n", 0, start) + 1
    indent = text[line_start:start]
    return text.find(f"\n{indent}{{" if indent.isspace() else "\n", start)


def _decode(text: str, start: int) -> tuple[Any, int]:
    try:
        record, end = _DECODER.raw_decode(text, start)
    except json.JSONDecodeError as error:
        raise BrokenRecord(
            f"this record is not valid JSON ({error.msg}: line {error.lineno}, column {error.colno}). "
            "Repair or remove it."
        ) from None
    except RecursionError:
        raise BrokenRecord(_TOO_DEEP) from None
    except ValueError:
        raise BrokenRecord("this record holds too long a number. Remove it.") from None
    if end - start > MAX_CHARACTERS:
        raise BrokenRecord(_TOO_LONG)
    if _nests_too_deeply(record):
        raise BrokenRecord(_TOO_DEEP)
    return record, end


def _nests_too_deeply(record: Any) -> bool:
    level = [record] if isinstance(record, dict) else []
    for _ in range(MAX_NESTING):
        if not (level := gc.get_referents(*level)):  # The items of all these lists and objects, in one call.
            return False
    return any(isinstance(value, dict | list) for value in level)
