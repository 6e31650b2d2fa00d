"""A sweep from start to end: check, encode once, run what is not yet finished, and rank."""

import logging
import os
from dataclasses import replace

from ced.files import read_text
from ced.runs import Json
from ced.sweeping.folder import SweepFolder
from ced.sweeping.grid import Trial, plan_trials
from ced.sweeping.ranking import rank
from ced.sweeping.ray_session import joins_cluster, ray_session
from ced.sweeping.resources import per_trial, require_available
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
        resources = sweep.scheduling.resources
        if (
            pending and not joins_cluster()
        ):  # A cluster's nodes encode for themselves: its head may have no GPU.
            _prepare_locally(pending, resources, planner)
        with folder.claimed(list(sweep.grid), trials) as group:
            if pending:
                _schedule(pending, folder, group, resources, planner)
        explain_syncing(folder.path, run_folders="trials/*/")
    outcomes = [_outcome(trial, folder) for trial in trials]
    return {
        "folder": str(folder.path),
        "axes": list(sweep.grid),
        "trials": outcomes,
        "ranking": rank(outcomes),
    }


def _prepare_locally(trials: list[Trial], resources: Resources, planner: Planner) -> None:
    import torch

    from ced.training.sources import warm_up

    present = {"CPU": os.cpu_count() or 1, "GPU": torch.cuda.device_count()}
    require_available(per_trial(resources, trials[0].plan.settings.train.device, present), present)
    plans = [trial.plan for trial in trials]
    for plan in {(p.data_hash, p.settings.encoder, p.settings.prompts.enabled): p for p in plans}.values():
        warm_up(plan, planner.corpus(plan.settings))


def _schedule(
    trials: list[Trial], folder: SweepFolder, group: str, resources: Resources, planner: Planner
) -> None:
    for trial in trials:
        folder.error_file(trial.plan.identity).unlink(missing_ok=True)
    settings, is_local = trials[0].plan.settings, not joins_cluster()
    with ray_session() as available:
        from ced.sweeping.tuner import run_trials

        request = per_trial(resources, settings.train.device, available)
        if is_local:  # In a container, Ray may count fewer cores than the host has.
            require_available(request, available)
        logger.info("Each trial takes %(CPU)g CPU and %(GPU)g GPU.", request)
        # Ray hides no GPU from a trial that asked for none.
        device = settings.train.device if request["GPU"] else "cpu"
        changes = {"wandb.group": settings.wandb.group or group, "train.device": device}
        placed = [replace(t, plan=replace(t.plan, settings=t.plan.settings.replace(changes))) for t in trials]
        run_trials(placed, folder, request, planner.corpus)


def _outcome(trial: Trial, folder: SweepFolder) -> Json:
    run, error_file = folder.run(trial.plan.identity), folder.error_file(trial.plan.identity)
    outcome = {"name": trial.name, "values": trial.values, "folder": str(run.path), "status": "pending"}
    if result := run.result():
        return outcome | {"status": "finished", "dev_f1": result["dev_f1"], "test_f1": result["test_f1"]}
    if error_file.exists():
        return outcome | {"status": "failed", "error": read_text(error_file).partition("\n")[0]}
    return outcome
