"""What surrounds each command. It exits with 2 for a mistake, 1 for failed work, and 128 + N for signal N."""

import atexit
import gc
import io
import logging
import os
import signal
import socket
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Annotated, NoReturn

import typer

import ced
from ced.console import logging_at, printable, stderr
from ced.errors import explanation
from ced.host import spare_full_collections

Overrides = Annotated[list[str] | None, typer.Argument(metavar="[key=value ...]")]

# Slurm's SIGKILL follows its SIGTERM after 30 s by default.
_SECONDS_TO_UNWIND = 20


def spare_collections(command: str | None) -> None:
    spare_full_collections()
    # Those commands run a user's method, whose open files the collections at exit may have to flush.
    if command not in ("train", "sweep", "learn", "verify"):
        atexit.register(gc.freeze)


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

    def end(number: int) -> NoReturn:
        word = "Terminated." if number == signal.SIGTERM else "Interrupted."
        stderr.print(word + " The finished tasks are kept, and the same --out resumes." * resumes)
        # An ordinary exit would wait for W&B, whose server may not be answering. So run only the part of
        # it that removes the libraries' temporary folders.
        weakref.finalize._exitfunc()  # type: ignore[attr-defined]
        os._exit(128 + number)

    before = signal.signal(signal.SIGTERM, terminate)
    try:
        with _watchdog(end) if resumes else nullcontext():
            yield
    except BaseException as error:
        # Where Ray's processes got the signal too, unwinding can raise any error.
        if not (is_terminated or isinstance(error, KeyboardInterrupt)):
            raise
        end(signal.SIGTERM if is_terminated else signal.SIGINT)
    finally:
        signal.signal(signal.SIGTERM, before)


@contextmanager
def _watchdog(end: Callable[[int], None]) -> Iterator[None]:
    """Call `end` from another thread if the block has not ended soon after SIGTERM.

    If a cluster's head got the signal too, Ray blocks the main thread for a minute, and then exits with 1.
    """
    (reader, writer), has_ended = socket.socketpair(), threading.Event()

    def watch() -> None:
        with reader:
            while numbers := reader.recv(64):
                if signal.SIGTERM in numbers and not has_ended.wait(_SECONDS_TO_UNWIND):
                    end(signal.SIGTERM)

    with writer:
        writer.setblocking(False)
        before = signal.set_wakeup_fd(writer.fileno())
        threading.Thread(target=watch, daemon=True).start()
        try:
            yield
        finally:
            has_ended.set()
            signal.set_wakeup_fd(before)
