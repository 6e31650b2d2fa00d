"""A sweep from start to end: check, encode once, run what is not yet finished, and rank."""

import logging
import os
from dataclasses import asdict, replace

from ced.runs import Json
from ced.sweeping.credentials import Credentials
from ced.sweeping.folder import Claim, SweepFolder
from ced.sweeping.grid import Trial, plan_trials
from ced.sweeping.halving import Halving
from ced.sweeping.ranking import best_model, rank
from ced.sweeping.ray_session import joins_cluster, ray_session
from ced.sweeping.resources import Node, per_trial, require_room
from ced.sweeping.sweep_file import Resources, SweepFile
from ced.training.plan import Planner

logger = logging.getLogger(__name__)


def run_sweep(sweep: SweepFile, folder: SweepFolder, dry_run: bool) -> Json:
    planner, scheduling = Planner(), sweep.scheduling
    trials = plan_trials(sweep, planner)
    folder.require_same_sweep(trials)
    outcomes = folder.outcomes(trials)

    # Without the scheduler, the trials that it stopped go on.
    halving = Halving(scheduling.asha) if scheduling.scheduler == "asha" else None
    pending = []
    for trial, outcome in zip(trials, outcomes, strict=True):
        if halving and "dev_f1" in outcome:
            halving.record(trial.plan, outcome["dev_f1"])
        elif outcome["status"] != "finished":
            pending.append(trial)
    logger.info("%d trial(s), of which %d ended earlier.", len(trials), len(trials) - len(pending))
    if halving and all(len(trial.plan.task_types) <= scheduling.asha.first_task for trial in trials):
        logger.warning("ASHA will stop nothing, as no task follows task %d.", scheduling.asha.first_task)

    summary: Json = {"folder": str(folder), "axes": list(sweep.grid)}
    if dry_run:
        summary["resources"] = _foreseen(scheduling.resources, trials[0].plan.settings.train.device)
    else:
        # A cluster's nodes encode for themselves: its head may have no GPU.
        if pending and not joins_cluster():
            _prepare_locally(pending, scheduling.resources, planner)
        with folder.claimed(list(sweep.grid), trials) as claim:
            if pending:
                _schedule(pending, folder, claim, scheduling.resources, halving, planner)
                outcomes = folder.outcomes(trials)
        folder.explain_syncing(trials)
    ranking = rank(outcomes)
    return summary | {"trials": outcomes, "ranking": ranking, "best_model": best_model(ranking, outcomes)}


def _this_machine() -> Node:
    import torch

    return {"CPU": os.cpu_count() or 1, "GPU": torch.cuda.device_count()}


def _foreseen(resources: Resources, device: str) -> Json:
    """None stands for what only the cluster can tell."""
    if not joins_cluster():
        request = per_trial(resources, device, [machine := _this_machine()])
        if not (slots := request.slots([machine])):  # No error, as the sweep may be meant for a cluster.
            logger.warning("This machine cannot run a trial of %s.", request)
        return asdict(request) | {"at_once": slots}
    with_gpus, without = (per_trial(resources, device, [{"GPU": gpus}]) for gpus in (1, 0))
    return asdict(without) | {"gpu": without.gpu if with_gpus == without else None, "at_once": None}


def _prepare_locally(trials: list[Trial], resources: Resources, planner: Planner) -> None:
    from ced.training.sources import warm_up

    plans, nodes = [trial.plan for trial in trials], [_this_machine()]
    require_room(per_trial(resources, plans[0].settings.train.device, nodes), nodes)
    for plan in {(p.data_hash, p.settings.encoder, p.settings.prompts.enabled): p for p in plans}.values():
        warm_up(plan, planner.corpus(plan.settings))


def _schedule(
    trials: list[Trial],
    folder: SweepFolder,
    claim: Claim,
    resources: Resources,
    halving: Halving | None,
    planner: Planner,
) -> None:
    device, credentials = trials[0].plan.settings.train.device, Credentials.of_this_process()
    on_cluster = joins_cluster()
    with ray_session():
        from ced.sweeping.admission import Admission, code_hash
        from ced.sweeping.nodes import fit_to_nodes
        from ced.sweeping.tuner import run_trials
        from ced.sweeping.worker import Work

        admission = Admission(folder, claim, credentials, code_hash() if on_cluster else None)
        request, slots = fit_to_nodes(resources, device, may_grow=on_cluster)
        if on_cluster:
            admission.require_of_present_nodes(request)
        logger.info("Each trial takes %s.", request)
        folder.reopen(trials)
        # Ray hides no GPU from a trial that asked for none.
        changes = {"wandb.group": claim.wandb_group, "train.device": device if request.gpu else "cpu"}
        placed = [replace(t, plan=replace(t.plan, settings=t.plan.settings.replace(changes))) for t in trials]
        corpora = {trial.plan.data_hash: planner.corpus(trial.plan.settings) for trial in trials}
        run_trials(Work(placed, corpora, request, admission), slots, halving)
