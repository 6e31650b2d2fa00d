"""A report before it has a format. Every string in it is plain text, which each format must escape."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import fmean, stdev
from typing import TYPE_CHECKING

from ced.console import show_value

if TYPE_CHECKING:
    import matplotlib.figure


@dataclass(frozen=True)
class Number:
    value: float
    style: str = ".2f"
    # The standard deviation.
    spread: float | None = None
    # The best of its column.
    is_best: bool = False

    @staticmethod
    def mean_of(values: Iterable[float | None], style: str = ".2f") -> "Number | None":
        if not (known := [value for value in values if value is not None]):
            return None
        return Number(fmean(known), style, stdev(known) if len(known) > 1 else None)

    @property
    def digits(self) -> str:
        return format(self.value, self.style)

    @property
    def spread_digits(self) -> str:
        return "" if self.spread is None else f"{self.spread:.2f}"

    def __str__(self) -> str:
        return self.digits + ("" if self.spread is None else f" ± {self.spread_digits}")


class SettingValue(Number):
    """A setting's value, which is shown as it was typed, such as 20/21."""

    @property
    def digits(self) -> str:
        return show_value(self.value)


@dataclass(frozen=True)
class Quote:
    """A sentence with its trigger set off."""

    before: str
    trigger: str
    after: str

    def __str__(self) -> str:
        return f"{self.before} [{self.trigger}] {self.after}".strip()


Cell = str | int | Number | Quote | None
Row = dict[str, Cell]


@dataclass(frozen=True)
class Table:
    title: str
    # The rows' keys are the headings. If there is no row, the notes say why.
    rows: Sequence[Row]
    notes: Sequence[str] = ()
    # The index of the row that is best on dev.
    best: int | None = None
    # By heading: a note that is added only if its column is shown.
    column_notes: Mapping[str, str] = field(default_factory=dict)
    # Advice and working notes, which a paper's caption leaves out.
    remarks: Sequence[str] = ()
    # The columns that a paper leaves out unless they are chosen.
    working: Collection[str] = ()
    # Each row's name, which can replace its method and the columns of its settings, `keys`.
    names: Sequence[str] = ()
    keys: Sequence[str] = ()
    is_named: bool = False
    # Where the names are too long to show, the users' labels, which go beside the columns of `keys`.
    labels: Sequence[str] = ()
    # Figures about the whole table, which the notes tell in words. CSV has no notes, and gives them columns.
    totals: Row = field(default_factory=dict)
    # The caption and the label that the user gave, for LaTeX.
    caption: str | None = None
    label: str | None = None
    # What CSV's `table` column says, if not the title. Programs select by it, so it never changes.
    csv_title: str | None = None

    @property
    def explanation(self) -> list[str]:
        return [*self.notes, *(note for key, note in self.column_notes.items() if key in self.headings)]

    @property
    def all_notes(self) -> list[str]:
        return [*self.explanation, *self.remarks]

    @cached_property
    def headings(self) -> list[str]:
        """The headings of the columns that have anything in them."""
        return [key for key in (self.rows or [{}])[0] if any(row[key] is not None for row in self.rows)]

    @cached_property
    def text_headings(self) -> set[str]:
        return {key for key in self.headings if any(isinstance(row[key], str | Quote) for row in self.rows)}


@dataclass(frozen=True)
class Figure:
    title: str
    caption: str
    canvas: "matplotlib.figure.Figure"


@dataclass(frozen=True)
class ReportSection:
    title: str
    paragraphs: Sequence[str]
    # What its runs have in common, for a format that joins the sections.
    shared: Row = field(default_factory=dict)
    # Each part with the name by which `--only` selects it.
    parts: Sequence[tuple[str, Table | Figure]] = ()

    @property
    def tables(self) -> list[Table]:
        return [part for _, part in self.parts if isinstance(part, Table)]


def mark_best(rows: Sequence[Row], highest: Iterable[str], lowest: Iterable[str] = ()) -> None:
    """Mark the best of these rows in each of these columns. Values that are shown alike tie."""
    for key, sign in (dict.fromkeys(highest, 1) | dict.fromkeys(lowest, -1)).items():
        cells = [(row, cell) for row in rows if isinstance(cell := row.get(key), Number)]
        if len(shown := {sign * float(cell.digits) for _, cell in cells}) > 1:
            top = max(shown)
            for row, cell in cells:
                row[key] = replace(cell, is_best=sign * float(cell.digits) == top)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
