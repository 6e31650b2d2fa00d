"""What a report knows of one run."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ced.config.stored import StoredSettings
from ced.data.groups import Groups
from ced.sweeps.storage.manifest import SweepManifest
from ced.training import run_folder

Status = Literal["finished", "running", "queued", "unfinished", "stopped", "failed", "missing", "unreadable"]
# The tasks in the order learnt, and the seed.
Repeat = tuple[Groups, int]


class RunManifest(run_folder.Manifest):
    config: StoredSettings
    # Set by the reader: its features differ from those of the report's runs of the current version.
    is_outdated: bool = False

    @property
    def types(self) -> list[str]:
        return [name for task in self.task_types for name in task]

    @property
    def repeat(self) -> Repeat:
        return self.task_types, self.config.seed


class RunResult(RunManifest, run_folder.StoredResult):
    pass


@dataclass(frozen=True, eq=False)
class Sweep:
    folder: Path
    manifest: SweepManifest

    @property
    def is_search(self) -> bool:
        return self.manifest.search != "grid"


@dataclass(frozen=True)
class Run:
    folder: Path
    status: Status
    # Why it has no result.
    detail: str = ""
    # For a trial that has not begun, that of another order or seed of its setting, if one has.
    manifest: RunManifest | None = None
    # A trial's identity, and its values on its sweep's axes.
    listed_as: str = ""
    trial: str = ""
    # Every sweep that lists it.
    sweeps: tuple[Sweep, ...] = ()

    @property
    def identity(self) -> str:
        return self.listed_as or (self.manifest.identity if self.manifest else str(self.folder.resolve()))

    @property
    def is_outdated(self) -> bool:
        return bool(self.manifest and self.manifest.is_outdated)

    @property
    def is_baseline(self) -> bool:
        """Whether it ran only through a sweep's `include`, and so on none of its axes."""
        return bool(self.sweeps) and all(self.identity in sweep.manifest.included for sweep in self.sweeps)


@dataclass(frozen=True)
class FinishedRun:
    folder: Path
    result: RunResult
