"""The runs that a sweep's folder already holds. Further trials take their features, to stay comparable."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePath

from ced.errors import UserError
from ced.files import parse_versioned
from ced.runs import RUN_FORMAT, Json
from ced.sweeping.storage import Storage


def begun_runs(storage: Storage) -> Iterator[Json]:
    """The run.json of each trial that has started, read only when it is asked for."""
    storage.require_usable("sweep.json")
    names = (name for kind in ("trials", "checkpoints") for name in storage.children(kind))
    for identity in dict.fromkeys(PurePath(name).stem for name in names if not name.startswith(".")):
        with suppress(UserError):  # A damaged trial fails by itself, and need not stop the others.
            yield from _stored(storage, identity)


def _stored(storage: Storage, identity: str) -> list[Json]:
    if (run := storage.finished_run(identity)) and (content := storage.read(f"{run}/run.json")):
        return [parse_versioned(content, storage.location(f"{run}/run.json"), RUN_FORMAT)]
    with storage.open_run(identity) as folder:
        return folder.begun_runs()
