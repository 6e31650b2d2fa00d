"""booktabs tables, to be included in a paper."""

import re
from collections.abc import Iterator, Sequence

from ced.console import printable, stacked
from ced.reporting.document import Cell, Number, Quote, Section, Table

_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "#$%&_{}"}
    # After a line break, LaTeX would read [ and * as its arguments.
    | {character: "{" + character + "}" for character in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "`": r"\textasciigrave{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
    }
)
# A float cannot run over a page.
_ROWS_PER_FLOAT = 35
_WRAPPED_COLUMN = r"p{24em}"
_LONGEST_UNWRAPPED = 60


def render(sections: Sequence[Section]) -> str:
    blocks = [r"% These tables need \usepackage{booktabs,graphicx}."]
    for section in sections:
        blocks.append("\n".join(f"% {printable(text)}" for text in (section.title, *section.paragraphs)))
        for table in section.tables:
            if not table.rows:
                blocks.append(f"% {printable(' '.join([f'{table.title}.', *table.notes]))}")
            for start in range(0, len(table.rows), _ROWS_PER_FLOAT):
                notes = ["Continued."] if start else table.notes
                caption = " ".join([f"{table.title} ({section.title}).", *notes])
                blocks.append("\n".join(_float(table, start, caption)))
    return "\n\n".join(blocks) + "\n"


def _float(table: Table, start: int, caption: str) -> Iterator[str]:
    headings = table.headings
    yield r"\begin{table*}[tp]"
    yield r"\centering\small"
    yield r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
    yield rf"\begin{{tabular}}{{{''.join(_column(table, heading) for heading in headings)}}}"
    yield r"\toprule"
    yield " & ".join(map(_heading, headings)) + r" \\"
    yield r"\midrule"
    for index, row in enumerate(table.rows[start : start + _ROWS_PER_FLOAT], start):
        cells = [_cell(row[heading]) for heading in headings]
        yield " & ".join(rf"\textbf{{{cell}}}" if index == table.best else cell for cell in cells) + r" \\"
    yield r"\bottomrule"
    yield r"\end{tabular}}"
    yield rf"\caption{{{_escape(caption)}}}"
    yield r"\end{table*}"


def _column(table: Table, heading: str) -> str:
    if heading not in table.text_headings:
        return "r"
    return _WRAPPED_COLUMN if any(len(str(row[heading])) > _LONGEST_UNWRAPPED for row in table.rows) else "l"


def _heading(heading: str) -> str:
    lines = [_escape(line) for line in stacked(heading).split("\n")]
    return lines[0] if len(lines) == 1 else r"\shortstack{" + r"\\".join(lines) + "}"


def _cell(cell: Cell) -> str:
    if isinstance(cell, Number):
        spread = rf"{{\scriptsize$\,\pm\,${cell.spread_digits}}}" if cell.spread is not None else ""
        return cell.digits.replace("-", "$-$") + spread
    if isinstance(cell, Quote):
        return rf"{_escape(cell.before)} \textbf{{{_escape(cell.trigger)}}} {_escape(cell.after)}".strip()
    return "--" if cell is None else _escape(str(cell))


def _escape(text: str) -> str:
    return re.sub("-(?=-)", "-{}", printable(text).translate(_ESCAPES))  # Two hyphens would become a dash.
