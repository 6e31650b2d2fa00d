"""The runs that a sweep's folder already holds. They keep their identities and their features."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePath

from ced.errors import UserError
from ced.files import Json, parse_versioned
from ced.runs import RUN_FORMAT
from ced.sweeping.grid import Trial
from ced.sweeping.storage import Storage
from ced.training.plan import as_stored


def begun_runs(storage: Storage) -> Iterator[Json]:
    """The run.json of each trial that has started, read only when it is asked for."""
    return _read_each(storage, _identities(storage))


def with_stored_identities(trials: list[Trial], storage: Storage) -> list[Trial]:
    """Only the stored trials that today's identities do not name are read, and mostly there are none."""
    begun, planned = _identities(storage), {trial.plan.identity for trial in trials}
    unbegun = planned.difference(begun)
    if not unbegun:
        return trials
    plans = as_stored([t.plan for t in trials], _read_each(storage, [i for i in begun if i not in planned]))
    return [
        replace(t, plan=plan) if t.plan.identity in unbegun else t
        for t, plan in zip(trials, plans, strict=True)
    ]


def _identities(storage: Storage) -> list[str]:
    storage.require_usable("sweep.json")
    names = (name for kind in ("trials", "checkpoints") for name in storage.children(kind))
    return list(dict.fromkeys(PurePath(name).stem for name in names if not name.startswith(".")))


def _read_each(storage: Storage, identities: list[str]) -> Iterator[Json]:
    for identity in identities:
        with suppress(UserError):  # A damaged trial fails by itself, and need not stop the others.
            yield from _stored(storage, identity)


def _stored(storage: Storage, identity: str) -> list[Json]:
    if (run := storage.finished_run(identity)) and (content := storage.read(f"{run}/run.json")):
        return [parse_versioned(content, storage.location(f"{run}/run.json"), RUN_FORMAT)]
    with storage.open_run(identity) as folder:
        return folder.begun_runs()
