"""Where a sweep's files lie. Names are relative, with slashes, and a file is written whole or not at all."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

from ced.files import write_bytes
from ced.runs import RunFolder, locked, require_usable

# A killed trial's lock may outlive it: until Ray ends its worker, or until NFS gives up on its node.
_PATIENCE_SECONDS = 180


class Storage(ABC):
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

    @abstractmethod
    def exclusive(self) -> AbstractContextManager[None]:
        """Keep other drivers out, where they could do harm."""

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
        require_usable(self.path, manifest, "sweep")

    def exclusive(self) -> AbstractContextManager[None]:
        return locked(self.path)

    def open_run(self, identity: str) -> AbstractContextManager[RunFolder]:
        folder = self.path / "trials" / identity
        # A copy of a bucket may have uploads there that were cut off.
        if not (folder / "run.json").exists() and any(path.is_dir() for path in folder.glob("*")):
            folder /= "local"
        return nullcontext(RunFolder(folder, _PATIENCE_SECONDS))
