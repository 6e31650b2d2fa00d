"""The feature cache's folder: the names of its files, and listing and clearing them without torch."""

import fcntl
import math
import os
import re
from contextlib import AbstractContextManager, suppress
from datetime import datetime
from pathlib import Path

import platformdirs

from ced.files import PARTIAL_SUFFIX, Folder, Json, final_name
from ced.lease import Lease, last_holder
from ced.models.table_file import DamagedTable, read_header

# Earlier releases wrote .npy files. They are listed only so that they can be cleared.
_OUR_NAME = re.compile(r"[0-9a-f]{16}\.(safetensors|npy)")
_DESCRIBED = ("corpus", "spans", "encoder", "revision", "layers", "precision", "feature_version")


def cache_folder() -> Path:
    return Path(os.environ.get("CED_CACHE") or platformdirs.user_cache_dir("ced")).absolute() / "features"


def table_path(key: str) -> Path:
    return cache_folder() / f"{key}.safetensors"


def writers_lock(path: Path) -> AbstractContextManager[Lease]:
    return Lease(*_lease_notes(path)).held(patience=math.inf)


def _lease_notes(path: Path) -> tuple[Folder, str]:
    return Folder(path.parent), _beside(path, ".lease-").name


def note_use(path: Path) -> None:
    with suppress(OSError):  # A read-only cache serves all the same.
        _beside(path, ".used").touch()


def list_cache() -> list[Json]:
    """The tables and the unfinished ones, the most recently used first."""
    entries = []
    for path in cache_folder().glob("*"):
        if _OUR_NAME.fullmatch(final_name(path.name)) and path.is_file() and not path.is_symlink():
            with suppress(FileNotFoundError):  # Another process has just finished or removed it.
                entries.append(_describe(path))
    return sorted(entries, key=lambda entry: entry["last_used"], reverse=True)


def remove(path: Path) -> str | None:
    """Delete a listed file, or say why it is kept."""
    try:
        # Taking the lease would write a file, and a full disk is the usual reason to clear the cache.
        if last_holder(*_lease_notes(path))[1]:
            return "a running process is writing it"
        with suppress(FileNotFoundError), path.open("r+b") as file:
            try:
                # On NFS, deleting a table would kill the trials that read it on other hosts.
                fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except (BlockingIOError, PermissionError):
                return "a running process reads it"
            path.unlink()
            if path.suffix != PARTIAL_SUFFIX:
                _beside(path, ".used").unlink()
    except OSError as error:
        return f"it cannot be deleted ({error.strerror})"
    return None


def _describe(path: Path) -> Json:
    status, (state, description) = path.stat(), _inspect(path)
    last_used = status.st_mtime
    with suppress(FileNotFoundError):
        last_used = max(last_used, _beside(path, ".used").stat().st_mtime)
    return {
        "file": str(path),
        "state": state,
        **{key: description.get(key) for key in _DESCRIBED},
        "bytes": status.st_size,
        "last_used": datetime.fromtimestamp(last_used).astimezone().isoformat(timespec="seconds"),
    }


def _inspect(path: Path) -> tuple[str, Json]:
    if path.suffix == PARTIAL_SUFFIX:
        return "unfinished", {}
    if path.suffix == ".npy":
        return "outdated", {}
    if not os.access(path, os.R_OK):
        return "unreadable", {}
    try:
        return "ready", read_header(path)[0]
    except DamagedTable:
        return "damaged", {}


def _beside(path: Path, suffix: str) -> Path:
    return path.with_name(path.name.partition(".")[0] + suffix)
