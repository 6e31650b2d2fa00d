"""Aligned plain text."""

import io
import textwrap
from collections.abc import Sequence

from ced.console import print_table, printable, stacked
from ced.reports.document import ReportSection

_PROSE_WIDTH = 110


def render(sections: Sequence[ReportSection]) -> str:
    blocks = []
    for section in sections:
        title = printable(section.title)
        blocks.append("\n".join([title, "=" * len(title), *map(_wrapped, section.paragraphs)]))
        for table in section.tables:
            text, headings = io.StringIO(), table.headings
            if table.rows:
                rows = (["-" if row[h] is None else row[h] for h in headings] for row in table.rows)
                left = [index for index, heading in enumerate(headings) if heading in table.text_headings]
                print_table([stacked(heading) for heading in headings], rows, left, text)
            lines = [line.rstrip() for line in text.getvalue().splitlines()]
            blocks.append("\n".join([_wrapped(table.title), *lines, *map(_wrapped, table.all_notes)]))
    return "\n\n".join(blocks) + "\n"


def _wrapped(text: str) -> str:
    return textwrap.fill(printable(text), _PROSE_WIDTH, break_long_words=False, break_on_hyphens=False)
