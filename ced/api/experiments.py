"""The calls that run experiments and follow them."""

import logging
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ced.api import arguments
from ced.api.arguments import PathLike, entries_of, require_flag, staging
from ced.config.keys import Config, Overrides
from ced.config.own_code import CLASS_PREFIX
from ced.errors import UserError
from ced.files import absolute, as_path

if TYPE_CHECKING:
    from ced.config.entries import Entries

logger = logging.getLogger(__name__)


def train(
    config: Config | None = None,
    overrides: Overrides = (),
    *,
    out: PathLike | None = None,
    final_model: PathLike | None = None,
    dry_run: bool = False,
) -> dict[str, Any]:
    """Train one run in this process, and return the content of its result.json.

    `config` is a YAML file, a run's run.json or a dict. `overrides` is a list of "key=value" strings or a
    dict, and wins over it. In a dict, `data.path` may be the corpus itself. The same `out` again resumes;
    without one, the run gets a new folder under runs/. `final_model` is a new folder for a second model,
    which is trained on the labels of all three splits. Raises `UserError` for bad input, and `TrainingError`
    if a loss stops being finite. A dry run checks the input, trains and writes nothing, and returns the
    content of run.json.
    """
    require_flag("dry_run", dry_run)
    from ced.config.reuse import read_config_or_run

    with staging() as stage:
        entries = (
            {}
            if config is None or (isinstance(config, str) and not config)
            else read_config_or_run(stage.settings(config))
        )
        entries |= entries_of(stage.settings(overrides))
        return _train(entries, _stem(config), out, final_model, dry_run)


def _train(
    entries: "Entries", name: str | None, out: PathLike | None, final_model: PathLike | None, dry_run: bool
) -> dict[str, Any]:
    from ced.config.relevance import ignored_keys
    from ced.training.plan import Planner, as_stored
    from ced.training.run_folder import RunFolder

    planner = Planner() if out is None else Planner(RunFolder(absolute(out)).begun_runs)
    plan = planner.plan(entries)
    for key, reason in ignored_keys(plan.settings, entries).items():
        if key in entries:
            logger.warning("%s: %s has no effect, as %s.", entries[key].origin, key, reason)
    if out is None and dry_run:
        return plan.manifest()
    if out is None:
        out = _new_folder(name or Path(plan.settings.method.removeprefix(CLASS_PREFIX)).stem)
    elif os.fspath(out).startswith("s3:/"):
        raise UserError("a single run is stored in a folder, and only a sweep on S3. Give --out a folder.")
    folder = absolute(out)
    (plan,) = as_stored([plan], RunFolder(folder).begun_runs())
    if dry_run:
        RunFolder(folder).require_same_run(plan.manifest())
        return plan.manifest()

    from ced.deployment.stored_model import require_new
    from ced.deployment.update.final_model import fit_on_all_labels
    from ced.training.run import execute
    from ced.training.tracking import explain_syncing

    run, corpus = RunFolder(folder), planner.corpus(plan.settings)
    if final_model is not None:
        if folder.is_relative_to(absolute(final_model)):
            raise UserError("the run and the final model need a folder each. Give --final-model another.")
        require_new(absolute(final_model), run.model, option="--final-model")
    result = execute(plan, corpus, run, name=folder.name)
    explain_syncing(folder)
    if final_model is not None:
        fit_on_all_labels(plan, corpus, run, absolute(final_model))
    return result


def sweep(
    file: Config,
    overrides: Overrides = (),
    *,
    out: PathLike | None = None,
    dry_run: bool = False,
    estimate: bool = False,
    top: int | None = None,
) -> dict[str, Any]:
    """Run the trials of a sweep file, or of such a dict, that `out` does not yet hold.

    With `top`, `file` is an earlier sweep's folder, and that many of its best settings run on new seeds.
    `out` is a folder or s3://BUCKET/FOLDER. A failed trial raises nothing. Raises `UserError` for bad input
    or an unfit cluster, and `TrainingError` if a trial fills the disk. The returned summary has:

    - `folder` and `axes`: the sweep's folder, and the grid's keys.
    - `trials`: each one's `name`, `values`, `folder`, number of `tasks`, and `status`. A "finished" one has
      its `task_types`, its `seed`, and `dev_f1` and `test_f1` by task. A "failed" or "damaged" one has
      `error`. A "stopped" one has `dev_f1`, and `stopped_by`: "asha" or "user". The rest are "pending".
    - `ranking`: the finished settings, best first, with their `values`, mean final `dev_f1` and `test_f1`,
      `folders`, and `candidates`, which is "tags" for scores from raw text. The means are over the `runs`
      in the orders and seeds that all the settings share. `tied` says whether dev cannot tell the setting
      from the best, and is None with under three runs. `test_interval` is the 95% interval over orders,
      seeds and documents. `covers_documents` is False for runs without counts `by_document`, which get no
      such interval. `unlearnt_tasks` are those whose new types a run scored below 5 F1 on. Settings with
      another corpus, tasks, negatives or shots (a trial's `protocol`) are ranked apart: each has the number
      of its `comparison`, and its `rank` there.
    - `effects`: for each `method` and `axis`, the `change` in dev F1 across the axis, its 95% `interval`,
      whether it `is_visible`, the `best` value, the `edge` ("low" or "high") at which that lies, the best
      `region` as pairs of ends, and the axes that it is `confounded_with`.
    - `bounds`: the same for the settings that learn all types as one task. They are in the `ranking` only if
      every setting does so.
    - `outdated`: the same for the settings whose features, of an earlier version, differ from the others'.
      Their trials have `outdated` set.
    - `unproposed`: how many trials a search has yet to choose.
    - `best_model`: the model of the first ranked setting's run with the highest dev F1, or None.
    - `best_config`: the sweep's best.yaml, which trains that model again. None if it was not written.
    - `resources`, in a dry run: a trial's `cpu`, `gpu` and `ranks`, and how many run `at_once`. None stands
      for what only a cluster can tell.
    - `estimate`, if that is asked for, in which case no trial runs: the `tasks`, `trial_hours`, `hours` and
      `bytes` that the unfinished trials take if run `whole`, and if `raced`, which is None if they cannot be.
    """
    require_flag("dry_run", dry_run)
    require_flag("estimate", estimate)
    if top is not None:
        arguments.require_count("number of best settings", top)
    from ced.sweeps.best import top_sweep
    from ced.sweeps.runner import estimate_sweep, run_sweep
    from ced.sweeps.spec import read_sweep
    from ced.sweeps.storage.sweep_folder import SweepFolder

    with staging() as stage:
        entries = entries_of(stage.settings(overrides))
        if top is not None:
            content = top_sweep(source := SweepFolder.at(file), top, entries)  # type: ignore[arg-type]
        elif isinstance(file, str | os.PathLike) and as_path(file).is_dir():
            raise UserError(f"{file} is a folder. Give a sweep file, or --top N to rerun its best settings.")
        else:
            content = read_sweep(stage.settings(file), entries)
        if out is None:
            out = _new_folder(_stem(file) or "sweep", is_announced=not (dry_run or estimate))
        folder = SweepFolder.at(out)
        if top is not None and str(folder) == str(source):
            raise UserError(f"the best settings of {source} are rerun as a new sweep. Give another --out.")
        return estimate_sweep(content, folder) if estimate else run_sweep(content, folder, dry_run)


def status(folder: PathLike) -> dict[str, Any]:
    """Say where the sweep in this folder, or at s3://BUCKET/FOLDER, stands. It may be running elsewhere.

    Returns the summary that `sweep` does, but a trial that has not ended is "queued", "interrupted" or
    "running", and a running one has its `task` and `node`. The summary also has the sweep's `state`, the
    `seconds_left`, and the `driver` with its `host`, `pid` and the seconds that it has been `silent_for`. The
    time left is rough if methods differ in speed.
    """
    from ced.sweeps.status import sweep_status
    from ced.sweeps.storage.sweep_folder import SweepFolder

    return sweep_status(SweepFolder.at(folder))


def dashboard(sweep_folder: PathLike) -> str:
    """Save a W&B workspace for the sweep that was, or is being, written to this folder. Returns its URL."""
    from ced.sweeps.storage.sweep_folder import SweepFolder

    folder = SweepFolder.at(sweep_folder)
    folder.storage.require_usable("sweep.json")
    manifest = folder.required_manifest()

    from ced.sweeps.dashboard import save_dashboard

    names = {"entity": manifest.get("wandb_entity"), "project": manifest.get("wandb_project", "ced")}
    return save_dashboard(
        **names, group=manifest["wandb_group"], axes=manifest["axes"], ranges=manifest.get("ranges", {})
    )


def _stem(config: Config | None) -> str | None:
    return None if config is None or isinstance(config, Mapping) else Path(config).stem


def _new_folder(stem: str, is_announced: bool = True) -> Path:
    folder = Path("runs") / f"{stem}-{time.strftime('%Y%m%d-%H%M%S')}"
    if is_announced:
        logger.info("The output folder is %s. To resume, give it as --out.", folder)
    return folder
