"""How a trial has ended, as its files tell."""

from collections.abc import Collection
from typing import Literal

from ced.errors import UserError
from ced.files import Json
from ced.manifests import Record, parse_record
from ced.sweeps.storage.base import Storage, finished_runs
from ced.sweeps.storage.manifest import SWEEP_FORMAT
from ced.training.run_folder import RECORDS, StoredResult, require_uncut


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
    """`files` has the sizes of the trial's files, and `notes` the names in `stopped/` and `errors/`.

    Only what they list is read, so on S3 a finished trial takes one request.
    """
    outcome: Json = {"folder": storage.location(f"trials/{identity}"), "status": "pending"}
    try:
        if finished := checked_result(storage, files):
            run, result = finished
            scores = result.model_dump(include={"dev_f1", "test_f1", "candidates"})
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
