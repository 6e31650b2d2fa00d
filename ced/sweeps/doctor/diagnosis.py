"""What a check comes to."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from ced.errors import explanation, first_line
from ced.isolation import ProcessDied


class Finding(NamedTuple):
    # After a warning, training works but is slower or limited.
    status: Literal["ok", "warning", "failed", "skipped"]
    # What was seen. For a failure or a warning, the cause and then the fix.
    detail: str


def attempt(check: Callable[[], Finding], fix: str) -> Finding:
    """The check's finding. An error is a failure, with `fix` unless the error names its own."""
    try:
        return check()
    except TimeoutError:
        return Finding("failed", f"it did not end in time. {fix}")
    except ProcessDied as error:
        return Finding("failed", f"{error} {fix}")
    except Exception as error:
        return Finding("failed", explanation(error) or f"{type(error).__name__}: {first_line(error)}. {fix}")
