"""Where a sweep's files lie. Names are relative, with slashes, and a file is written whole or not at all."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from ced.files import write_bytes
from ced.runs import RunFolder, is_locked, locked, require_usable

# The folder of the drivers' notes, which comes before the manifest.
DRIVERS = "drivers"
# A killed trial's lock may outlive it: until Ray ends its worker, or until NFS gives up on its node.
_PATIENCE_SECONDS = 180
# `ced status` holds the folder's lock for a moment, to see whether a driver does.
_SECONDS_FOR_A_LOOK = 1


class Storage(ABC):
    has_locks: ClassVar[bool] = False

    @abstractmethod
    def location(self, name: str = "") -> str: ...

    @abstractmethod
    def read(self, name: str) -> bytes | None: ...

    @abstractmethod
    def write(self, name: str, content: bytes) -> None: ...

    @abstractmethod
    def remove(self, name: str) -> None:
        """The file need not exist."""

    @abstractmethod
    def children(self, name: str) -> list[str]:
        """The names directly within a folder, sorted. The folder need not exist."""

    @abstractmethod
    def require_usable(self, manifest: str) -> None:
        """Refuse a place that cannot be reached, or that holds other things than a sweep."""

    def exclusive(self) -> AbstractContextManager[None]:
        """Keep other drivers out, if it has locks."""
        return nullcontext()

    def is_locked(self) -> bool | None:
        """Whether a driver holds it, or None if no lock can tell."""
        return None

    @abstractmethod
    def open_run(self, identity: str) -> AbstractContextManager[RunFolder]:
        """A folder on this node to go on with a trial in. Whatever is committed there is stored."""

    def finished_run(self, identity: str) -> str | None:
        """The name of the folder with a trial's result. From a bucket, that lies one level further down."""
        folder = f"trials/{identity}"
        if "result.json" in self.children(folder):
            return folder
        return next(iter(self._finished_uploads(identity)), None)

    def _finished_uploads(self, identity: str) -> list[str]:
        folder = f"trials/{identity}"
        uploads = [f"{folder}/{child}" for child in self.children(folder) if "." not in child]
        return [upload for upload in uploads if "result.json" in self.children(upload)]


@dataclass(frozen=True)
class Disk(Storage):
    """A folder, which on a cluster all nodes share. It rests on renaming and on locks."""

    path: Path
    has_locks = True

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

    def require_usable(self, manifest: str) -> None:
        require_usable(self.path, manifest, "sweep", [DRIVERS])

    def exclusive(self) -> AbstractContextManager[None]:
        return locked(self.path, _SECONDS_FOR_A_LOOK)

    def is_locked(self) -> bool | None:
        return is_locked(self.path)

    def open_run(self, identity: str) -> AbstractContextManager[RunFolder]:
        folder = self.path / "trials" / identity
        # A copy of a bucket may have uploads there that were cut off.
        if not (folder / "run.json").exists() and any(path.is_dir() for path in folder.glob("*")):
            folder /= "local"
        return nullcontext(RunFolder(folder, _PATIENCE_SECONDS))
