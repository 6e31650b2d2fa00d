"""What a report knows of one run, and the scores that follow from its counts by type."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Literal

from ced.config.stored import StoredSettings
from ced.data.groups import Groups
from ced.data.score import ByDocument
from ced.sweeps.storage.manifest import SweepManifest
from ced.training import run_folder
from ced.training.run_folder import TypeCounts

Status = Literal["finished", "running", "queued", "unfinished", "stopped", "failed", "missing", "unreadable"]
_RARE_SHARE = 0.25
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
    @property
    def by_document(self) -> Mapping[str, ByDocument]:
        return dict(self.tasks[-1].by_document.items())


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
    # If it is finished or stopped, the dev F1 after each task that it learnt.
    dev_f1: Sequence[float] = ()
    # The time of its finished tasks, as far as its folder tells.
    seconds: float = 0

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


def micro_f1(counts: Iterable[TypeCounts]) -> float:
    counts = list(counts)
    return 200 * sum(c.correct for c in counts) / max(1, sum(c.predicted + c.gold for c in counts))


def macro_f1(result: RunResult, task: int = -1) -> float | None:
    """The mean over the types that occur in the test split or are predicted, as in `ced evaluate`."""
    scores = [micro_f1([c]) for c in result.tasks[task].test_by_type.values() if c.gold or c.predicted]
    return fmean(scores) if scores else None


def rare_f1(result: RunResult, rare: Collection[str], task: int = -1) -> float | None:
    counts = [c for name, c in result.tasks[task].test_by_type.items() if name in rare]
    return micro_f1(counts) if any(c.gold for c in counts) else None


def rare_types(result: RunResult, below: int | None) -> dict[str, int]:
    """The training mentions of the types that have fewer than `below`, or else of the rarest quarter."""
    if not (result.training_mentions and result.tasks[-1].test_by_type):
        return {}
    # A published group may name a type that the corpus lacks.
    mentions = {
        name: result.training_mentions.get(name, 0)
        for name, counts in result.tasks[-1].test_by_type.items()
        if counts.gold or result.training_mentions.get(name)
    }
    if below is None and (ordered := sorted(mentions.values())):
        # Types that tie stay together, and the most frequent are never rare.
        below = min(ordered[math.ceil(_RARE_SHARE * len(ordered)) - 1] + 1, ordered[-1])
    return {name: count for name, count in mentions.items() if count < (below or 0)}
