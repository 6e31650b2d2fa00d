"""What surrounds each command. It exits with 2 for a mistake, 1 for failed work, and 128 + N for signal N."""

import io
import logging
import os
import signal
import sys
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

import ced
from ced.console import logging_at, printable, stderr
from ced.errors import explanation

Overrides = Annotated[list[str] | None, typer.Argument(metavar="[key=value ...]")]


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        is_warning = record.levelno >= logging.WARNING
        stderr.print(
            "Warning: " * is_warning + printable(record.getMessage()), style="yellow" if is_warning else None
        )


@contextmanager
def explaining(level: int = logging.INFO, resumes: bool = False) -> Iterator[None]:
    logger, handler = logging.getLogger("ced"), _Messages()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A type's name need not fit the locale.
    logger.addHandler(handler)
    try:
        with logging_at(level), _ending_on_signals(resumes):
            yield
    except BrokenPipeError:
        raise  # Typer ends a closed pipe quietly.
    except Exception as error:
        if not (message := explanation(error)):
            raise
        stderr.print(f"Error: {printable(message)}", style="red")
        raise typer.Exit(2 if isinstance(error, ced.UserError) else 1) from None
    finally:
        logger.removeHandler(handler)


@contextmanager
def _ending_on_signals(resumes: bool) -> Iterator[None]:
    """SIGTERM unwinds the command as Ctrl-C does. Either ends it with one line."""
    is_terminated = False

    def terminate(*_: object) -> None:
        nonlocal is_terminated
        if not is_terminated:  # Slurm sends several, and a later one would cut the cleaning up short.
            is_terminated = True
            raise KeyboardInterrupt  # Ray would turn a subclass into this.

    before = signal.signal(signal.SIGTERM, terminate)
    try:
        yield
    except BaseException as error:
        # Where Ray's processes got the signal too, unwinding can raise any error.
        if not (is_terminated or isinstance(error, KeyboardInterrupt)):
            raise
        word, status = ("Terminated.", 143) if is_terminated else ("Interrupted.", 130)
        stderr.print(word + " The finished tasks are kept, and the same --out resumes." * resumes)
        # An ordinary exit would wait for W&B, whose server may not be answering. So run only the part of
        # it that removes the libraries' temporary folders.
        weakref.finalize._exitfunc()  # type: ignore[attr-defined]
        os._exit(status)
    finally:
        signal.signal(signal.SIGTERM, before)
