"""The errors that are reported as a message, without a traceback."""

import difflib
from collections.abc import Iterable


class UserError(Exception):
    """A mistake in the user's settings or files. The message says where it is and how to fix it."""


class TrainingError(Exception):
    """Training could not go on. The tasks finished before it are kept."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or nothing if none is near."""
    nearest = difflib.get_close_matches(word, list(known), n=1)
    return f" Did you mean '{nearest[0]}'?" if nearest else ""
