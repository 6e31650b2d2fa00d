"""The trials that a sweep's folder holds: which have started, and how each has ended."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePath
from typing import Literal

from ced.config.keys import flatten
from ced.errors import UserError
from ced.files import Json
from ced.manifests import Record, parse_record
from ced.sweeps.protocol import protocol_hash
from ced.sweeps.space import Trial
from ced.sweeps.storage.base import Storage, finished_runs
from ced.sweeps.storage.manifest import SWEEP_FORMAT
from ced.training.plan import as_stored
from ced.training.run_folder import RECORDS, Manifest, StoredResult, require_uncut


class _Stop(Record):
    dev_f1: list[float]
    by: Literal["asha", "user"] = "asha"


def stop_file(identity: str) -> str:
    return f"stopped/{identity}.json"


def error_file(identity: str) -> str:
    return f"errors/{identity}.txt"


def outcome_of(
    storage: Storage, identity: str, files: dict[str, int], notes: Collection[str]
) -> tuple[Json, StoredResult | None]:
    """Read a trial's outcome, and its result if it is finished.

    `files` has the sizes of the trial's files, and `notes` the names in `stopped/` and `errors/`. Only what
    they list is read, so on S3 a finished trial takes one request.
    """
    outcome: Json = {"folder": storage.location(f"trials/{identity}"), "status": "pending"}
    try:
        if finished := checked_result(storage, files):
            run, result = finished
            scores = result.model_dump(include={"dev_f1", "test_f1", "candidates", "task_types"}, mode="json")
            config = result.config if isinstance(result.config, dict) else {}
            scores |= {"seed": config.get("seed"), "protocol": protocol_hash(result, flatten(config))}
            scores |= {"unlearnt_tasks": result.unlearnt_tasks, "by_document": result.tasks[-1].by_document}
            return {"folder": storage.location(run), "status": "finished", **scores}, result
        if (name := stop_file(identity)) in notes and (content := storage.read(name)) is not None:
            _, stop = parse_record(content, storage.location(name), _Stop, SWEEP_FORMAT)
            return outcome | {"status": "stopped", "dev_f1": stop.dev_f1, "stopped_by": stop.by}, None
    except UserError as error:
        return outcome | {"status": "damaged", "error": str(error)}, None
    if (name := error_file(identity)) in notes and (content := storage.read(name)):
        outcome |= {"status": "failed", "error": content.decode(errors="replace").partition("\n")[0]}
    return outcome, None


def checked_result(storage: Storage, files: dict[str, int]) -> tuple[str, StoredResult] | None:
    """A finished trial's folder and result. Raises `DamagedFile` for any trial whose files are not whole."""
    for run in finished_runs(files):
        if (content := storage.read(name := f"{run}/result.json")) is not None:
            _, result = parse_record(content, storage.location(name), StoredResult)
            require_uncut(storage, f"{run}/", result, files)
            return run, result
    for name in files:
        kind = RECORDS.get(name.rpartition("/")[2])
        if kind and (content := storage.read(name)) is not None:
            parse_record(content, storage.location(name), kind)
    return None


def stored_identities(storage: Storage) -> list[str]:
    names = (name for kind in ("trials", "checkpoints") for name in storage.children(kind))
    return list(dict.fromkeys(PurePath(name).stem for name in names if not name.startswith(".")))


def stored_runs(storage: Storage) -> Iterator[Json]:
    """The run.json of each trial that has started, read only when it is asked for."""
    return _read_each(storage, stored_identities(storage))


def with_stored_identities(trials: list[Trial], storage: Storage) -> list[Trial]:
    """Give each trial the identity under which an earlier release stored the same run, if one did."""
    stored, planned = stored_identities(storage), {trial.identity for trial in trials}
    new = planned.difference(stored)
    if not new:
        return trials
    plans = as_stored([t.plan for t in trials], _read_each(storage, [i for i in stored if i not in planned]))
    return [replace(t, plan=plan) if t.identity in new else t for t, plan in zip(trials, plans, strict=True)]


def stored_run(storage: Storage, identity: str) -> Json | None:
    """A trial's run.json, or its result, which repeats it. None if damaged, so that the others go on."""
    if run := storage.finished_run(identity):
        for name in (f"{run}/run.json", f"{run}/result.json"):
            with suppress(UserError):
                return parse_record(storage.read(name) or b"", name, Manifest)[0]
        return None
    with suppress(UserError), storage.open_run(identity) as folder:
        return next(iter(folder.begun_runs()), None)
    return None


def scores_so_far(storage: Storage, identity: str) -> list[float]:
    """The dev F1 after each task of a trial that has started. It is empty if the trial is damaged."""
    with suppress(UserError), storage.open_run(identity) as folder:
        return [task["dev"]["f1"] for task in folder.finished_tasks()]
    return []


def _read_each(storage: Storage, identities: list[str]) -> Iterator[Json]:
    return filter(None, (stored_run(storage, identity) for identity in identities))
