"""A run's folder, and the keys that its JSON files must have. Importing this loads no torch."""

import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from ced.config.keys import flatten
from ced.config.relevance import is_bookkeeping
from ced.data.score import DOCUMENT_GROUPS, Score
from ced.errors import DamagedFile, UserError, is_disk_full
from ced.files import Folder, Json, Store, final_name, guarded, remove_partials, write_bytes, write_json
from ced.lease import Lease, is_note
from ced.manifests import Record, parse_record
from ced.training import migrate

RUN_FORMAT = 1
# A task is unlearnt if F1 on its own types is below this, on at least so many mentions.
UNLEARNT_F1, _MIN_MENTIONS_TO_MISS = 5, 5

_EPOCHS = "checkpoints/epochs.zip"
# The start of the names of the lease's notes.
_LEASE = ".lease-"
# What file managers leave in a folder that its owner would call empty, and the lock of earlier releases.
_CLUTTER = {".DS_Store", "Thumbs.db", "desktop.ini", ".lock"}


class Manifest(Record):
    identity: str
    config: Any
    data_hash: str
    task_types: tuple[tuple[str, ...], ...] = Field(min_length=1)
    method_hash: str | None = None
    documents_hash: str | None = None
    feature_version: int
    replaced_defaults: dict[str, Any] = Field(default_factory=dict)

    @classmethod
    def migrated(cls, stored: Json) -> Json:
        return migrate.run_manifest(stored)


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


_ByGroup = Annotated[list[int], Field(min_length=DOCUMENT_GROUPS, max_length=DOCUMENT_GROUPS)]


class _Task(Record):
    hardware: dict[str, Any]
    test: _Score
    test_by_type: dict[str, TypeCounts] = Field({})
    # Only of the last task. Earlier releases did not record it.
    by_document: dict[Literal["dev", "test"], tuple[_ByGroup, _ByGroup]] = Field({})


class _F1(_Score):
    f1: float


class _TaskToGoOnFrom(_Task):
    dev: _F1
    test: _F1
    seconds: float


class _StoredProgress(Record):
    tasks: list[_TaskToGoOnFrom] = Field(min_length=1)


class StoredResult(Manifest):
    dev_f1: list[float]
    test_f1: list[float]
    score_matrix: list[list[float]]
    backward_transfer: float | None
    forward_transfer: float | None
    seconds: float
    candidates: Literal["listed", "tags", "content_words", "all_words"]
    counts: dict[Literal["train", "dev", "test"], _Counts] = Field(min_length=3)
    training_mentions: dict[str, int] = Field({})
    tasks: list[_Task] = Field(min_length=1)
    # The bytes of the run's other files. Earlier releases did not record them.
    file_sizes: dict[str, int] = Field({})

    @model_validator(mode="after")
    def _has_every_task(self) -> Self:
        count = len(self.task_types)
        is_triangle = [len(row) for row in self.score_matrix] == list(range(1, count + 1))
        if not (is_triangle and len(self.dev_f1) == len(self.test_f1) == len(self.tasks) == count):
            raise ValueError(f"it does not hold the scores of {count} task(s)")
        return self

    def new_and_old(self, task: int) -> tuple[Score, Score]:
        """The test scores after this task, from 0: on the types that it brought, and on the earlier ones."""
        scores: tuple[list[Score], list[Score]] = [], []
        for name, counts in self.tasks[task].test_by_type.items():
            scores[name not in self.task_types[task]].append(
                Score(counts.correct, counts.predicted, counts.gold)
            )
        return Score.total(scores[0]), Score.total(scores[1])

    @property
    def unlearnt_tasks(self) -> list[int]:
        """The tasks, from 1, right after which the model found next to none of their types' test mentions."""
        suspects = [task for task, row in enumerate(self.score_matrix) if row[-1] < UNLEARNT_F1]
        return [task + 1 for task in suspects if self.new_and_old(task)[0].gold >= _MIN_MENTIONS_TO_MISS]


RECORDS: dict[str, type[Record]] = {
    "run.json": Manifest,
    "progress.json": _StoredProgress,
    "result.json": StoredResult,
}


def contents(folder: Path) -> set[str]:
    """The names in a folder, with a half-written file under its final name, and without the lease's notes."""
    return {name for name in map(final_name, Folder(folder).children("")) if not is_note(name, _LEASE)}


def require_usable(folder: Path, manifest: str, kind: str, scratch: Iterable[str] = ()) -> None:
    """Refuse an --out that holds anything but a folder of this kind, before time is spent on encoding."""
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    if not existing.is_dir():
        raise UserError(f"{existing} is a file. Give --out a folder.")
    if not os.access(existing, os.R_OK | os.W_OK):
        raise UserError(f"{existing} cannot be written. Use another --out.")
    if contents(folder) - {manifest, *scratch} - _CLUTTER and not (folder / manifest).exists():
        raise UserError(f"{folder} holds other files than a {kind}. Give --out a new or empty folder.")


@contextmanager
def locked(
    folder: Path, patience: float = 0, prefix: str = _LEASE, is_wanted: Callable[[], bool] = lambda: True
) -> Iterator[Lease]:
    """Create the folder and hold its lease. If that is lost, every write below it raises `LeaseLost`."""
    with ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            lease = stack.enter_context(Lease(Folder(folder), prefix, is_wanted).held(patience))
        except OSError as error:
            if is_disk_full(error):
                raise
            raise UserError(f"{folder} cannot be written: {error.strerror}. Use another --out.") from None
        remove_partials(folder, "[!.]*")  # The hidden ones are notes that others are writing.
        with guarded(folder, lease.require_held):
            yield lease


def require_uncut(store: Store, prefix: str, result: StoredResult, sizes: dict[str, int]) -> None:
    """Refuse a finished run with a file that has lost its end. One that is gone was deleted on purpose."""
    for name, size in result.file_sizes.items():
        # A network file system may list the size that a file had a moment ago.
        if sizes.get(prefix + name, size) < size and len(content := store.read(prefix + name) or b"") < size:
            raise DamagedFile(
                f"{store.location(prefix + name)}: this file is damaged, as it has {len(content):,} of its "
                f"{size:,} bytes. Restore it."
            )


@dataclass(frozen=True)
class RunFolder:
    """Reads and writes one run. A task counts once progress.json names it, and the run with result.json."""

    path: Path
    # The seconds to wait for another writer to end.
    patience: float = 0
    # For a trial, its driver's note. A trial whose driver was replaced must make way for the new driver's.
    driver: Path | None = None

    @property
    def model(self) -> Path:
        return self.path / "model"

    def checkpoint(self, task: int) -> Path:
        return self.path / "checkpoints" / f"task-{task}"

    @property
    def epochs(self) -> str:
        """Where the checkpoint within a task lies."""
        return str(self.path / _EPOCHS)

    def read_epochs(self) -> bytes | None:
        return Folder(self.path).read(_EPOCHS)

    def write_epochs(self, content: bytes) -> None:
        Folder(self.path).write(_EPOCHS, content)

    def remove_epochs(self) -> None:
        Folder(self.path).remove(_EPOCHS)

    def begun_runs(self) -> list[Json]:
        """Return its run.json in a list, which is empty if the run has not begun."""
        return [stored] if (stored := self._read("run.json")) else []

    def require_same_run(self, manifest: Json) -> None:
        require_usable(self.path, "run.json", "run")
        stored = self._read("run.json")
        if stored and stored.get("identity") != manifest["identity"]:
            raise UserError(
                f"{self.path} holds a different run ({_differences(stored, manifest)}). "
                "Use another --out, or the same settings to resume."
            )

    @contextmanager
    def claimed(self, manifest: Json) -> Iterator[Json]:
        """Start or resume the run that the manifest describes. Yields the manifest as first stored."""
        self.require_same_run(manifest)
        with locked(self.path, self.patience, is_wanted=(self.driver or self.path).exists):
            self.require_same_run(manifest)
            remove_partials(self.path, "*/**/*")
            stored = self._read("run.json")
            if stored is None:
                stored = {"format": RUN_FORMAT, "wandb_id": uuid.uuid4().hex[:12], **manifest}
                write_json(self.path / "run.json", stored)
            yield stored

    def result(self) -> Json | None:
        return self._read("result.json")

    def finished_tasks(self) -> list[Json]:
        return (self._read("progress.json") or self.result() or {"tasks": []})["tasks"]

    def history(self) -> list[Json]:
        """The rows of the finished tasks. A task that was cut short is logged again."""
        if not (finished := len(self.finished_tasks())):
            return []
        path = self.path / "history.jsonl"
        with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
            rows = [row for row in map(json.loads, path.read_bytes().splitlines()) if row["task"] <= finished]
            # A task's last row has its scores, and the others have an epoch each.
            if self.result() or sum("epoch" not in row for row in rows) == finished:
                return rows
        raise DamagedFile(f"{path} is damaged. Restore it.")

    def commit_task(self, tasks: list[Json], history: list[Json]) -> None:
        """Record the finished tasks. The last one's checkpoint must already be written."""
        self.write_lines("history.jsonl", history)
        # On one line, as indenting makes Python's encoder ten times slower.
        self.write_lines("progress.json", [{"format": RUN_FORMAT, "tasks": tasks}])
        shutil.rmtree(self.checkpoint(len(tasks) - 1), ignore_errors=True)

    def commit_result(self, result: Json) -> Json:
        """Record the run as finished, once the model is written. Returns the result as it is stored."""
        files = [*self.model.iterdir(), *self.path.glob("*.jsonl"), *self.path.glob("*.safetensors")]
        sizes = {file.relative_to(self.path).as_posix(): file.stat().st_size for file in sorted(files)}
        write_json(self.path / "result.json", {"format": RUN_FORMAT, **result, "file_sizes": sizes})
        (self.path / "progress.json").unlink()
        shutil.rmtree(self.path / "checkpoints")
        return json.loads((self.path / "result.json").read_bytes())

    def write_lines(self, name: str, rows: Iterable[Json]) -> None:
        write_bytes(self.path / name, "".join(json.dumps(row) + "\n" for row in rows).encode())

    def _read(self, name: str) -> Json | None:
        content = Folder(self.path).read(name)
        return None if content is None else parse_record(content, self.path / name, RECORDS[name])[0]


def _differences(stored: Json, wanted: Json) -> str:
    was, now = flatten(stored.get("config", {})), flatten(wanted["config"])
    changed = [key for key in now if was.get(key, now[key]) != now[key] and not is_bookkeeping(key)]
    parts = [f"its {key} is {was[key]}, not {now[key]}" for key in changed[:3]]
    if stored.get("data_hash") != wanted["data_hash"]:
        parts.insert(0, "its corpus has other content")
    elif len({run["documents_hash"] for run in (stored, wanted) if "documents_hash" in run}) > 1:
        parts.insert(0, "its corpus has other document ids")
    if stored.get("method_hash") != wanted.get("method_hash") and was.get("method") == now["method"]:
        parts.insert(0, "its method has other code")
    return "; ".join(parts) or "its settings differ"
