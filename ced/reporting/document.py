"""A report before it has a format. Every string in it is plain text, which each format must escape."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean, stdev
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import matplotlib.figure


@dataclass(frozen=True)
class Number:
    value: float
    style: str = ".2f"
    # The standard deviation.
    spread: float | None = None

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
    # Each has the same keys, which are the headings. With no row, the notes say why.
    rows: Sequence[Row]
    notes: Sequence[str] = ()
    # The index of a row to emphasise.
    best: int | None = None

    @cached_property
    def headings(self) -> list[str]:
        """A column with nothing in it is left out."""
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
class Section:
    title: str
    paragraphs: Sequence[str]
    # What its runs have in common, for a format that joins the sections.
    shared: Row = field(default_factory=dict)
    # Each with the name by which it is asked for.
    parts: Sequence[tuple[str, Table | Figure]] = ()

    @property
    def tables(self) -> list[Table]:
        return [part for _, part in self.parts if isinstance(part, Table)]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
