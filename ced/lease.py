"""A heartbeat lease, which keeps a second writer out of a folder or a bucket.

It needs no file locks, which many cluster file systems keep local to a node, and no clocks that agree. Each
process that wants the lease writes a note, and rewrites it every few seconds. It holds the lease once it has
seen no other note after writing its own. A note that stays unchanged while it is watched is removed.
"""

import logging
import os
import platform
import re
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError

from ced.errors import TrainingError, UserError
from ced.files import Json, Store, json_bytes

logger = logging.getLogger(__name__)

_BEAT_SECONDS = 4.0
# A holder loses the lease after this many missed beats. News is written at most this often per beat.
_BEATS_TO_EXPIRE, _POLLS_PER_BEAT = 5, 8


class LeaseTaken(UserError):
    """A live process holds the lease."""


class LeaseLost(TrainingError):
    """This process was silent for too long, and must not write any more."""


class _Note(BaseModel):
    """The fields that the protocol reads. The defaults are for the notes of earlier releases."""

    model_config = ConfigDict(extra="allow")

    host: str = "an unknown host"
    pid: int = 0
    # Equal for processes that can see each other's ids.
    process_table: str = ""
    seen: float = 0
    holds: bool = True
    # The notes that it has removed. Their writers have lost the lease, even if they write them again.
    replaced: list[str] = []


class Lease:
    """The notes are the files whose names are `prefix` and an id. The lease ends with `is_wanted()`."""

    def __init__(self, store: Store, prefix: str, is_wanted: Callable[[], bool] = lambda: True):
        self._store, self._prefix, self._is_wanted = store, prefix, is_wanted
        self.name = prefix + uuid.uuid4().hex
        # Set once a heartbeat has found that the lease is lost.
        self.is_lost = False
        self._note: Json = {"format": 1, "host": platform.node(), "pid": os.getpid(), "started": time.time()}
        self._note |= {"process_table": _process_table(), "holds": False, "replaced": []}
        self._has_news, self._has_ended = threading.Event(), threading.Event()

    @contextmanager
    def held(self, patience: float = 0) -> Iterator["Lease"]:
        """Raises `LeaseTaken` if a live process still holds it after `patience` seconds."""
        heart = threading.Thread(target=self._beat, daemon=True)
        try:
            self._acquire(time.monotonic() + patience)
            heart.start()
            yield self
        finally:
            self._has_ended.set()
            self._has_news.set()
            if heart.is_alive():
                heart.join(_BEAT_SECONDS)
            self._withdraw()

    def tell(self, news: Json) -> None:
        """Add to the note, for readers such as `ced status`."""
        self._note = self._note | news
        self._has_news.set()

    def require_held(self, store: Store | None = None) -> None:
        """Raise `LeaseLost` if the lease is lost. `store` may be one that waits longer for a server."""
        notes = _notes(store or self._store, self._prefix, [self.name])
        is_replaced = self.name not in notes or any(self.name in note.replaced for note in notes.values())
        if self.is_lost or is_replaced or not self._is_wanted():
            self.is_lost = True
            raise LeaseLost(
                f"this process has lost its hold on {self._store.location()}, as happens when it is paused "
                "or cut off and another takes over. It has stopped writing there. The same --out resumes."
            )

    def _acquire(self, deadline: float) -> None:
        # Each other note as last read, and for how many polls it has been like that. Counting seconds would
        # blame its writer for a time in which this process was paused, or the storage was down.
        watched: dict[str, tuple[_Note, int]] = {}
        gives_way = has_explained = False
        while True:
            if not gives_way:
                self._write()
            others = _notes(self._store, self._prefix, [self.name, *watched])
            is_listed = others.pop(self.name, None) is not None
            beating = []
            for name, note in list(others.items()):
                before, polls = watched.get(name, (None, 0))
                watched[name] = note, (polls := polls + 1 if note == before else 0)
                if before and before.holds and note.holds and note != before:
                    beating.append(note)
                if _has_exited(note) or polls > _BEATS_TO_EXPIRE * _POLLS_PER_BEAT:
                    self._note["replaced"].append(name)
                    self._store.remove(name)
                    del others[name]
            if is_listed and not others:
                self._note["holds"] = True
                self._write()
                return
            if beating and time.monotonic() > deadline:
                raise LeaseTaken(
                    f"another process is writing to {self._store.location()}: process {beating[0].pid} on "
                    f"{beating[0].host}. Wait for it, or use another --out."
                )
            # Of those that ask at once, the first by name keeps its note.
            if gives_way := any(note.holds or name < self.name for name, note in others.items()):
                self._withdraw()
            if not has_explained and any(note.holds for note in others.values()):
                logger.info("Another process has been writing to %s. Waiting for it.", self._store.location())
                has_explained = True
            time.sleep(_BEAT_SECONDS / _POLLS_PER_BEAT * bool(others))

    def _beat(self) -> None:
        while not self._has_ended.wait(_BEAT_SECONDS / _POLLS_PER_BEAT):
            self._has_news.wait(_BEAT_SECONDS * (1 - 1 / _POLLS_PER_BEAT))
            self._has_news.clear()
            try:
                with suppress(OSError):  # The work will meet the same fault, and report it.
                    if not self._has_ended.is_set():
                        self.require_held()
                        self._write()
            except LeaseLost:
                break
        self._withdraw()

    def _write(self) -> None:
        self._store.write(self.name, json_bytes(self._note | {"seen": time.time()}))

    def _withdraw(self) -> None:
        with suppress(OSError):  # The note then expires.
            self._store.remove(self.name)


def last_holder(store: Store, prefix: str) -> tuple[Json | None, bool]:
    """The note of the process that holds the lease or died with it, if any, and whether it is alive.

    This writes nothing. A note whose time is far from ours is watched for a beat, as clocks may differ.
    """
    first = {name: note for name, note in _notes(store, prefix).items() if note.holds}
    deadline, notes = time.monotonic() + 1.5 * _BEAT_SECONDS, first
    while possible := {name: note for name, note in notes.items() if not _has_exited(note)}:
        for name, note in possible.items():
            if note != first.get(name) or abs(time.time() - note.seen) < _BEATS_TO_EXPIRE * _BEAT_SECONDS:
                return note.model_dump(), True
        if time.monotonic() > deadline:
            break
        time.sleep(_BEAT_SECONDS / _POLLS_PER_BEAT)
        notes = {name: note for name, note in _notes(store, prefix).items() if note.holds}
    latest = max(notes.values(), key=lambda note: note.seen, default=None)
    return (latest.model_dump() if latest else None), False


def is_note(name: str, prefix: str) -> bool:
    return bool(re.fullmatch(re.escape(prefix) + "[0-9a-f]{32}", name))


def _notes(store: Store, prefix: str, known: Iterable[str] = ()) -> dict[str, _Note]:
    """Read the notes. The `known` ones are read even if unlisted, as a listing may miss a replaced file."""
    folder, slash, _ = prefix.rpartition("/")
    notes = {}
    for name in {*known, *(folder + slash + child for child in store.children(folder))}:
        if is_note(name, prefix) and (content := store.read(name)):  # Earlier releases left empty files.
            try:
                notes[name] = _Note.model_validate_json(content)
            except ValidationError:
                notes[name] = _Note()  # If its writer is alive, the next beat mends it.
    return notes


def _has_exited(note: _Note) -> bool:
    """Whether the note's writer has exited. That can be known only on its own host."""
    import psutil

    if note.process_table != _process_table():
        return False
    try:
        return psutil.Process(note.pid).status() == psutil.STATUS_ZOMBIE
    except psutil.Error:
        return not psutil.pid_exists(note.pid)  # /proc may hide other users' processes.


@cache
def _process_table() -> str:
    """Identify this PID namespace. A host's name is not enough, as hosts and containers can share one."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{platform.node()} {boot} {Path('/proc/self/ns/pid').readlink()}"
    except OSError:
        return f"{platform.node()} {uuid.getnode()}"
