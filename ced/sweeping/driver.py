"""A sweep from start to end: check, encode once, run what is not yet finished, and rank."""

import logging
from dataclasses import replace

from ced.files import read_text
from ced.runs import Json
from ced.sweeping.folder import SweepFolder
from ced.sweeping.grid import Trial, plan_trials
from ced.sweeping.ranking import rank
from ced.sweeping.ray_session import joins_cluster, ray_session
from ced.sweeping.sweep_file import Resources, SweepFile
from ced.training.plan import Planner
from ced.training.tracking import explain_syncing

logger = logging.getLogger(__name__)


def run_sweep(sweep: SweepFile, folder: SweepFolder, dry_run: bool) -> Json:
    planner = Planner()
    trials = plan_trials(sweep, planner)
    folder.require_same_sweep(trials)
    pending = [trial for trial in trials if folder.run(trial.plan.identity).result() is None]
    logger.info("%d trial(s), of which %d finished earlier.", len(trials), len(trials) - len(pending))

    if not dry_run:
        if not joins_cluster():  # A cluster's nodes encode for themselves: its head may have no GPU.
            _encode(pending, planner)
        with folder.claimed(list(sweep.grid), trials) as group:
            if pending:
                _schedule([_in_group(t, group) for t in pending], folder, sweep.scheduling.resources, planner)
        explain_syncing(folder.path, run_folders="trials/*/")
    outcomes = [_outcome(trial, folder) for trial in trials]
    return {
        "folder": str(folder.path),
        "axes": list(sweep.grid),
        "trials": outcomes,
        "ranking": rank(outcomes),
    }


def _encode(trials: list[Trial], planner: Planner) -> None:
    from ced.training.run import features_for

    for trial in {(trial.plan.data_hash, trial.plan.settings.encoder): trial for trial in trials}.values():
        features_for(trial.plan, planner.corpus(trial.plan.settings))


def _schedule(trials: list[Trial], folder: SweepFolder, resources: Resources, planner: Planner) -> None:
    for trial in trials:
        folder.error_file(trial.plan.identity).unlink(missing_ok=True)
    is_local = not joins_cluster()
    with ray_session():
        from ced.sweeping.tuner import per_trial, run_trials

        request = per_trial(resources, trials[0].plan.settings.train.device != "cpu", is_fixed_size=is_local)
        logger.info("Each trial takes %(cpu)g CPU and %(gpu)g GPU.", request)
        run_trials(trials, folder, request, planner.corpus)


def _in_group(trial: Trial, group: str) -> Trial:
    settings = trial.plan.settings
    grouped = settings.replace({"wandb.group": settings.wandb.group or group})
    return replace(trial, plan=replace(trial.plan, settings=grouped))


def _outcome(trial: Trial, folder: SweepFolder) -> Json:
    run, error_file = folder.run(trial.plan.identity), folder.error_file(trial.plan.identity)
    outcome = {"name": trial.name, "values": trial.values, "folder": str(run.path), "status": "pending"}
    if result := run.result():
        return outcome | {"status": "finished", "dev_f1": result["dev_f1"], "test_f1": result["test_f1"]}
    if error_file.exists():
        return outcome | {"status": "failed", "error": read_text(error_file).partition("\n")[0]}
    return outcome
