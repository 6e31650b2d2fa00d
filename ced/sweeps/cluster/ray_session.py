"""Starting or joining Ray. Ray reads its switches when imported, so it is imported only after them."""

import logging
import os
import secrets
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager, suppress
from pathlib import Path

from ced import processes
from ced.errors import UserError
from ced.sweeps.cluster.scratch import scratch_folder

PACKAGE = Path(__file__).parents[2]
SWITCHES = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled:",
    # The run folders are the record, so Ray's own result files would only be thrown away.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    # Nor is its own state ever restored, and saving it takes longer with every trial.
    "TUNE_GLOBAL_CHECKPOINT_S": "1e9",
    # Ctrl-C loses nothing, and need not wait for Ray to save its state.
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    # The sweep reports each failed trial itself, and keeps the traceback.
    "TUNE_PRINT_ALL_TRIAL_ERRORS": "0",
    # Ray's newer console output cannot be silenced, and it points to a folder that is thrown away.
    "RAY_AIR_NEW_OUTPUT": "0",
    # At Ray's usual niceness of 15, any other busy process starves the trials.
    "RAY_worker_niceness": "0",
}


def joins_cluster() -> bool:
    """Whether trials may run on other hosts: RAY_ADDRESS names a cluster, or the caller has connected."""
    connected = "ray" in sys.modules and sys.modules["ray"].is_initialized()
    return connected or os.environ.get("RAY_ADDRESS", "local") not in ("", "local")


@contextmanager
def ray_session() -> Iterator[None]:
    is_local = not joins_cluster()
    # On one host this keeps Ray's ports on loopback.
    switches = SWITCHES | ({"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"} if is_local else {})
    for name, value in switches.items():
        os.environ.setdefault(name, value)
    import ray

    if ray.is_initialized():
        yield
        return
    with scratch_folder() as scratch, ExitStack() as stack:
        stack.callback(ray.shutdown)
        with _keeping_sigterm_handler():
            if is_local:
                stack.enter_context(_local_ray(scratch))
            else:
                _join(os.environ["RAY_ADDRESS"])
        yield


@contextmanager
def _keeping_sigterm_handler() -> Iterator[None]:
    """Keep the caller's SIGTERM handler, which `ray.init` replaces with one that calls `sys.exit(15)`."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    except SystemExit as error:
        if error.code == signal.SIGTERM and callable(handler):
            signal.signal(signal.SIGTERM, handler)
            signal.raise_signal(signal.SIGTERM)
        raise
    finally:
        if callable(handler) and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)


@contextmanager
def _local_ray(scratch: Path) -> Iterator[None]:
    import ray

    _create_token()
    callers = processes.children()
    try:
        # Ray keeps its files under TMPDIR, unless RAY_TMPDIR is set, and its workers inherit the variable.
        # They import from where the driver does. Ray would put the working folder first, where anything
        # named ced would hide the package.
        module_path = os.pathsep.join([*map(os.path.abspath, sys.path), str(PACKAGE.parent)])
        with variable("TMPDIR", str(scratch)), variable("PYTHONPATH", module_path), chdir(scratch):
            try:
                ray.init(address="local", include_dashboard=False, logging_level=logging.ERROR)
            finally:
                started = processes.children() - callers
        yield
    finally:
        # Ray does not wait for its workers, and knows nothing of their ranks and W&B's helpers.
        remaining = processes.with_descendants(started)
        try:
            ray.shutdown()
        finally:
            processes.kill(remaining)
            processes.kill(processes.working_in(scratch))


def _create_token() -> None:
    """Create Ray's token file. Ray would announce doing so, in a line that no logging level hides."""
    path = Path.home() / ".ray" / "auth_token"
    if path.exists() or os.environ.keys() & {"RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"}:
        return
    with suppress(OSError):  # Another sweep was first, or else Ray says what is wrong.
        path.parent.mkdir(mode=0o700, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as file:  # Only its owner can read it.
            print(secrets.token_hex(32), end="", file=file, flush=True)
            path.hardlink_to(file.name)


@contextmanager
def variable(name: str, value: str) -> Iterator[None]:
    """Set an environment variable for the block."""
    tempfile.gettempdir()  # It remembers its first answer, which must outlast this block.
    before, os.environ[name] = os.environ.get(name), value
    try:
        yield
    finally:
        if before is None:
            del os.environ[name]
        else:
            os.environ[name] = before


def _join(address: str) -> None:
    import ray

    if "://" in address:
        raise UserError(
            f"a sweep's driver runs on one of the cluster's nodes, so it cannot use RAY_ADDRESS={address}. "
            "Send it there with `ray job submit`, or on a node set RAY_ADDRESS=auto."
        )
    try:
        # The workers run this copy of the code. But Ray puts the driver's folder first on their path, and
        # in a checkout that would bring back their own copy.
        with tempfile.TemporaryDirectory() as nowhere, chdir(nowhere):
            ray.init(logging_level=logging.ERROR, runtime_env={"py_modules": [str(PACKAGE)]})
    except ConnectionError:
        raise UserError(
            f"no Ray cluster answers at RAY_ADDRESS={address}. "
            "Start it, or unset the variable to sweep on this host."
        ) from None
