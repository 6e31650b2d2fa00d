"""A driver's note in its sweep's folder: that it is alive, and what it runs. S3 has no other lock."""

import logging
import os
import platform
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ced.errors import UserError
from ced.files import Json, json_bytes, parse_versioned
from ced.sweeping.storage import DRIVERS, Storage

logger = logging.getLogger(__name__)

_FORMAT = 1
_BEAT_SECONDS, _MIN_SECONDS_BETWEEN_NOTES = 4.0, 0.5
# A driver that misses so many beats is dead. To judge by clocks, which differ between hosts, takes longer.
_BEATS_TO_WATCH, _BEATS_BY_THE_CLOCK, _BEATS_BEYOND_DOUBT = 4, 8, 1000


class Presence:
    def __init__(self, storage: Storage):
        self._storage, self.marker = storage, f"{DRIVERS}/{uuid.uuid4().hex}"
        self._note: Json = {"host": platform.node(), "pid": os.getpid(), "started": time.time()}
        self._changed, self._ended = threading.Event(), threading.Event()

    def tell(self, news: Json) -> None:
        self._note = self._note | news
        self._changed.set()

    @contextmanager
    def announced(self) -> Iterator[None]:
        """Refuses to be the second driver of a folder."""
        self._write()
        (thread := threading.Thread(target=self._beat, daemon=True)).start()
        try:
            self._require_alone()
            yield
        finally:
            self._ended.set()
            self._changed.set()
            thread.join(_BEAT_SECONDS)
            with suppress(OSError):
                self._storage.remove(self.marker)

    def _write(self) -> None:
        self._storage.write(self.marker, json_bytes({"format": _FORMAT, **self._note, "seen": time.time()}))

    def _beat(self) -> None:
        while not self._ended.wait(_MIN_SECONDS_BETWEEN_NOTES):
            self._changed.wait(_BEAT_SECONDS)
            self._changed.clear()
            if not self._ended.is_set():
                with suppress(OSError):  # The trials will meet the same fault, and report it.
                    self._write()

    def _require_alone(self) -> None:
        """Each writes its note before it looks, so of two that start together, the later gives way."""
        mine = (self._note["started"], self.marker)
        earlier = {name: own for name, own in notes(self._storage).items() if (own["started"], name) < mine}
        doubtful = {} if self._storage.has_locks else _beating(earlier, _BEATS_BEYOND_DOUBT)
        if doubtful:
            logger.info("Another driver has left a note in the folder. Waiting to see if it is alive.")
        deadline = time.monotonic() + _BEATS_TO_WATCH * _BEAT_SECONDS
        while doubtful and time.monotonic() < deadline:
            time.sleep(_BEAT_SECONDS / 8)
            now = notes(self._storage)
            doubtful = {name: note for name, note in doubtful.items() if name in now}
            for name, note in doubtful.items():
                if now[name] != note:
                    raise UserError(
                        f"another driver is writing to {self._storage.location()}: process {note['pid']} on "
                        f"{note['host']}. Wait for it, or use another --out."
                    )
        for name in earlier:
            self._storage.remove(name)


def notes(storage: Storage) -> dict[str, Json]:
    found = {}
    for name in (f"{DRIVERS}/{child}" for child in storage.children(DRIVERS) if "." not in child):
        with suppress(UserError):  # `ced doctor` leaves an empty file, as earlier releases did.
            found[name] = parse_versioned(storage.read(name) or b"", name, _FORMAT)
    return found


def last_driver(storage: Storage) -> tuple[Json | None, bool]:
    """The note of the driver that runs or was killed, if any, and whether one runs."""
    every = notes(storage)
    beating = _beating(every, _BEATS_BY_THE_CLOCK)
    is_locked = storage.is_locked()
    note = max((beating or every).values(), key=lambda note: note["seen"], default=None)
    return note, bool(beating) if is_locked is None else is_locked


def live_news(storage: Storage) -> Json | None:
    """The note of a driver that has just been heard from. Unlike `last_driver`, this tries no lock."""
    return next(iter(_beating(notes(storage), _BEATS_BY_THE_CLOCK).values()), None)


def _beating(found: dict[str, Json], beats: int) -> dict[str, Json]:
    return {name: note for name, note in found.items() if time.time() - note["seen"] < beats * _BEAT_SECONDS}
