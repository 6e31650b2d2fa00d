"""The commands as Python calls. Each imports what it needs only once its input has been checked."""

import logging
import os
import time
from pathlib import Path
from typing import Any

from ced.files import absolute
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


def sweep(
    file: PathLike, overrides: Overrides = (), *, out: PathLike | None = None, dry_run: bool = False
) -> dict[str, Any]:
    """Run the trials of a sweep file that `out` does not yet hold, and return a summary.

    The summary has `folder`, `axes`, `trials` and `ranking`. A failed trial raises nothing: its `status`
    is "failed", with an `error`. Raises `UserError` for bad input, before Ray starts.
    """
    from ced.sweeping.driver import run_sweep
    from ced.sweeping.folder import SweepFolder
    from ced.sweeping.sweep_file import read_sweep

    content = read_sweep(Path(file), read_overrides(overrides))
    return run_sweep(content, SweepFolder(_output_folder(out, Path(file).stem)), dry_run)


def verify(method: PathLike, overrides: Overrides = ()) -> dict[str, str | None]:
    """Hold a preset, or a method's file, to the contract that every method keeps, on a tiny built-in stream.

    Returns each check's name, with None if it passed and otherwise what went wrong.
    """
    from ced.verification.checks import run_checks

    return run_checks(read_overrides({"method": os.fspath(method)}) | read_overrides(overrides))


def _output_folder(out: PathLike | None, stem: str) -> Path:
    if out is None:
        out = Path("runs") / f"{stem}-{time.strftime('%Y%m%d-%H%M%S')}"
        logger.info("The output folder is %s. To resume, give it as --out.", out)
    return absolute(out)
