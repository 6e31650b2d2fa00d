"""One kind of table from all sections, with means and standard deviations in columns of their own."""

import csv
import io
from collections.abc import Sequence

from ced.console import printable
from ced.reports.document import Cell, Number, ReportSection, Row

_FORMULA_MARKS = ("=", "+", "-", "@")


def render(sections: Sequence[ReportSection]) -> str:
    rows: list[Row] = [
        {"section": number, **section.shared, "table": table.csv_title or table.title, **row, **table.totals}
        for number, section in enumerate(sections, start=1)
        for table in section.tables
        for row in table.rows
    ]
    spreads = [{f"{k} sd": c.spread_digits for k, c in row.items() if isinstance(c, Number)} for row in rows]
    has_spread = {key for spread in spreads for key, digits in spread.items() if digits}
    columns = []
    for heading in dict.fromkeys(heading for row in rows for heading in row):
        columns += [heading, *has_spread.intersection([f"{heading} sd"])]

    text = io.StringIO()
    writer = csv.DictWriter(text, columns, extrasaction="ignore", lineterminator="\n")
    if rows:
        writer.writeheader()
    for row, spread in zip(rows, spreads, strict=True):
        writer.writerow({heading: _field(cell) for heading, cell in row.items()} | spread)
    return text.getvalue()


def _field(cell: Cell) -> str | int | None:
    if isinstance(cell, Number):  # Always a decimal: a spreadsheet would read 10/11 as a date.
        return format(cell.value, cell.style).removeprefix("+")
    if cell is None or isinstance(cell, int):
        return cell
    text = printable(str(cell))
    # A spreadsheet would run it as a formula.
    return "'" + text if text.lstrip().startswith(_FORMULA_MARKS) else text
