"""The calls that inspect a corpus, a method, a machine or the feature cache."""

from pathlib import Path
from typing import Any

from ced.api.arguments import Corpus, PathLike, entries_of, require_flag, staging
from ced.config.keys import Overrides
from ced.errors import UserError
from ced.methods.custom.method import Method


def check(corpus: Corpus, overrides: Overrides = ()) -> dict[str, Any]:
    """Read a corpus as training would, and describe it. It takes `data.candidates` and `data.format`.

    Returns its `formats`, the `readings` that the reader decided on, a `sample` sentence, and its `splits`,
    `types`, `candidates`, `shared_documents` and `flaws`. `usable` is False if a record cannot be read.
    `stopped_by` says why if nothing could be counted, and `not_split` if the corpus is too small to split.
    Raises `UserError` if there is no corpus to describe.
    """
    from ced.config.resolve import resolve
    from ced.data.inspection import inspect_corpus
    from ced.data.readers.flaws import ReadOptions

    entries = entries_of(overrides)
    for key, entry in entries.items():
        if key not in ("data.candidates", "data.format"):
            raise UserError(
                f"{entry.origin}: only data.candidates and data.format bear on checking a corpus."
            )
    data = resolve(entries).data
    with staging() as stage:
        return inspect_corpus(stage.path(corpus), data.candidates, ReadOptions(data.format))


def verify(method: PathLike | type[Method], overrides: Overrides = ()) -> dict[str, str | None]:
    """Hold a preset, a method's file or its class to the contract of all methods, on a tiny built-in stream.

    Returns each check's name, with None if it passed and otherwise what went wrong.
    """
    from ced.training.verify.checks import run_checks

    return run_checks(entries_of({"method": method}) | entries_of(overrides))


def doctor(out: PathLike | None = None) -> list[dict[str, str]]:
    """Try this machine, or each node of the cluster that a sweep would join, and return what was found.

    Each finding has `node`, `check`, `detail`, and the `status` "ok", "warning", "failed" or "skipped".
    `out` is the folder, or s3://BUCKET/FOLDER, that a sweep is to write to. Nothing is left there.
    """
    from ced.sweeps.doctor.checkup import run_checkup
    from ced.sweeps.storage.sweep_folder import SweepFolder

    return run_checkup(None if out is None else SweepFolder.at(out))


def cache(clear: bool = False) -> dict[str, Any]:
    """Return the feature cache's `folder`, and its `tables`, the most recently used first.

    A table has its `file`, `bytes`, `last_used` as an ISO 8601 time, and a `state`: "ready", "unfinished",
    "outdated", "damaged" or "unreadable". Listing reads no rows, so damage in them shows only when a run
    reads them. Its `corpus`, `spans`, `encoder`, `revision`, `layers`, `precision` and `feature_version` are
    None unless it is ready.

    With `clear`, the tables that no other process uses are deleted first. They are returned as `removed`, and
    each table that is left says why in `kept_because`.
    """
    require_flag("clear", clear)
    from ced.models.cache import cache_folder, list_cache, remove

    summary: dict[str, Any] = {"folder": str(cache_folder()), "tables": [], "removed": []}
    for table in list_cache():
        if not clear:
            summary["tables"].append(table)
        elif reason := remove(Path(table["file"])):
            summary["tables"].append(table | {"kept_because": reason})
        else:
            summary["removed"].append(table)
    return summary
