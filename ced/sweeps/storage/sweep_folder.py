"""A sweep's folder: sweep.json, and a run folder for each trial. It holds no path, so it can be moved."""

import logging
import os
import time
import uuid
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import PurePath

from pydantic import ValidationError

from ced.config.stored import read_settings
from ced.errors import DamagedFile, UserError, explanation
from ced.files import Json, absolute, as_path, json_bytes
from ced.lease import Lease
from ced.manifests import parse_record
from ced.models.recipe import FEATURE_VERSION, is_outdated
from ced.sweeps.space import Draws, Trial
from ced.sweeps.storage.base import DRIVERS, Disk, Storage
from ced.sweeps.storage.manifest import MANIFEST, SWEEP_FORMAT, SweepManifest, rebuilt
from ced.sweeps.storage.trials import (
    checked_result,
    error_file,
    outcome_of,
    scores_so_far,
    stop_file,
    stored_identities,
    stored_run,
)
from ced.training.tracking import explain_syncing

logger = logging.getLogger(__name__)

_SECONDS_FOR_NFS_TO_SHOW_A_FILE = 5


@dataclass(frozen=True)
class Claim:
    """A driver's hold on a folder."""

    wandb_group: str
    # A file that exists only while this driver runs. A node that cannot read it has some other folder.
    marker: str
    # The id of its page in W&B, if it has one.
    wandb_sweep: str | None = None


@dataclass(frozen=True)
class SweepFolder:
    storage: Storage

    @staticmethod
    def at(location: str | os.PathLike[str]) -> "SweepFolder":
        as_path(location)
        scheme, is_uri, rest = os.fspath(location).partition(":/")
        if not (is_uri and scheme.isalnum() and len(scheme) > 1):
            return SweepFolder(Disk(absolute(location)))
        if scheme.lower() != "s3":
            raise UserError(f"a sweep cannot be stored at {scheme}://. Give a folder, or s3://BUCKET/FOLDER.")
        from ced.sweeps.storage.bucket import Bucket

        return SweepFolder(Bucket(f"s3://{rest.lstrip('/')}"))  # A pathlib.Path has lost one of the slashes.

    def __str__(self) -> str:
        return self.storage.location()

    def manifest(self) -> Json:
        """The content of sweep.json, if any. A damaged one is rebuilt from the trials, and has `damage`."""
        if (content := self.storage.read(MANIFEST)) is None:
            return {}
        try:
            stored, _ = parse_record(content, self.storage.location(MANIFEST), SweepManifest, SWEEP_FORMAT)
        except DamagedFile as error:
            identities = stored_identities(self.storage)
            runs = {identity: stored_run(self.storage, identity) or {} for identity in identities}
            if not (any(runs.values()) or DRIVERS in self.storage.children("")):  # Another program's file.
                raise
            stored = rebuilt(runs) | {"damage": str(error)}
        for key in SweepManifest.model_fields:
            if stored.get(key) is None:
                stored.pop(key, None)
        return stored | {"axes": stored.get("axes", [])}

    def checked_manifest(self) -> Json:
        """The manifest, with a warning if it is damaged."""
        if damage := (manifest := self.manifest()).get("damage"):
            logger.warning("%s For now, only the trials that have begun are known.", damage)
        return manifest

    def required_manifest(self) -> Json:
        if not (manifest := self.checked_manifest()):
            raise UserError(f"{self} holds no sweep. Give the folder that `ced sweep` has as --out.")
        return manifest

    def require_same_sweep(self, trials: Sequence[Trial]) -> None:
        """Refuse trials of which none is in the stored sweep. A grid may only grow or shrink."""
        self.storage.require_usable(MANIFEST)
        stored = self.manifest().get("trials", {}).keys()
        if stored.isdisjoint(trial.identity for trial in trials) and stored & self._started():
            raise UserError(
                f"{self} holds a different sweep: none of its trials is in this grid. "
                "Use another --out, or the same file and overrides to resume."
            )

    @contextmanager
    def claimed(self, trials: Sequence[Trial], about: Json) -> Iterator[tuple[Claim, Lease]]:
        """Keep other drivers out, and list the trials. `about` has the `axes`, and more for the manifest."""
        with self.storage.leased() as lease:
            self.require_same_sweep(trials)
            names = trials[0].plan.settings.wandb
            group = names.group or self.manifest().get("wandb_group")
            group = group or f"{PurePath(str(self)).name}-{uuid.uuid4().hex[:6]}"
            wandb = {"wandb_group": group, "wandb_project": names.project, "wandb_entity": names.entity}
            listed = self.list_trials(trials, about | wandb)
            lease.tell({"left_out": sorted(listed - {trial.identity for trial in trials})})
            yield Claim(group, lease.name), lease

    def list_trials(self, trials: Sequence[Trial], about: Json) -> set[str]:
        """Write sweep.json, and return all its identities. Trials that began earlier keep their place."""
        stored, started = self.manifest(), self._started()
        now = {trial.identity: trial for trial in trials}
        if stored.pop("damage", None):
            self.storage.write(_damaged(MANIFEST), self.storage.read(MANIFEST) or b"")
            stored["trials"] = {key: {} if key in now else own for key, own in stored["trials"].items()}
        earlier = {
            key: values for key, values in stored.get("trials", {}).items() if key in started or key in now
        }
        listed = earlier | {key: earlier.get(key, {}) | trial.values for key, trial in now.items()}
        axes = [*(key for values in earlier.values() for key in values), *about["axes"]]
        tasks = stored.get("tasks", {}) | {key: trial.task_count for key, trial in now.items()}
        included = [key for key in stored.get("included", ()) if key in earlier and key not in now]
        lists = {
            "axes": list(dict.fromkeys(axes)),
            "trials": listed,
            "tasks": {key: count for key, count in tasks.items() if key in listed},
            "included": included + [key for key, trial in now.items() if trial.is_included],
        }
        self.storage.write(MANIFEST, json_bytes(stored | {"format": SWEEP_FORMAT} | about | lists))
        return set(listed)

    def stored_values(self) -> dict[str, Json]:
        """The values of each trial that has started, in the order in which they were listed."""
        started, listed = self._started(), self.checked_manifest().get("trials", {})
        return {key: values for key, values in listed.items() if key in started}

    def draws(self) -> Draws:
        """How this sweep draws its settings. One that has begun goes on in the way that it began."""
        manifest = self.manifest()
        is_new = "damage" in manifest or not (manifest and self._started())
        return manifest.get("draws", "sobol" if is_new else "independent")

    def shows(self, claim: Claim) -> bool:
        """Whether this node sees the driver's marker. It lists the folder, which refreshes NFS's cache."""
        parent, _, name = claim.marker.partition("/")
        deadline = time.monotonic() + _SECONDS_FOR_NFS_TO_SHOW_A_FILE
        while name not in self.storage.children(parent):
            if time.monotonic() > deadline:
                return False
            time.sleep(0.5)
        return True

    def outcome(self, identity: str) -> Json:
        """A trial's `status` and `folder`, with its scores if it is finished or stopped, or its `error`."""
        files = self.storage.sizes(f"trials/{identity}")
        return outcome_of(self.storage, identity, files, [stop_file(identity), error_file(identity)])[0]

    def outcomes_of(self, identities: Collection[str]) -> list[Json]:
        """Each trial's outcome. Among mixed feature versions, one that does not compare is `outdated`."""
        storage, files = self.storage, defaultdict[str, dict[str, int]](dict)
        for name, size in storage.sizes("trials").items():
            files[name.split("/")[1]][name] = size
        notes = storage.sizes("stopped") | storage.sizes("errors")

        def read(identity: str) -> tuple[Json, Json | None]:
            outcome, result = outcome_of(storage, identity, files.get(identity, {}), notes)
            return outcome, result.model_dump(include={"config", "feature_version"}) if result else None

        # Threads hide a bucket's latency, and would only slow the many trials that have nothing to read.
        with ThreadPoolExecutor(max_workers=8) as threads:
            begun = {identity: threads.submit(read, identity) for identity in identities if identity in files}
            found = [begun[key].result() if key in begun else read(key) for key in identities]
        if len({run["feature_version"] for _, run in found if run}) > 1:
            known = self.manifest().get("outdated", {})
            for identity, (outcome, run) in zip(identities, found, strict=True):
                if run and run["feature_version"] != FEATURE_VERSION:
                    outcome["outdated"] = known[identity] if identity in known else _is_outdated(run, {})
        return [outcome for outcome, _ in found]

    def outdated(self, trials: Sequence[Trial]) -> dict[str, bool]:
        """For each begun trial of an earlier feature version, whether new trials have other features.

        The manifest keeps the answer, as a host that only reads the folder may not have the encoder.
        """
        manifest, started = self.manifest(), self._started()
        if manifest.get("feature_version") == FEATURE_VERSION:
            return {key: differs for key, differs in manifest.get("outdated", {}).items() if key in started}
        encoders = {trial.plan.encoder.revision: trial.plan.encoder.name for trial in trials}
        runs = ((identity, stored_run(self.storage, identity)) for identity in sorted(started))
        return {
            identity: _is_outdated(run, encoders)
            for identity, run in runs
            if run and run.get("feature_version", 1) != FEATURE_VERSION
        }

    def run_at(self, location: str) -> Json:
        """The run.json of the finished trial whose outcome has this `folder`."""
        identity = location.removeprefix(self.storage.location("trials")).split("/")[1]
        if (run := stored_run(self.storage, identity)) is None:
            raise DamagedFile(f"{location}: this trial is damaged. Run its sweep again.")
        return run

    def is_finished(self, identity: str) -> bool:
        """Whether the trial has a result. Raises `DamagedFile` if it is damaged."""
        return checked_result(self.storage, self.storage.sizes(f"trials/{identity}")) is not None

    def set_aside(self, identity: str) -> str:
        """Move a damaged trial out of the way, so that it begins anew. Returns where it now is."""
        target = _damaged(identity)
        self.storage.move(f"trials/{identity}", target)
        self.storage.move(f"checkpoints/{identity}.zip", f"{target}/checkpoint.zip")
        return self.storage.location(target)

    def outcomes(self, trials: Sequence[Trial]) -> list[Json]:
        found = self.outcomes_of([trial.identity for trial in trials])
        return [
            {"name": trial.name, "values": trial.values, "tasks": trial.task_count} | outcome
            for trial, outcome in zip(trials, found, strict=True)
        ]

    def with_progress(self, outcomes: Mapping[str, Json]) -> dict[str, Json]:
        """Add the `dev_f1` so far to the outcome of each trial that was paused or interrupted."""
        begun = (key for key in self._started() if key in outcomes and "dev_f1" not in outcomes[key])
        return {**outcomes} | {
            key: outcomes[key] | {"dev_f1": scores_so_far(self.storage, key)} for key in begun
        }

    def explain_syncing(self) -> None:
        """Say how to upload the W&B runs that were logged offline."""
        if isinstance(self.storage, Disk):
            for run_folders in ("trials/*/", "trials/*/*/"):
                explain_syncing(self.storage.path, run_folders)
        elif any("/wandb/offline-run-" in name for name in self.storage.sizes("trials")):
            logger.info(
                "W&B logged offline. To upload, copy the sweep to a folder DIR, run `wandb login`, and then: "
                "wandb sync DIR/trials/*/*/wandb/offline-run-*"
            )

    def record_stop(self, identity: str, dev_f1: Sequence[float], by: str = "asha") -> None:
        self._note(stop_file(identity), json_bytes({"format": SWEEP_FORMAT, "dev_f1": dev_f1, "by": by}))

    def record_error(self, identity: str, report: str) -> None:
        """Store why a trial failed. The report's first line is the cause."""
        self._note(error_file(identity), report.encode(errors="backslashreplace"))

    def reopen(self, trials: Iterable[Trial]) -> None:
        """Forget that these were stopped or failed."""
        identities = {trial.identity for trial in trials}
        for kind in ("stopped", "errors"):
            for name in self.storage.children(kind):
                if PurePath(name).stem in identities:
                    self.storage.remove(f"{kind}/{name}")

    def _started(self) -> set[str]:
        return set(stored_identities(self.storage))

    def _note(self, name: str, content: bytes) -> None:
        """Write a stop or an error. Losing one only makes its trial pending again, so that only warns."""
        try:
            self.storage.write(name, content)
        except OSError as error:
            logger.warning("%s was not written: %s", self.storage.location(name), explanation(error))


def _is_outdated(run: Json, encoders: dict[str, str]) -> bool:
    """Whether new trials get other features. `encoders` names the revisions that may be downloaded."""
    try:
        settings = read_settings(run["config"])
    except ValidationError:
        return True
    name = encoders.get(settings.encoder.revision or "")
    settings = settings.replace({"encoder.name": name} if name else {})
    return is_outdated(settings, run.get("feature_version", 1), may_download=bool(name))


def _damaged(name: str) -> str:
    return f"damaged/{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:4]}-{name}"
