"""A workbook's sheets as CSV, so that whatever reads a table reads a sheet."""

import csv
import io
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

from ced.errors import UserError, first_line

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


class Sheet(NamedTuple):
    name: str
    # Each is one string of CSV.
    rows: list[str]
    is_hidden: bool


def read_sheets(content: bytes, path: Path) -> Iterator[Sheet]:
    """Yield each sheet that has any cell."""
    import python_calamine as calamine

    tells_merges = ".ods" not in map(str.lower, path.suffixes)
    try:
        with calamine.CalamineWorkbook.from_filelike(io.BytesIO(content)) as workbook:
            kind, visible = calamine.SheetTypeEnum.WorkSheet, calamine.SheetVisibleEnum.Visible
            for about in (own for own in workbook.sheets_metadata if own.typ == kind):
                if (sheet := workbook.get_sheet_by_name(about.name, load_merged_cells=tells_merges)).end:
                    merged = sheet.merged_cell_ranges if tells_merges else []
                    cells = _unmerged(sheet.to_python(skip_empty_area=False), merged)
                    yield Sheet(about.name, _as_csv(cells), about.visible != visible)
    except calamine.CalamineError as error:
        raise UserError(
            f"{path}: this workbook cannot be read ({first_line(error)}). Save it again without a password, "
            "or as CSV."
        ) from None


def _unmerged(cells: list[list[Any]], merged: list[Any]) -> list[list[Any]]:
    """Repeat a cell that is merged over several rows, as a text is over the rows of its triggers."""
    for (top, left), (bottom, _) in merged:
        for row in cells[top + 1 : bottom + 1]:
            row[left : left + 1] = cells[top][left : left + 1]
    return cells


def _as_csv(cells: list[list[Any]]) -> list[str]:
    lines: list[str] = []
    csv.writer(SimpleNamespace(write=lines.append)).writerows(map(_shown, row) for row in cells)
    return lines


def _shown(cell: Any) -> str:
    """Write a cell as the spreadsheet shows it. It stores the id 7 and the word 2024 as floats."""
    if isinstance(cell, bool):
        return str(cell).upper()
    return f"{cell:.15g}" if isinstance(cell, float) else str(cell)
