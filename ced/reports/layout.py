"""Fitting the tables to their reader: the columns, the rows' names, and LaTeX's caption and label."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from ced.errors import UserError, suggestion
from ced.reports.document import ReportSection, Row, Table


def with_columns(
    sections: Sequence[ReportSection], format: str, part: str, chosen: Sequence[str]
) -> list[ReportSection]:
    """The tables of `part` get the `chosen` columns, if there are any. Others get the format's usual ones."""
    known = {
        _plain(heading): heading
        for section in sections
        for name, table in section.parts
        if name == part and isinstance(table, Table)
        for heading in table.headings
    }
    for word in chosen:
        if _plain(word) not in known:
            choice = f"Choose from {', '.join(known.values())}." if known else "These runs give it no rows."
            raise UserError(
                f"the table '{part}' has no column '{word}'.{suggestion(word, known.values())} {choice}"
            )
    headings = [known[_plain(word)] for word in chosen]
    return _changed(sections, lambda name, table: _arranged(table, format, headings if name == part else []))


def with_caption(
    sections: Sequence[ReportSection], caption: str | None, label: str | None
) -> list[ReportSection]:
    if label is not None and not re.fullmatch(r"[A-Za-z0-9:._/-]+", label):
        raise UserError(f"'{label}' cannot be a label. Use letters, digits and : . _ / -, as in tab:main.")
    count = sum(bool(table.rows) for section in sections for table in section.tables)
    if count > 1 and (caption or label):
        raise UserError(
            f"--caption and --label are for one table, and this report has {count}. Choose one with --only, "
            "and give only the folders of one corpus and protocol."
        )
    return _changed(sections, lambda _, table: replace(table, caption=caption, label=label))


def _changed(sections: Sequence[ReportSection], change: Callable[[str, Table], Table]) -> list[ReportSection]:
    return [
        replace(section, parts=[(n, change(n, p) if isinstance(p, Table) else p) for n, p in section.parts])
        for section in sections
    ]


def _arranged(table: Table, format: str, chosen: Sequence[str]) -> Table:
    if not table.rows:
        return table
    headings = list(table.rows[0])
    if chosen:
        first = ["method"] * ("method" not in chosen)
        headings = [heading for heading in dict.fromkeys([*first, *chosen]) if heading in headings]
    elif format != "csv":
        hidden = set(table.working if format == "latex" else ())
        hidden.update(table.keys if table.is_named and not table.labels else ())
        headings = [heading for heading in headings if heading not in hidden]
    rows: list[Row] = [{heading: row[heading] for heading in headings} for row in table.rows]
    # Without the columns of their settings, rows of one method could not be told apart.
    has_keys = set(table.keys) <= set(headings)
    if table.names and (table.is_named or not has_keys):
        names = table.labels if table.labels and has_keys and format != "csv" else table.names
        for row, name in zip(rows, names, strict=True):
            row["name" if format == "csv" else "method"] = name
    return replace(table, rows=rows)


def _plain(heading: str) -> str:
    """Drop case, spaces and dashes, so that macro-f1 and task5 choose 'macro F1' and 'task 5'."""
    return re.sub(r"[\s_-]", "", heading.lower())
