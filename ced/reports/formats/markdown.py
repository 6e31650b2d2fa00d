"""GitHub's Markdown."""

import html
import re
from collections.abc import Iterable, Sequence

from ced.console import printable
from ced.reports.document import Cell, Number, Quote, ReportSection, Table

# Besides the marks of emphasis, links, tables and maths: what would start an autolink or an emoji.
_ACTIVE = re.compile(r"[\\`*_\[\]|~$#@]|:(?=\S)|(?<=www)\.")


def render(sections: Sequence[ReportSection]) -> str:
    blocks = []
    for section in sections:
        blocks += [f"## {_escape(section.title)}", *map(_escape, section.paragraphs)]
        for table in section.tables:
            blocks += [f"### {_escape(table.title)}", _grid(table), _escape(" ".join(table.all_notes))]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _grid(table: Table) -> str:
    if not (headings := table.headings):
        return ""
    lines = [
        _line(map(_escape, headings)),
        _line("---" if h in table.text_headings else "---:" for h in headings),
    ]
    lines += [_line(_cell(row[heading]) for heading in headings) for row in table.rows]
    return "\n".join(lines)


def _line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _cell(cell: Cell) -> str:
    if isinstance(cell, Quote):
        return f"{_escape(cell.before)} **{_escape(cell.trigger)}** {_escape(cell.after)}".strip()
    text = "" if cell is None else _escape(str(cell))
    return f"**{text}**" if isinstance(cell, Number) and cell.is_best else text


def _escape(text: str) -> str:
    return html.escape(_ACTIVE.sub(r"\\\g<0>", printable(text)), quote=False)
