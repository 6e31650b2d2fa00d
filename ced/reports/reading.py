"""Finding the runs under the given folders. It writes nothing, so a sweep may run on."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ced.data.loading import without_collection
from ced.errors import DamagedFile, UserError
from ced.files import Folder, Json
from ced.manifests import R, parse_record
from ced.models.recipe import FEATURE_VERSION, is_outdated
from ced.reports.run_info import Run, RunManifest, RunResult, Sweep
from ced.sweeps.space import name_of
from ced.sweeps.spec import without_repeats
from ced.sweeps.status import place_of, stop_detail
from ced.sweeps.storage.base import Disk
from ced.sweeps.storage.manifest import SweepManifest
from ced.sweeps.storage.sweep_folder import SweepFolder
from ced.training.run_folder import RunFolder, require_uncut

logger = logging.getLogger(__name__)


@without_collection()
def read_runs(locations: Sequence[str | os.PathLike[str]]) -> list[Run]:
    """Read every run at these locations: each a run, a sweep, or a folder with these anywhere below it."""
    if not locations:
        raise UserError("there is nothing to report on. Give a run's or a sweep's folder.")
    runs = []
    for location in locations:
        if os.fspath(location).lower().startswith("s3:/"):
            raise UserError(f"a report reads folders. Copy {location} to one first, as with `aws s3 sync`.")
        folder = Path(os.path.expanduser(location))  # noqa: PTH111
        if not folder.is_dir():
            fault = "is a file" if folder.exists() else "does not exist"
            raise UserError(f"{folder} {fault}. Give the folder that a run or a sweep had as --out.")
        if not (found := list(_search(folder, set()))):
            raise UserError(f"{folder} holds no run. Give the folder that a run or a sweep had as --out.")
        runs += found
    unreadable = [run for run in runs if run.status == "unreadable"]
    if len(unreadable) == len(runs):
        raise UserError(unreadable[0].detail)
    for run in unreadable:
        logger.warning("A run is left out. %s", run.detail)
    return _with_outdated_marked(runs)


def _search(folder: Path, seen: set[Path]) -> Iterator[Run]:
    if (real := folder.resolve()) in seen:  # A link may lead back up.
        return
    seen.add(real)
    if (folder / "sweep.json").is_file():
        yield from _read_sweep(folder)
    elif (folder / "run.json").is_file() or (folder / "result.json").is_file():
        yield _read_run(folder)
    else:
        for child in sorted(folder.iterdir()):
            if child.is_dir() and not child.name.startswith("."):
                yield from _search(child, seen)


def _read_sweep(path: Path) -> Iterator[Run]:
    sweep = SweepFolder(Disk(path))
    listing = Sweep(path, SweepManifest.model_validate(sweep.checked_manifest()))
    trials = listing.manifest.trials
    note, is_live = sweep.storage.last_driver()
    news = note if is_live else None
    runs = {identity: _read_trial(sweep, identity, news) for identity in trials}

    def setting(identity: str) -> str:
        return repr(sorted(without_repeats(trials[identity]).items()))

    stored = {setting(identity): run.manifest for identity, run in runs.items() if run.manifest}
    for identity, run in runs.items():
        name = name_of(trials[identity])
        manifest = run.manifest or stored.get(setting(identity))
        yield replace(run, manifest=manifest, listed_as=identity, trial=name, sweeps=(listing,))


def _read_trial(sweep: SweepFolder, identity: str, news: Json | None) -> Run:
    run = _read_run(
        Path(sweep.storage.location(sweep.storage.finished_run(identity) or f"trials/{identity}"))
    )
    if run.status in ("finished", "unreadable"):
        return run
    outcome = sweep.outcome(identity)
    if outcome["status"] == "damaged":
        return replace(run, status="unreadable", detail=outcome["error"])
    if outcome["status"] == "failed":
        return replace(run, status="failed", detail=outcome["error"])
    if outcome["status"] == "stopped":
        return replace(run, status="stopped", detail=stop_detail(outcome), dev_f1=outcome["dev_f1"])
    match place_of(identity, news or {}, news is not None, is_stored=run.status != "missing"):
        case {"status": "running", "task": task, "node": node}:
            return replace(run, status="running", detail=f"it is learning task {task} on {node}")
        case {"status": "queued"}:
            waits_for = "a free worker" if news is not None else "the sweep to be resumed"
            return replace(run, status="queued", detail=f"it waits for {waits_for}")
    return run


def _read_run(folder: Path) -> Run:
    try:
        if (folder / "result.json").exists():
            _warn_if_cut_off(folder, result := _read(folder / "result.json", RunResult))
            return Run(folder, "finished", manifest=result, dev_f1=result.dev_f1, seconds=result.seconds)
        if not (folder / "run.json").exists():
            return Run(folder, "missing", "it has not begun, or its folder is gone")
        manifest = _read(folder / "run.json", RunManifest)
        tasks = RunFolder(folder).finished_tasks()
        detail = f"running or interrupted, with {len(tasks)} of {len(manifest.task_types)} task(s) done"
        return Run(folder, "unfinished", detail, manifest, seconds=sum(task["seconds"] for task in tasks))
    except UserError as error:
        with suppress(UserError):
            return Run(folder, "unreadable", str(error), _read(folder / "run.json", RunManifest))
        return Run(folder, "unreadable", str(error))


def _warn_if_cut_off(folder: Path, result: RunResult) -> None:
    """Warn of a file that is cut off. The scores still count, as they are all in the result."""
    sizes = {name: file.stat().st_size for name in result.file_sizes if (file := folder / name).exists()}
    try:
        require_uncut(Folder(folder), "", result, sizes)
    except DamagedFile as error:
        logger.warning("%s", error)


def _read(path: Path, kind: type[R]) -> R:
    try:
        return parse_record(path.read_bytes(), path, kind)[1]
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}.") from None


def _with_outdated_marked(runs: list[Run]) -> list[Run]:
    manifests = [run.manifest for run in runs if run.manifest]
    # An encoder's folder may have moved since the earlier runs.
    encoders = {
        m.config.encoder.revision: m.config.encoder.name
        for m in manifests
        if m.feature_version == FEATURE_VERSION
    }

    def marked(run: Run) -> Run:
        if not (manifest := run.manifest) or manifest.feature_version == FEATURE_VERSION:
            return run
        known = [sweep.manifest.outdated.get(manifest.identity) for sweep in run.sweeps]
        if (differs := next(iter(known), None)) is None:
            encoder = manifest.config.encoder
            settings = manifest.config.replace({"encoder.name": encoders.get(encoder.revision, encoder.name)})
            differs = is_outdated(settings, manifest.feature_version)
        return replace(run, manifest=manifest.model_copy(update={"is_outdated": differs}))

    return list(map(marked, runs)) if encoders else runs
