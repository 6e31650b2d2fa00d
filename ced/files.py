"""Reading users' text files, and writing files so that a kill leaves the old or the new one whole."""

import errno
import hashlib
import io
import json
import os
import re
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ced.errors import UserError, is_disk_full, short_repr

PARTIAL_SUFFIX = ".partial"
# Earlier releases put no writer's id into the name.
_PARTIAL_ENDING = re.compile(rf"(\.[0-9a-f]{{12}})?{re.escape(PARTIAL_SUFFIX)}$")
# A name has at most 255 bytes, and a character up to four. This leaves room for the ending.
_MAX_CHARACTERS_OF_A_PARTIAL = 58

Json = dict[str, Any]

# The checks that `guarded` has installed, by folder.
_guards: dict[Path, Callable[[], None]] = {}


def read_text(path: Path) -> str:
    try:
        return decode_text(path.read_bytes(), path)
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}. Check the path.") from None


def decode_text(content: bytes, path: Path, verbatim: bool = False) -> str:
    """Decode a UTF-8 file. `verbatim` keeps a byte-order mark and CRLF, for text that offsets point into."""
    try:
        return content.decode() if verbatim else io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}:{line}: this is not UTF-8 text. Save the file as UTF-8.") from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` once the block has ended without error.

    Each writer has a scratch file of its own. A killed writer's stays until `remove_partials` is called.
    """
    stem = path.name[:_MAX_CHARACTERS_OF_A_PARTIAL]
    partial = path.with_name(f"{stem}.{uuid.uuid4().hex[:12]}{PARTIAL_SUFFIX}")
    try:
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        _check_guards(path)
        partial.replace(path)
    except OSError as error:
        _check_guards(path)  # A process that took over may have removed the scratch file.
        if is_disk_full(error):
            error.filename = str(path)  # A failed write names no file.
        raise
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def guarded(folder: Path, check: Callable[[], None]) -> Iterator[None]:
    """Call `check` just before this process replaces any file below the folder. It raises to forbid that."""
    _guards[folder] = check
    try:
        yield
    finally:
        del _guards[folder]


def _check_guards(path: Path) -> None:
    for folder in path.parents:
        if check := _guards.get(folder):
            check()


def final_name(name: str) -> str:
    """The name that a scratch file was to get. Any other name stays as it is."""
    return _PARTIAL_ENDING.sub("", name)


def remove_partials(folder: Path, pattern: str) -> None:
    """Remove what killed writers left of the files that match. The caller holds their lease."""
    for partial in list(folder.glob(pattern + PARTIAL_SUFFIX)):
        partial.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)


def write_json(path: Path, content: Any) -> None:
    write_bytes(path, json_bytes(content))


def json_bytes(content: Any) -> bytes:
    return json.dumps(content, indent=1).encode() + b"\n"


def digest(content: Any) -> str:
    """A short hash of JSON-like content that does not depend on the order of keys."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


def as_path(given: Any) -> Path:
    """Return the path, or refuse a value that the system takes for none, such as a text of many lines."""
    try:
        os.lstat(Path(given))
    except (TypeError, ValueError, OSError) as error:
        if not isinstance(error, OSError) or error.errno == errno.ENAMETOOLONG:
            raise UserError(f"{short_repr(given)} is no path. Give a string or a pathlib.Path.") from None
    return Path(given)


def absolute(path: str | os.PathLike[str], relative_to: Path = Path()) -> Path:
    # Unlike Path.expanduser, this leaves "~name" alone if there is no such user.
    return (relative_to / os.path.expanduser(as_path(path))).resolve()  # noqa: PTH111


class Store(ABC):
    """Files by name, in a folder or a bucket. Names are relative, with slashes. A write is atomic."""

    @abstractmethod
    def location(self, name: str = "") -> str: ...

    @abstractmethod
    def read(self, name: str) -> bytes | None:
        """Return a file's content, or None if there is no such file."""

    @abstractmethod
    def write(self, name: str, content: bytes) -> None: ...

    @abstractmethod
    def remove(self, name: str) -> None:
        """Delete a file if it exists."""

    @abstractmethod
    def children(self, name: str) -> list[str]:
        """The names directly within a folder, sorted. The folder need not exist."""


@dataclass(frozen=True)
class Folder(Store):
    path: Path

    def location(self, name: str = "") -> str:
        return str(self.path / name)

    def read(self, name: str) -> bytes | None:
        with suppress(FileNotFoundError, NotADirectoryError):
            return (self.path / name).read_bytes()
        return None

    def write(self, name: str, content: bytes) -> None:
        (self.path / name).parent.mkdir(exist_ok=True)
        write_bytes(self.path / name, content)

    def remove(self, name: str) -> None:
        (self.path / name).unlink(missing_ok=True)

    def children(self, name: str) -> list[str]:
        with suppress(FileNotFoundError, NotADirectoryError):
            return sorted(child.name for child in (self.path / name).iterdir())
        return []
