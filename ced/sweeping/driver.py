"""A sweep from start to end: check, encode once, run what is not yet finished, and rank."""

import logging
import os
from dataclasses import asdict, replace
from functools import partial

from ced.errors import UserError
from ced.files import Json
from ced.isolation import call_in_new_process
from ced.sweeping.begun import begun_runs, with_stored_identities
from ced.sweeping.credentials import Credentials
from ced.sweeping.folder import Claim, SweepFolder
from ced.sweeping.grid import Trial, plan_trials
from ced.sweeping.halving import Halving
from ced.sweeping.ranking import best_model, rank
from ced.sweeping.ray_session import joins_cluster, ray_session
from ced.sweeping.resources import Node, Request, per_trial, require_room
from ced.sweeping.sweep_file import Resources, SweepFile
from ced.training.plan import Planner

logger = logging.getLogger(__name__)


def run_sweep(sweep: SweepFile, folder: SweepFolder, dry_run: bool) -> Json:
    planner, scheduling = Planner(lambda: begun_runs(folder.storage)), sweep.scheduling
    trials = with_stored_identities(plan_trials(sweep, planner), folder.storage)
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
        resources = scheduling.resources
        # A cluster's nodes encode for themselves: its head may have no GPU.
        if pending and not joins_cluster():
            # Ray also counts GPUs that torch has no use for, such as a Mac's.
            resources = resources.model_copy(
                update={"gpu": _prepare_locally(pending, resources, planner).gpu}
            )
        with folder.claimed(list(sweep.grid), trials) as claim:
            if pending:
                _schedule(pending, folder, claim, resources, halving, planner)
                outcomes = folder.outcomes(trials)
        folder.explain_syncing(trials)
    ranking = rank(outcomes)
    return summary | {"trials": outcomes, "ranking": ranking, "best_model": best_model(ranking, outcomes)}


def _this_machine() -> Node:
    from ced.model.gpus import gpu_count

    return {"CPU": os.cpu_count() or 1, "GPU": gpu_count()}


def _foreseen(resources: Resources, device: str) -> Json:
    """None stands for what only the cluster can tell."""
    if not joins_cluster():
        request = per_trial(resources, device, [machine := _this_machine()])
        if not (slots := request.slots([machine])):  # No error, as the sweep may be meant for a cluster.
            logger.warning("This machine cannot run a trial of %s.", request)
        return asdict(request) | {"at_once": slots}
    with_gpus, without = (per_trial(resources, device, [{"GPU": gpus}]) for gpus in (1, 0))
    return asdict(without) | {"gpu": without.gpu if with_gpus == without else None, "at_once": None}


def _prepare_locally(trials: list[Trial], resources: Resources, planner: Planner) -> Request:
    """Check that this machine can run the trials, and encode for them on the device that they will have."""
    from ced.backbones.base import backbone_key
    from ced.sweeping.placement import gpu_refusal
    from ced.training.opening import warm_up

    setting, nodes = trials[0].plan.settings.train.device, [_this_machine()]
    require_room(request := per_trial(resources, setting, nodes), nodes)
    device = request.device(setting)
    if device == "cuda" and (refusal := gpu_refusal()):
        raise UserError(refusal)
    plans = [_with(trial, {"train.device": device}).plan for trial in trials]
    for plan in {backbone_key(p.encoder, p.settings, planner.corpus(p.settings)): p for p in plans}.values():
        # The driver must hold no memory on a card. In exclusive mode, no trial could then use that card.
        warm = warm_up if device == "cpu" else partial(call_in_new_process, warm_up)
        warm(plan, planner.corpus(plan.settings))
    return request


def _with(trial: Trial, changes: Json) -> Trial:
    return replace(trial, plan=replace(trial.plan, settings=trial.plan.settings.replace(changes)))


def _schedule(
    trials: list[Trial],
    folder: SweepFolder,
    claim: Claim,
    resources: Resources,
    halving: Halving | None,
    planner: Planner,
) -> None:
    setting, credentials = trials[0].plan.settings.train.device, Credentials.of_this_process()
    on_cluster = joins_cluster()
    with ray_session():
        from ced.sweeping.nodes import fit_to_nodes
        from ced.sweeping.preflight import Preflight, code_hash
        from ced.sweeping.tuner import run_trials
        from ced.sweeping.worker import Work

        request, slots = fit_to_nodes(resources, setting, may_grow=on_cluster)
        device = request.device(setting)
        preflight = Preflight(folder, claim, credentials, code_hash() if on_cluster else None, device)
        if on_cluster:
            preflight.require_of_present_nodes(request)
        logger.info("Each trial takes %s.", request)
        if request.gpu and device == "cpu":
            logger.warning("train.device is cpu, so the GPUs that the trials take stay idle.")
        folder.reopen(trials)
        placed = [_with(t, {"wandb.group": claim.wandb_group, "train.device": device}) for t in trials]
        corpora = {trial.plan.data_hash: planner.corpus(trial.plan.settings) for trial in trials}
        run_trials(Work(placed, corpora, request, preflight), slots, halving)
