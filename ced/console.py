"""Where messages and progress bars go. Results go to standard output, and all else here."""

import re

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

# Markup is off because messages quote users' text, in which "[red]" is not a style.
stderr = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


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
    """A setting's value as one would type it."""
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:g}" if isinstance(value, float) else str(value)
