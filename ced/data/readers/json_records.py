"""A file's lines, or its JSON records with their lines, within the limits."""

import gc
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ced.data.readers.containers import Node
from ced.data.readers.flaws import BrokenRecord, Findings
from ced.errors import UserError

# Of one line, or of one record in a JSON array.
MAX_CHARACTERS = 10_000_000
MAX_NESTING = 100
# As in "```" and "```tsv", around records that were copied from Markdown.
FENCE = re.compile(r"(```+|~~~+) ?\w*")
_DECODER = json.JSONDecoder()
# Between records: white space, and the punctuation of an array that holds them.
_BETWEEN_RECORDS = re.compile(r"[\s,\[\]\ufeff]*")
# Every other byte of UTF-16 is NUL in Latin script, and one of the others in Greek, Cyrillic, Hebrew, Arabic
# and Thai.
_HALF_OF_UTF_16 = b"\0\3\4\5\6\x0e"
_MAX_SHARE_OF_NUL = 0.05
FULL_OF_NUL = "is full of NUL or other controls, as UTF-16 and binary files are. Save the text as UTF-8."
_TOO_LONG = f"this is longer than {MAX_CHARACTERS:,} characters. Divide it into several."
_TOO_DEEP = f"this record nests too deeply: over {MAX_NESTING} levels. Remove it."


def read_lines(file: Node) -> list[str]:
    lines = file.read_text().split("\n")
    for number, line in enumerate(lines, start=1):
        if len(line) > MAX_CHARACTERS:
            raise UserError(f"{file.path}:{number}: {_TOO_LONG}")
    return lines


def decode_lines(lines: Iterable[bytes], name: Path | str) -> Iterator[str]:
    """Decode UTF-8 lines one at a time, keeping their line ends."""
    for number, line in enumerate(lines, start=1):
        try:
            text = line.decode("utf-8-sig" if number == 1 else "utf-8")
        except UnicodeDecodeError:
            raise UserError(f"{name}:{number}: this is not UTF-8 text. Save the file as UTF-8.") from None
        if len(line.translate(None, _HALF_OF_UTF_16)) < len(line) and is_full_of_nul(text):
            raise UserError(f"{name}:{number}: this {FULL_OF_NUL}")
        yield text


def is_full_of_nul(text: str) -> bool:
    """Say whether the text looks like UTF-16 or binary data. One stray NUL does not."""
    return sum(map(text.count, _HALF_OF_UTF_16.decode())) > max(1, len(text) * _MAX_SHARE_OF_NUL)


def json_records(lines: Iterator[str], path: Path, findings: Findings) -> Iterator[tuple[int, Any]]:
    """Read JSON line by line while each line is a record. An array or a longer record is read whole."""
    lines = ("\n" if line[:1] in "`~" and FENCE.fullmatch(line.strip()) else line for line in lines)
    for number, line in enumerate(lines, start=1):
        if not (text := line.strip()):
            continue
        try:
            record, end = _decode(text, 0) if text.startswith("{") else (None, 0)
        except BrokenRecord:
            end = 0
        if end == len(text):
            yield number, record
            continue
        # A line that is whole but broken is refused now, and not once a pipe has ended.
        is_whole = line.startswith("{") and text.endswith("}") and text.count("{") == text.count("}")
        yield from _records_in(line if is_whole else "".join([line, *lines]), path, findings, number)


def _records_in(text: str, path: Path, findings: Findings, line: int) -> Iterator[tuple[int, Any]]:
    """Each JSON record with the line it starts on, whether they stand one per line or in an array."""
    start = end = open_arrays = 0
    lines_above = line - 1
    while gap := _BETWEEN_RECORDS.match(text, end):
        open_arrays += gap[0].count("[") - gap[0].count("]")
        if gap.end() == len(text):
            break
        line += text.count("\n", start, gap.end())
        start, end = gap.end(), 0
        with findings.at(path, line):
            record, end = _decode(text, start, lines_above)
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


def _decode(text: str, start: int, lines_above: int = 0) -> tuple[Any, int]:
    try:
        record, end = _DECODER.raw_decode(text, start)
    except json.JSONDecodeError as error:
        raise BrokenRecord(
            f"this record is not valid JSON ({error.msg}: line {lines_above + error.lineno}, "
            f"column {error.colno}). Repair or remove it."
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
