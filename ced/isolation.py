"""Calling a function in a new process. A process that has used a GPU keeps memory on it until it ends.

Unlike `multiprocessing`, this does not import the caller's script again, so that needs no `__main__` guard.
"""

import logging
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from ced import processes
from ced.errors import TrainingError

T = TypeVar("T")


class ProcessDied(TrainingError):
    """The helper process crashed or was killed."""


def call_in_new_process(function: Callable[..., T], *arguments: Any, timeout: float | None = None) -> T:
    """Returns what the function does, or raises what it raises. Its messages go to standard error."""
    # The module path is the caller's, so that both run the same copy of the code.
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    call = pickle.dumps((function, arguments, logging.getLogger("ced").getEffectiveLevel()))
    with tempfile.TemporaryDirectory() as scratch:
        answer = Path(scratch, "answer")
        command = [sys.executable, "-P", "-c", f"from {__name__} import _serve; _serve()", str(answer)]
        with subprocess.Popen(command, stdin=subprocess.PIPE, env=environment) as helper:
            try:
                helper.communicate(call, timeout)
            except BaseException:
                # Ranks that hang in NCCL would outlive the helper, and keep their cards.
                processes.kill(
                    processes.with_descendants(p for p in processes.children() if p.pid == helper.pid)
                )
                raise
        if helper.returncode:
            cause = ", as happens when memory runs out" * (helper.returncode == -signal.SIGKILL)
            raise ProcessDied(f"a helper process ended with the status {helper.returncode}{cause}.")
        result, error = pickle.loads(answer.read_bytes())
    if error:
        raise error
    return result


def _serve() -> None:
    try:
        function, arguments, level = pickle.load(sys.stdin.buffer)
        logging.getLogger("ced").setLevel(level)
        logging.getLogger("ced").addHandler(logging.StreamHandler())
        answer: tuple[Any, Exception | None] = (function(*arguments), None)
    except KeyboardInterrupt:
        sys.exit(130)  # The caller got it too, and says so.
    except Exception as error:
        error.add_note("In the helper process:\n" + "".join(traceback.format_tb(error.__traceback__)))
        answer = (None, error)
    Path(sys.argv[1]).write_bytes(pickle.dumps(answer))
