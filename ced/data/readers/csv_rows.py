"""CSV and TSV as people save them: with any usual separator, empty rows, a title or Markdown fences."""

import csv
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from ced.data.readers.containers import Node
from ced.data.readers.flaws import BrokenRecord, Findings
from ced.data.readers.json_records import FENCE, MAX_CHARACTERS, decode_lines
from ced.data.readers.values import plain_name

_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_MAX_LINES_ABOVE_HEADER = 30


class Header(NamedTuple):
    line: int
    separator: str
    names: list[str]
    # Whether a space follows each separator, as in "text, trigger, type".
    is_padded: bool

    def __str__(self) -> str:
        return f"the header is on line {self.line}, and {_SEPARATORS[self.separator]} part the columns."


def text_lines(file: Node) -> Iterator[str]:
    """Yield a file's lines with their ends. A sheet has one for each row, so that messages name the row."""
    return iter(file.rows) if file.rows is not None else stream_lines(file.lines(), file.path)


def stream_lines(lines: Iterable[bytes], name: Path) -> Iterator[str]:
    """Decode lines, which may also end in a carriage return alone."""
    parts = (part for line in lines for part in (line.splitlines(keepends=True) if b"\r" in line else [line]))
    return decode_lines(parts, name)


def find_header(lines: Iterator[str], is_header: Callable[[list[str]], bool]) -> Header | None:
    """Find the header and its separator. This consumes the lines up to and including the header."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CHARACTERS))
    for number, line in enumerate(islice(lines, _MAX_LINES_ABOVE_HEADER), start=1):
        for separator in _SEPARATORS:
            flat = " ".join(line[:10_000].splitlines())  # A sheet's row may hold line breaks.
            cells = next(csv.reader([flat], delimiter=separator, skipinitialspace=True), [])
            if is_header(names := [cell.strip() for cell in cells]):
                is_padded = len(names) > 1 and line.count(f"{separator} ") >= len(names) - 1
                return Header(number, separator, names, is_padded)
    return None


def read_rows(
    lines: Iterator[str], header: Header, path: Path, findings: Findings, is_row_a_line: bool = False
) -> Iterator[tuple[int, dict[str, str]]]:
    """The rows below the header, each with the line it starts on. Cells are as they were saved.

    With `is_row_a_line`, a quote that its line does not close is text, as the word " is in a table of words.
    """
    names = [name or f"column {number}" for number, name in enumerate(header.names, start=1)]
    plain = list(map(plain_name, header.names))
    with findings.at(path, header.line):
        if twice := [name for name in names if names.count(name) > 1]:
            raise BrokenRecord(f"two columns are called {twice[0]!r:.60}. Rename one.")
    taken, is_past_fence = list[str](), False
    source, line = _noting(lines, taken), header.line + 1
    parse = partial(csv.reader, delimiter=header.separator, skipinitialspace=header.is_padded, strict=True)
    reader = parse(source)
    while True:
        line, row = line + len(taken), None
        if is_row_a_line:
            reader = parse(islice(source, 1))
        taken.clear()
        with findings.at(path, line):
            if (cells := _next_row(reader, taken, header)) is None:
                return
            if any(map(str.strip, cells[len(names) :])):
                raise BrokenRecord(
                    f"this row has {len(cells)} cells, and the header has {len(names)}. Put double quotes "
                    f"round a cell that holds {_SEPARATORS[header.separator]}."
                )
            if not any(map(str.strip, cells)):
                continue
            if findings.options.version > 1 and FENCE.fullmatch("\n".join(cells).strip()):
                is_past_fence = True
            elif _repeats(cells, plain):  # Files that were joined repeat their header.
                is_past_fence = False
            elif is_past_fence:
                raise BrokenRecord("this line follows a Markdown fence. Remove the line, or the fence.")
            else:
                row = dict(zip(names, [*cells, *[""] * len(names)], strict=False))
        if row:
            yield line, row


def _noting(lines: Iterator[str], taken: list[str]) -> Iterator[str]:
    for line in lines:
        taken.append(line)
        yield line


def _next_row(reader: Iterator[list[str]], taken: list[str], header: Header) -> list[str] | None:
    """Read the next row, and append its source lines to `taken`."""
    try:
        return next(reader, None)
    except csv.Error as error:
        # Scripts write TSV without quoting, so in `"Stop," he said` the quotes belong to the text.
        cells = taken[0].rstrip("\r\n").split("\t")
        if header.separator == "\t" and len(taken) == 1 and len(cells) == len(header.names):
            return cells
        raise BrokenRecord(
            f"this row cannot be read ({error}). A cell that opens with a double quote must end with one, "
            "and double those within it."
        ) from None


def _repeats(cells: list[str], header: list[str]) -> bool:
    for cell, name in zip(cells, header, strict=False):
        if len(cell) >= 200 or plain_name(cell) != name:
            return False
    return True
