"""booktabs tables, to be included in a paper."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence

from ced.console import printable, stacked
from ced.reports.document import Cell, Figure, Number, Quote, ReportSection, Table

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
# pdfLaTeX has Greek only in formulas, which suits a lone letter such as the ρ of "ρ = 0.1".
_LONE_GREEK = re.compile(
    r"(?<![\u0370-\u03ff\u1f00-\u1fff])[α-ξπρσ-ωΓΔΘΛΞΠΣΦΨΩ](?![\u0370-\u03ff\u1f00-\u1fff])"
)
# A column of an ACL page is 219 pt wide, and a table may shrink by a sixth to fit it.
_COLUMN_POINTS, _CHARACTER_POINTS, _GAP_POINTS = 262, 4.6, 8
_HEADINGS = {"p": "$p$", "corrected p": "Corrected $p$"}
# A float cannot run over a page.
_ROWS_PER_FLOAT = 35
_WRAPPED_COLUMN = r"p{28em}"
_LONGEST_UNWRAPPED = 60


def render(sections: Sequence[ReportSection]) -> str:
    blocks = [r"% These tables need \usepackage{booktabs,graphicx}."]
    uses: Counter[str] = Counter()
    for section in sections:
        blocks.append("\n".join(f"% {printable(text)}" for text in (section.title, *section.paragraphs)))
        for name, part in section.parts:
            if isinstance(part, Figure):
                blocks.append(
                    f"% A caption for the figure {name}: {_escape(f'{part.title}. {part.caption}')}"
                )
                continue
            if comments := part.remarks if part.rows else [f"{part.title}.", *part.all_notes]:
                blocks.append(f"% {printable(' '.join(comments))}")
            uses[name] += bool(part.rows)
            label = part.label or f"tab:{name}" + f"-{uses[name]}" * (uses[name] > 1)
            for start in range(0, len(part.rows), _ROWS_PER_FLOAT):
                ending = (
                    rf"\caption{{Table~\ref{{{label}}}, continued.}}"
                    if start
                    else rf"\caption{{{_escape(_caption(part, section))}}}" + "\n" + rf"\label{{{label}}}"
                )
                blocks.append("\n".join(_float(part, start, ending)))
    return "\n\n".join(blocks) + "\n"


def _caption(table: Table, section: ReportSection) -> str:
    has_bold = any(isinstance(cell, Number) and cell.is_best for row in table.rows for cell in row.values())
    bold = ["The best value of each column is bold."] * has_bold
    runs = re.sub(r"^\d+\. ", "", section.title)  # A section's number means nothing in a paper.
    title = f"{table.title[:-1]}; {runs})." if table.title.endswith(")") else f"{table.title} ({runs})."
    return table.caption or " ".join([title, *table.explanation, *bold])


def _float(table: Table, start: int, ending: str) -> Iterator[str]:
    headings = table.headings
    environment = "table" if _width(table) <= _COLUMN_POINTS else "table*"
    yield rf"\begin{{{environment}}}[tp]"
    yield r"\centering\small\setlength{\tabcolsep}{4pt}"
    yield r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
    yield rf"\begin{{tabular}}{{{''.join(_column(table, heading) for heading in headings)}}}"
    yield r"\toprule"
    # Each deviation gets the room of its column's widest, which keeps the means' digits in line.
    widest = {h: max((_spread(row[h]) for row in table.rows), key=len) for h in headings}
    yield " & ".join(_centred(_heading(h)) if widest[h] else _heading(h) for h in headings) + r" \\"
    yield r"\midrule"
    for row in table.rows[start : start + _ROWS_PER_FLOAT]:
        yield " & ".join(_cell(row[heading], widest[heading]) for heading in headings) + r" \\"
    yield r"\bottomrule"
    yield r"\end{tabular}}"
    yield ending
    yield rf"\end{{{environment}}}"


def _width(table: Table) -> float:
    """Estimate the table's width, in points."""

    def characters(cell: Cell) -> float:
        return (
            len(cell.digits) + 0.9 * len(cell.spread_digits) + bool(cell.spread_digits)
            if isinstance(cell, Number)
            else len(str(cell or ""))
        )

    return sum(
        _GAP_POINTS
        + _CHARACTER_POINTS * max(*map(len, stacked(h).split("\n")), *(characters(r[h]) for r in table.rows))
        for h in table.headings
    )


def _column(table: Table, heading: str) -> str:
    if heading not in table.text_headings:
        return "r"
    return _WRAPPED_COLUMN if any(len(str(row[heading])) > _LONGEST_UNWRAPPED for row in table.rows) else "l"


def _heading(heading: str) -> str:
    if heading in _HEADINGS:
        return _HEADINGS[heading]
    if "." not in heading:
        return _escape(heading[0].upper() + heading[1:])
    return r"\shortstack{" + r"\\".join(_escape(line) for line in stacked(heading).split("\n")) + "}"


def _spread(cell: Cell) -> str:
    digits = cell.spread_digits if isinstance(cell, Number) else ""
    return digits and rf"{{\scriptsize$\,\pm\,${digits}}}"


def _centred(text: str) -> str:
    return rf"\multicolumn{{1}}{{c}}{{{text}}}"


def _cell(cell: Cell, widest: str) -> str:
    if isinstance(cell, Number):
        digits = re.sub(r"e\+?(-?)0*(\d+)", r"$\\times10^{\1\2}$", cell.digits)
        digits = re.sub("^([+-])", r"$\1$", digits)
        if len(spread := _spread(cell)) < len(widest):
            spread = rf"\rlap{{{spread}}}" * bool(spread) + rf"\phantom{{{widest}}}"
        return (rf"\textbf{{{digits}}}" if cell.is_best else digits) + spread
    if isinstance(cell, Quote):
        text = rf"{_escape(cell.before)} \textbf{{{_escape(cell.trigger)}}} {_escape(cell.after)}".strip()
        text = re.sub(r" (?=\.\.\.$)", "~", text)
        return re.sub(r" (?=[.,;:!?](?: |$))", "", text)  # A full stop is a word of its own in a corpus.
    if cell is None:
        return _centred("--") if widest else "--"
    return _escape(str(cell))


def _escape(text: str) -> str:
    text = re.sub("-(?=-)", "-{}", printable(text).translate(_ESCAPES))  # Two hyphens would become a dash.
    return _LONE_GREEK.sub(_formula, text)


def _formula(letter: re.Match[str]) -> str:
    name = unicodedata.name(letter[0]).split()[-1].lower().replace("lamda", "lambda")
    return rf"\ensuremath{{\{name.title() if letter[0].isupper() else name}}}"
