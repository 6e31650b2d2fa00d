"""From a report's sections to text. Each format escapes every string, so users' text stays text."""

from collections.abc import Callable, Sequence

from ced.reports.document import ReportSection
from ced.reports.formats import csv, html, latex, markdown, terminal

FORMATS: dict[str, Callable[[Sequence[ReportSection]], str]] = {
    "terminal": terminal.render,
    "markdown": markdown.render,
    "latex": latex.render,
    "csv": csv.render,
    "html": html.render,
}
SUFFIXES = {".txt": "terminal", ".md": "markdown", ".tex": "latex", ".csv": "csv", ".html": "html"}
