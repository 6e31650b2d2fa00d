"""The runs that a sweep's folder already holds. They keep their identities and their features."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePath

from ced.errors import UserError
from ced.files import Json
from ced.manifests import parse_record
from ced.sweeps.space import Trial
from ced.sweeps.storage.base import Storage
from ced.training.plan import as_stored
from ced.training.run_folder import Manifest


def begun_identities(storage: Storage) -> list[str]:
    names = (name for kind in ("trials", "checkpoints") for name in storage.children(kind))
    return list(dict.fromkeys(PurePath(name).stem for name in names if not name.startswith(".")))


def begun_runs(storage: Storage) -> Iterator[Json]:
    """The run.json of each trial that has started, read only when it is asked for."""
    return _read_each(storage, begun_identities(storage))


def with_stored_identities(trials: list[Trial], storage: Storage) -> list[Trial]:
    """Only the stored trials that today's identities do not name are read, and mostly there are none."""
    begun, planned = begun_identities(storage), {trial.plan.identity for trial in trials}
    unbegun = planned.difference(begun)
    if not unbegun:
        return trials
    plans = as_stored([t.plan for t in trials], _read_each(storage, [i for i in begun if i not in planned]))
    return [
        replace(t, plan=plan) if t.plan.identity in unbegun else t
        for t, plan in zip(trials, plans, strict=True)
    ]


def stored_run(storage: Storage, identity: str) -> Json | None:
    """A trial's run.json, or its result, which repeats it. None if damaged: that must not stop the others."""
    if run := storage.finished_run(identity):
        for name in (f"{run}/run.json", f"{run}/result.json"):
            with suppress(UserError):
                return parse_record(storage.read(name) or b"", name, Manifest)[0]
        return None
    with suppress(UserError), storage.open_run(identity) as folder:
        return next(iter(folder.begun_runs()), None)
    return None


def _read_each(storage: Storage, identities: list[str]) -> Iterator[Json]:
    return filter(None, (stored_run(storage, identity) for identity in identities))
