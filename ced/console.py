"""Where messages and progress bars go. Results go to standard output, and all else here."""

import logging
import math
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from itertools import zip_longest
from typing import TextIO

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

# Markup is off because messages quote users' text, in which "[red]" is not a style.
stderr = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)

_MAX_FRACTION_TERM = 1000


@contextmanager
def logging_at(level: int, name: str = "ced") -> Iterator[None]:
    logger = logging.getLogger(name)
    earlier = logger.level
    logger.setLevel(level)
    try:
        yield
    finally:
        logger.setLevel(earlier)


def progress_bar(shown: bool = True) -> Progress:
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
        console=stderr if shown else Console(quiet=True),
        disable=not shown,
    )


def printable(text: str) -> str:
    """Users' text with its control characters spelt out, so that it cannot command the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", lambda found: ascii(found[0])[1:-1], text)


def show_value(value: object) -> str:
    """A setting's value as one would type it: 0.8, but 20/21 where six digits would round it."""
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, float):
        return str(value)
    decimal = f"{value:g}"
    if math.isfinite(value) and float(decimal) != value:
        fraction = Fraction(value).limit_denominator(_MAX_FRACTION_TERM)
        if float(fraction) == value and abs(fraction.numerator) <= _MAX_FRACTION_TERM:
            return str(fraction)
    return decimal


def stacked(key: str) -> str:
    """A setting's key as a narrow heading."""
    return key.replace(".", "\n")


def print_table(
    headings: list[str],
    rows: Iterable[Iterable[object]],
    left: Collection[int] = (),
    file: TextIO | None = None,
) -> None:
    """Columns are flush right, but for those numbered in `left`. A heading may have several lines.

    Rich's own table takes over a millisecond for each row, and a sweep may have 10,000.
    """
    # The headings end on one line, so they are laid out from there upwards.
    top = list(zip_longest(*(reversed(text.split("\n")) for text in headings), fillvalue=""))[::-1]
    body = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*top, *body, strict=True)]

    def line(cells: Iterable[str]) -> str:
        gaps = ((cell, " " * (width - cell_len(cell))) for cell, width in zip(cells, widths, strict=True))
        return "  ".join(cell + gap if n in left else gap + cell for n, (cell, gap) in enumerate(gaps))

    console = Console(file=file, highlight=False, force_jupyter=False)
    console.out("\n".join(map(line, top)), style="bold")
    rule = box.SIMPLE_HEAD.substitute(console.options).head_row_horizontal
    console.out("\n".join([rule * cell_len(line(top[0])), *map(line, body)]))
