"""The commands as Python calls. Each imports what it needs only once its input has been checked."""

import logging
import os
import time
from pathlib import Path
from typing import Any

from ced.settings.entries import Overrides, read_file, read_overrides

logger = logging.getLogger(__name__)

PathLike = str | os.PathLike[str]


def train(
    config: PathLike | None = None, overrides: Overrides = (), *, out: PathLike | None = None
) -> dict[str, Any]:
    """Train one run in this process, and return the content of its result.json.

    `overrides` is a list of "key=value" strings or a mapping, and wins over the config file. The same
    `out` again resumes; without one, the run gets a new folder under runs/. Raises `UserError` for bad
    input and `TrainingError` if a loss stops being finite.
    """
    from ced.runs import RunFolder
    from ced.settings.relevance import ignored_keys
    from ced.training.plan import Planner

    entries = (read_file(Path(config)) if config else {}) | read_overrides(overrides)
    planner = Planner()
    plan = planner.plan(entries)
    for key, reason in ignored_keys(plan.settings).items():
        if key in entries:
            logger.warning("%s: %s has no effect, as %s.", entries[key].origin, key, reason)
    folder = _output_folder(out, Path(config).stem if config else plan.settings.method)

    from ced.training.run import execute
    from ced.training.tracking import explain_syncing

    result = execute(plan, planner.corpus(plan.settings), RunFolder(folder), name=folder.name)
    explain_syncing(folder)
    return result


def _output_folder(out: PathLike | None, stem: str) -> Path:
    if out is None:
        out = Path("runs") / f"{stem}-{time.strftime('%Y%m%d-%H%M%S')}"
        logger.info("Writing to %s. To resume, give that folder as --out.", out)
    return Path(out).expanduser().resolve()
