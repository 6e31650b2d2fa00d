"""What a report knows of one run."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from ced.data.groups import Groups
from ced.settings.schema import Settings

Status = Literal["finished", "running", "queued", "unfinished", "stopped", "failed", "missing", "unreadable"]
# The tasks in the order learnt, and the seed.
Repeat = tuple[Groups, int]


class Record(BaseModel):
    """The fields of a stored file that a report uses."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class RunManifest(Record):
    identity: str
    config: Settings
    data_hash: str
    task_types: Groups = Field(min_length=1)
    method_hash: str | None = None
    documents_hash: str | None = None

    @property
    def types(self) -> list[str]:
        return [name for task in self.task_types for name in task]

    @property
    def repeat(self) -> Repeat:
        return self.task_types, self.config.seed


class _Counts(Record):
    mentions: int
    negatives: int


class _Score(Record):
    gold: int
    precision: float | None = None
    recall: float | None = None


# A large sweep has half a million of these, which as models would take 300 MB.
@dataclass(frozen=True, slots=True)
class TypeCounts:
    correct: int
    predicted: int
    gold: int


class _Task(Record):
    hardware: dict[str, Any]
    test: _Score
    test_by_type: dict[str, TypeCounts] = {}


class Result(RunManifest):
    dev_f1: list[float]
    test_f1: list[float]
    score_matrix: list[list[float]]
    backward_transfer: float | None
    forward_transfer: float | None
    seconds: float
    candidates: Literal["listed", "tags", "content_words", "all_words"]
    counts: dict[Literal["train", "dev", "test"], _Counts] = Field(min_length=3)
    training_mentions: dict[str, int] = {}
    tasks: list[_Task] = Field(min_length=1)

    @model_validator(mode="after")
    def _has_every_task(self) -> Self:
        count = len(self.task_types)
        is_triangle = [len(row) for row in self.score_matrix] == list(range(1, count + 1))
        if not (is_triangle and len(self.dev_f1) == len(self.test_f1) == len(self.tasks) == count):
            raise ValueError(f"it does not hold the scores of {count} task(s)")
        return self


class _Range(Record):
    kind: Literal["uniform", "loguniform", "int"]


class SweepManifest(Record):
    # The values of each identity, in the order in which the trials were proposed.
    trials: dict[str, dict[str, Any]]
    search: str = "grid"
    ranges: dict[str, _Range] = {}
    # The fixed baselines that ran beside the search.
    included: frozenset[str] = frozenset()
    names: dict[str, dict[str, Any]] = {}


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
    def is_baseline(self) -> bool:
        """Whether it ran only through a sweep's `include`, and so on none of its axes."""
        return bool(self.sweeps) and all(self.identity in sweep.manifest.included for sweep in self.sweeps)


@dataclass(frozen=True)
class FinishedRun:
    folder: Path
    result: Result
