"""A sweep's folder: sweep.json, and a run folder for each trial. It holds no path, so it can be moved."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ced.errors import UserError
from ced.files import read_versioned, write_bytes, write_json
from ced.runs import Json, RunFolder, locked, require_usable
from ced.sweeping.grid import Trial

SWEEP_FORMAT = 1


@dataclass(frozen=True)
class SweepFolder:
    path: Path

    def run(self, identity: str) -> RunFolder:
        return RunFolder(self.path / "trials" / identity)

    def error_file(self, identity: str) -> Path:
        return self.path / "errors" / f"{identity}.txt"

    def record_error(self, identity: str, report: str) -> None:
        self.error_file(identity).parent.mkdir(exist_ok=True)
        write_bytes(self.error_file(identity), report.encode(errors="backslashreplace"))

    def require_same_sweep(self, trials: list[Trial]) -> None:
        """A grid may grow or shrink, but one with no trial in common with the stored one is another sweep."""
        require_usable(self.path, "sweep.json", "sweep")
        stored = self._stored().get("trials", {})
        if stored.keys().isdisjoint(trial.plan.identity for trial in trials) and any(
            map(self._started, stored)
        ):
            raise UserError(
                f"{self.path} holds a different sweep: none of its trials is in this grid. "
                "Use another --out, or the same file and overrides to resume."
            )

    @contextmanager
    def claimed(self, axes: list[str], trials: list[Trial]) -> Iterator[str]:
        """Record the grid, and yield the name of the sweep's W&B group."""
        self.require_same_sweep(trials)
        with locked(self.path):
            stored = self._stored()
            group = stored.get("wandb_group") or f"{self.path.name}-{uuid.uuid4().hex[:6]}"
            earlier = {key: values for key, values in stored.get("trials", {}).items() if self._started(key)}
            listed = earlier | {t.plan.identity: earlier.get(t.plan.identity, {}) | t.values for t in trials}
            axes = list(dict.fromkeys([*(key for values in earlier.values() for key in values), *axes]))
            manifest = {"format": SWEEP_FORMAT, "wandb_group": group, "axes": axes, "trials": listed}
            write_json(self.path / "sweep.json", manifest)
            yield group

    def _started(self, identity: str) -> bool:
        return self.run(identity).path.exists()

    def _stored(self) -> Json:
        path = self.path / "sweep.json"
        return read_versioned(path, SWEEP_FORMAT) if path.exists() else {}
