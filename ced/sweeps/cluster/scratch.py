"""A private temporary folder for Ray and its workers, with a path short enough for their sockets."""

import logging
import os
import platform
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ced.errors import TrainingError, UserError, is_disk_full

logger = logging.getLogger(__name__)

MIN_FREE_BYTES = 32 * 2**20
# A socket's path may have 107 bytes, and Ray adds up to 68. W&B and multiprocessing add fewer.
_MAX_PATH_BYTES = 39


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Yield a folder within TMPDIR, which is removed afterwards. Raises `TrainingError` if that is full."""
    require_temporary_space()
    with ExitStack() as stack:
        folder = stack.enter_context(_private_folder(_temporary_root()))
        if len(os.fsencode(folder)) > _MAX_PATH_BYTES:
            # Only the link lies in /tmp, which on a compute node is often small.
            link = stack.enter_context(_private_folder("/tmp")) / "tmp"
            link.symlink_to(folder)
            folder = link
        try:
            yield folder
        except (UserError, TrainingError):
            raise
        except Exception:
            require_temporary_space()  # On a full disk Ray fails in many ways, and names no folder.
            raise
        try:
            require_temporary_space()
        except TrainingError as error:  # The work has ended, but this explains Ray's complaints on the way.
            logger.warning("%s", error)


def require_temporary_space() -> None:
    """Refuse a full TMPDIR. It writes a file, since the disk's free space says nothing of a quota."""
    root = _temporary_root()
    try:
        with tempfile.TemporaryFile(dir=root) as file:
            file.write(bytes(MIN_FREE_BYTES))
    except OSError as error:
        if not is_disk_full(error):
            raise
        raise TrainingError(
            f"the temporary folder {root} on {platform.node()} is full. Free some space there, or set "
            "TMPDIR to a folder on another disk."
        ) from None


def _temporary_root() -> str:
    """TMPDIR, even if it is full. `tempfile` would then silently choose another, such as the working one."""
    chosen = Path(os.environ.get("TMPDIR") or "/tmp").absolute()
    return str(chosen) if os.access(chosen, os.W_OK) else tempfile.gettempdir()


@contextmanager
def _private_folder(parent: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="ced-", dir=parent, ignore_cleanup_errors=True) as folder:
        yield Path(folder)
