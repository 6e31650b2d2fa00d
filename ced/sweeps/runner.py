"""A sweep from start to end: check, encode once, run what is not yet finished, and rank."""

import logging
import os
from dataclasses import asdict, replace
from functools import partial

from ced.errors import UserError
from ced.files import Json
from ced.isolation import call_in_new_process
from ced.lease import Lease
from ced.models.recipe import FAMILIES, FEATURE_VERSION
from ced.sweeps.analysis import standings
from ced.sweeps.axes import Range
from ced.sweeps.begun import begun_runs, with_stored_identities
from ced.sweeps.cluster.ray_session import joins_cluster, ray_session
from ced.sweeps.cluster.resources import Node, Request, per_trial, require_room
from ced.sweeps.cluster.slurm_job import restart_count
from ced.sweeps.scheduler import Halving
from ced.sweeps.search import Search
from ced.sweeps.space import Trial
from ced.sweeps.spec import Resources, Scheduling, SweepSpec
from ced.sweeps.storage.credentials import Credentials
from ced.sweeps.storage.sweep_folder import Claim, SweepFolder
from ced.training.plan import Planner, RunPlan

logger = logging.getLogger(__name__)


def run_sweep(sweep: SweepSpec, folder: SweepFolder, dry_run: bool) -> Json:
    driver, summary = _Driver(sweep, folder), {"folder": str(folder), "axes": sweep.axes}
    if dry_run:
        foreseen = _foreseen(sweep.scheduling, driver.device_setting)
        return summary | {"resources": foreseen} | driver.results()
    driver.run()
    return summary | driver.results()


class _Driver:
    def __init__(self, sweep: SweepSpec, folder: SweepFolder):
        self._sweep, self._folder, storage = sweep, folder, folder.storage
        self._planner = Planner(lambda: begun_runs(storage))
        storage.require_usable("sweep.json")
        restore = partial(with_stored_identities, storage=storage)
        self._agenda = Search(sweep, self._planner, folder.begun(), restore)
        trials, scheduling = self._agenda.trials, sweep.scheduling
        folder.require_same_sweep(trials)
        self.device_setting = trials[0].plan.settings.train.device
        self._outdated = folder.outdated(trials)
        outdated = {identity for identity, differs in self._outdated.items() if differs}
        if outdated:
            logger.warning(
                "%d trial(s) began with faulty features of an earlier version. New trials get the right "
                "ones, and the two are not ranked together.",
                len(outdated),
            )
        self._agenda.disregard(outdated)
        self._halving = Halving(scheduling.asha, outdated) if scheduling.scheduler == "asha" else None
        self._outcomes = folder.outcomes(trials)
        self._pending = [
            t for t, own in zip(trials, self._outcomes, strict=True) if not self._has_ended(t, own)
        ]
        count = len(trials) + self._agenda.unproposed
        logger.info("%d trial(s), of which %d ended earlier.", count, len(trials) - len(self._pending))
        if self._halving and all(len(t.plan.task_types) <= scheduling.asha.first_task for t in trials):
            logger.warning("ASHA will stop nothing, as no task follows task %d.", scheduling.asha.first_task)

    def results(self) -> Json:
        return {"trials": self._outcomes, "unproposed": self._agenda.unproposed} | standings(self._outcomes)

    def run(self) -> None:
        has_work, resources = self._pending or self._agenda.unproposed, self._sweep.scheduling.resources
        # A cluster's nodes encode for themselves: its head may have no GPU.
        local = _fit_locally(resources, self.device_setting) if has_work and not joins_cluster() else None
        self._folder = SweepFolder(self._folder.storage.patient())
        with self._folder.claimed(self._agenda.trials, self._about()) as (claim, lease):
            if local:
                # Ray also counts GPUs that torch has no use for, such as a Mac's.
                resources = resources.model_copy(update={"gpu": local.gpu})
                self._encode(local.device(self.device_setting))
            if has_work:
                self._schedule(claim, lease, resources)
                self._outcomes = self._folder.outcomes(self._agenda.trials)
        self._folder.explain_syncing()

    def _has_ended(self, trial: Trial, outcome: Json) -> bool:
        """If so, the search and ASHA learn of it. Without ASHA, the trials that it stopped go on."""
        if outcome.get("stopped_by") == "user" and restart_count():  # Nobody has asked for it to go on.
            self._agenda.record(trial.plan.identity, None)
            return True
        is_finished, halving = outcome["status"] == "finished", None if trial.is_included else self._halving
        if not (is_finished or (halving and outcome.get("stopped_by") == "asha")):
            return False
        if halving:
            halving.record(trial.plan, outcome["dev_f1"])
        self._agenda.record(trial.plan.identity, outcome["dev_f1"][-1] if is_finished else None)
        return True

    def _about(self) -> Json:
        sweep = self._sweep
        ranges = {
            key: {"kind": axis.kind, "low": axis.low, "high": axis.high}
            for key, axis in sweep.grid.items()
            if isinstance(axis, Range)
        }
        search = {"search": sweep.scheduling.search, "ranges": ranges, "unproposed": self._agenda.unproposed}
        features = {"feature_version": FEATURE_VERSION, "outdated": self._outdated}
        return {"axes": sweep.axes, "names": sweep.names, **search, **features}

    def _encode(self, device: str) -> None:
        """On the device that the trials will have. A setting that is proposed later encodes for itself."""
        from ced.methods.backbones import backbone_key
        from ced.training.opening import warm_up

        plans, corpus = [_with(t.plan, {"train.device": device}) for t in self._pending], self._planner.corpus
        # With any other family, only the trials that have begun can go on. They have their own features.
        plans = [plan for plan in plans if plan.encoder.family in FAMILIES]
        for plan in {backbone_key(p.encoder, p.settings, corpus(p.settings)): p for p in plans}.values():
            # The driver must hold no memory on a card. In exclusive mode, no trial could then use that card.
            warm = warm_up if device == "cpu" else partial(call_in_new_process, warm_up)
            warm(plan, corpus(plan.settings))

    def _schedule(self, claim: Claim, lease: Lease, resources: Resources) -> None:
        folder, search, on_cluster = self._folder, self._agenda, joins_cluster()
        # Workers on this host find the same keys by themselves.
        credentials = Credentials.of_this_process(folder.storage) if on_cluster else Credentials({})
        corpora = {plan.data_hash: self._planner.corpus(plan.settings) for plan in search.corpus_plans()}
        with ray_session():
            from ced.sweeps.cluster.handover import through_actor, through_file
            from ced.sweeps.cluster.nodes import fit_to_nodes, slot_counter
            from ced.sweeps.cluster.preflight import Preflight, code_hash
            from ced.sweeps.cluster.tuner import Schedule, run_trials
            from ced.sweeps.cluster.worker import WorkerContext

            request = fit_to_nodes(resources, self.device_setting, may_grow=on_cluster)
            device = request.device(self.device_setting)
            preflight = Preflight(folder, claim, credentials, code_hash() if on_cluster else None, device)
            if on_cluster:
                preflight.require_of_present_nodes(request)
            logger.info("Each trial takes %s.", request)
            if request.gpu and device == "cpu":
                logger.warning("train.device is cpu, so the GPUs that the trials take stay idle.")

            def placed(trials: list[Trial]) -> list[Trial]:
                folder.reopen(trials)
                changes = {"wandb.group": claim.wandb_group, "train.device": device}
                return [replace(trial, plan=_with(trial.plan, changes)) for trial in trials]

            def propose() -> list[Trial]:
                trials = search.propose()
                lease.require_held(folder.storage)
                folder.list_trials(search.trials, self._about())
                return placed(trials)

            limits = slot_counter(request, on_cluster), self._sweep.scheduling.max_concurrent
            schedule = Schedule(placed(self._pending), search, propose, self._halving, *limits, lease)
            hand_over = through_actor if on_cluster else through_file
            run_trials(WorkerContext(corpora, request, preflight), schedule, hand_over)


def _this_machine() -> Node:
    from ced.models.hardware import gpu_count

    return {"CPU": os.cpu_count() or 1, "GPU": gpu_count()}


def _foreseen(scheduling: Scheduling, device: str) -> Json:
    """None stands for what only the cluster can tell."""
    resources = scheduling.resources
    if not joins_cluster():
        request = per_trial(resources, device, [machine := _this_machine()])
        if not (slots := request.slots([machine])):  # No error, as the sweep may be meant for a cluster.
            logger.warning("This machine cannot run a trial of %s.", request)
        return asdict(request) | {"at_once": min(slots, scheduling.max_concurrent or slots)}
    with_gpus, without = (per_trial(resources, device, [{"GPU": gpus}]) for gpus in (1, 0))
    return asdict(without) | {"gpu": without.gpu if with_gpus == without else None, "at_once": None}


def _fit_locally(resources: Resources, setting: str) -> Request:
    from ced.sweeps.cluster.placement import gpu_refusal

    require_room(request := per_trial(resources, setting, nodes := [_this_machine()]), nodes)
    if request.device(setting) == "cuda" and (refusal := gpu_refusal()):
        raise UserError(refusal)
    return request


def _with(plan: RunPlan, changes: Json) -> RunPlan:
    return replace(plan, settings=plan.settings.replace(changes))
