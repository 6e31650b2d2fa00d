"""A run's folder. Nothing here imports torch, so that reading results stays light."""

import json
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from ced.errors import UserError, is_disk_full
from ced.files import PARTIAL_SUFFIX, Json, read_text, read_versioned, write_bytes, write_json
from ced.settings.keys import flatten
from ced.settings.relevance import is_bookkeeping

RUN_FORMAT = 1

_LOCK = ".lock"
# What file managers leave in a folder that its owner would call empty.
_CLUTTER = {".DS_Store", "Thumbs.db", "desktop.ini"}


def require_usable(folder: Path, manifest: str, kind: str, scratch: Iterable[str] = ()) -> None:
    """Refuse an --out that holds anything but a folder of this kind, before time is spent on encoding."""
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    if not existing.is_dir():
        raise UserError(f"{existing} is a file. Give --out a folder.")
    if not os.access(existing, os.R_OK | os.W_OK):
        raise UserError(f"{existing} cannot be written. Use another --out.")
    if folder.is_dir() and not (folder / manifest).exists():
        leftovers = {_LOCK, manifest + PARTIAL_SUFFIX, *scratch} | _CLUTTER
        if any(child.name not in leftovers for child in folder.iterdir()):
            raise UserError(f"{folder} holds other files than a {kind}. Give --out a new or empty folder.")


@contextmanager
def locked(folder: Path, patience: float = 0) -> Iterator[None]:
    """Create the folder and keep other processes from writing to it. A killed holder frees it."""
    lock = FileLock(folder / _LOCK, timeout=patience)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise UserError(
            f"another process is writing to {folder}. Wait for it, or use another --out."
        ) from None
    except OSError as error:
        if is_disk_full(error):
            raise
        raise UserError(f"{folder} cannot be written: {error.strerror}. Use another --out.") from None
    try:
        yield
    finally:
        lock.release()


def is_locked(folder: Path) -> bool | None:
    """None if this user may not write to the folder, and so cannot try its lock."""
    if not (folder / _LOCK).exists():
        return False
    try:
        with FileLock(folder / _LOCK, timeout=0.2):  # Another reader may be trying it too.
            return False
    except Timeout:
        return True
    except OSError:
        return None


@dataclass(frozen=True)
class RunFolder:
    """A task counts once progress.json names it, and the run once result.json is in place."""

    path: Path
    # The seconds to wait for another writer to end.
    patience: float = 0

    @property
    def model(self) -> Path:
        return self.path / "model"

    def checkpoint(self, task: int) -> Path:
        return self.path / "checkpoints" / f"task-{task}"

    def begun_runs(self) -> list[Json]:
        """Its run.json, if it has one."""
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
        with locked(self.path, self.patience):
            self.require_same_run(manifest)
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
        """The rows of the finished tasks. A task that was cut short is trained, and logged, again."""
        if not (finished := len(self.finished_tasks())):
            return []
        rows = map(json.loads, read_text(self.path / "history.jsonl").splitlines())
        return [row for row in rows if row["task"] <= finished]

    def commit_task(self, tasks: list[Json], history: list[Json]) -> None:
        """Call this once the last task's checkpoint is written."""
        self.write_lines("history.jsonl", history)
        write_json(self.path / "progress.json", {"format": RUN_FORMAT, "tasks": tasks})
        shutil.rmtree(self.checkpoint(len(tasks) - 1), ignore_errors=True)

    def commit_result(self, result: Json) -> Json:
        """Call this once the model is written. Returns the result as later readers will find it."""
        write_json(self.path / "result.json", {"format": RUN_FORMAT, **result})
        (self.path / "progress.json").unlink()
        shutil.rmtree(self.path / "checkpoints")
        return read_versioned(self.path / "result.json", RUN_FORMAT)

    def write_lines(self, name: str, rows: Iterable[Json]) -> None:
        write_bytes(self.path / name, "".join(json.dumps(row) + "\n" for row in rows).encode())

    def _read(self, name: str) -> Json | None:
        path = self.path / name
        return read_versioned(path, RUN_FORMAT) if path.exists() else None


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
