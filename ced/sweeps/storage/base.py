"""Where a sweep's files lie: in a folder, or in a bucket."""

import os
from abc import abstractmethod
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from ced.files import Folder, Json, Store
from ced.lease import Lease, last_holder
from ced.training.run_folder import RunFolder, locked, require_usable

if TYPE_CHECKING:
    from ced.sweeps.storage.s3 import Access

# The folder of the drivers' notes, which comes before the manifest.
DRIVERS = "drivers"
# A trial's earlier attempt may still be alive, until Ray ends its worker.
_PATIENCE_SECONDS = 180


class Storage(Store):
    @abstractmethod
    def sizes(self, name: str) -> dict[str, int]:
        """The bytes of each file at any depth within a folder, by the file's whole name."""

    @abstractmethod
    def move(self, name: str, target: str) -> None:
        """Move a file or a folder, which need not exist."""

    @abstractmethod
    def require_usable(self, manifest: str) -> None:
        """Refuse a place that cannot be reached, or that holds other things than a sweep."""

    @abstractmethod
    def open_run(self, identity: str, driver: str = "") -> AbstractContextManager[RunFolder]:
        """A folder on this node to go on with a trial in. Whatever is committed there is stored.

        `driver` is the name of the note of the driver that runs the trial.
        """

    def patient(self, is_patient: bool = True) -> Self:
        """The same storage for a running sweep, which would rather wait out a failure than end."""
        return self

    def access(self) -> "Access | None":
        """What a process on another host needs to reach it."""
        return None

    def leased(self) -> AbstractContextManager[Lease]:
        """Keep other drivers out."""
        return Lease(self, f"{DRIVERS}/").held()

    def last_driver(self) -> tuple[Json | None, bool]:
        """The note of the driver that runs or was killed, if any, and whether it runs."""
        return last_holder(self, f"{DRIVERS}/")

    def finished_run(self, identity: str) -> str | None:
        return next(iter(finished_runs(self.sizes(f"trials/{identity}"))), None)


def finished_runs(files: dict[str, int]) -> list[str]:
    """The folders with a result among a trial's files. From a bucket, they lie one level further down."""
    folders = [name.removesuffix("/result.json") for name in files if name.endswith("/result.json")]
    return sorted(folder for folder in folders if folder.count("/") <= 2)


@dataclass(frozen=True)
class Disk(Folder, Storage):
    """A folder, which on a cluster all nodes share."""

    def sizes(self, name: str) -> dict[str, int]:
        found = {}
        # A running trial removes files at any moment.
        with suppress(FileNotFoundError, NotADirectoryError), os.scandir(self.path / name) as entries:
            for entry in entries:
                with suppress(FileNotFoundError):
                    if not entry.is_dir():
                        found[f"{name}/{entry.name}"] = entry.stat().st_size
                    # W&B keeps many files, and links among them.
                    elif entry.name != "wandb":
                        found |= self.sizes(f"{name}/{entry.name}")
        return found

    def move(self, name: str, target: str) -> None:
        if (self.path / name).exists():
            (self.path / target).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).rename(self.path / target)

    def require_usable(self, manifest: str) -> None:
        require_usable(self.path, manifest, "sweep", [DRIVERS])

    def leased(self) -> AbstractContextManager[Lease]:
        return locked(self.path, prefix=f"{DRIVERS}/")

    def open_run(self, identity: str, driver: str = "") -> AbstractContextManager[RunFolder]:
        folder = self.path / "trials" / identity
        # A copy of a bucket may have uploads there that were cut off.
        if not (folder / "run.json").exists() and any(path.is_dir() for path in folder.glob("*")):
            folder /= "local"
        return nullcontext(RunFolder(folder, _PATIENCE_SECONDS, self.path / driver))
