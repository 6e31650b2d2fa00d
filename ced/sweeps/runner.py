"""A sweep from start to end: check it, encode once, run what is not yet finished, and rank."""

import logging
from dataclasses import asdict, replace
from functools import partial

from ced.errors import DamagedFile
from ced.files import Json
from ced.host import visible_card_count
from ced.isolation import call_in_new_process
from ced.lease import Lease
from ced.models.recipe import FAMILIES, FEATURE_VERSION
from ced.sweeps.analysis import summarize
from ced.sweeps.axes import Range
from ced.sweeps.best import write_best_config
from ced.sweeps.cluster.ray_session import joins_cluster, ray_session
from ced.sweeps.cluster.resources import fit_locally, per_trial, this_machine
from ced.sweeps.cluster.slurm_job import restart_count
from ced.sweeps.estimate import estimate_cost
from ced.sweeps.scheduler import Scheduler
from ced.sweeps.search import Search
from ced.sweeps.space import Trial
from ced.sweeps.spec import Resources, SweepSpec
from ced.sweeps.storage.credentials import Credentials
from ced.sweeps.storage.manifest import MANIFEST
from ced.sweeps.storage.sweep_folder import Claim, SweepFolder
from ced.sweeps.storage.trials import stored_runs, with_stored_identities
from ced.sweeps.wandb_sweep import close_page, open_page
from ced.training.plan import Planner

logger = logging.getLogger(__name__)


def run_sweep(spec: SweepSpec, folder: SweepFolder, dry_run: bool) -> Json:
    """Returns the summary that `ced.sweep` describes."""
    runner, summary = _Runner(spec, folder), {"folder": str(folder), "axes": spec.axes}
    runner.warn_of_an_idle_race()
    if dry_run:
        return summary | {"resources": runner.foreseen_resources()} | runner.results()
    return summary | runner.run()


def estimate_sweep(spec: SweepSpec, folder: SweepFolder) -> Json:
    """Returns the summary of a dry run, with the `estimate` that `ced.sweep` describes."""
    # Drawn settings stand in for those that TPE has yet to propose.
    search = "random" if spec.scheduling.search == "tpe" else spec.scheduling.search
    racing = replace(spec.scheduling, scheduler="asha", search=search)
    runner = _Runner(replace(spec, scheduling=racing), folder)
    summary = {"folder": str(folder), "axes": spec.axes, "scheduler": spec.scheduling.scheduler}
    return summary | runner.estimate() | runner.results()


class _Runner:
    def __init__(self, spec: SweepSpec, folder: SweepFolder):
        self._spec, self._folder, storage = spec, folder, folder.storage
        self._planner = Planner(lambda: stored_runs(storage))
        storage.require_usable(MANIFEST)
        restore = partial(with_stored_identities, storage=storage)
        self._draws = folder.draws()
        self._search = Search(spec, self._planner, folder.stored_values(), restore, self._draws)
        trials, scheduling = self._search.trials, spec.scheduling
        folder.require_same_sweep(trials)
        self._device = trials[0].plan.settings.train.device
        self._outdated = folder.outdated(trials)
        if outdated := {identity for identity, differs in self._outdated.items() if differs}:
            logger.warning(
                "%d trial(s) began with faulty features of an earlier version. New trials get the right "
                "ones, and the two are not ranked together.",
                len(outdated),
            )
        self._outcomes = folder.outcomes(trials)
        outcomes = {trial.identity: outcome for trial, outcome in zip(trials, self._outcomes, strict=True)}
        if scheduling.scheduler == "asha":
            outcomes = folder.with_progress(outcomes)
        # After a requeue by Slurm, nobody has asked for the trials that were stopped in W&B to go on.
        is_requeued = restart_count() > 0
        self._new_scheduler = partial(
            Scheduler, self._search, outcomes=outcomes, outdated=outdated, keeps_user_stops=is_requeued
        )
        self._scheduler = self._new_scheduler(scheduling)
        count, ended = len(trials) + self._search.unproposed, len(trials) - len(self._scheduler.waiting)
        logger.info("%d trial(s), of which %d ended earlier.", count, ended)

    def warn_of_an_idle_race(self) -> None:
        if (scheduling := self._spec.scheduling).scheduler == "asha" and not self._scheduler.is_race:
            logger.warning(
                "The race will drop nothing, as each setting has one run, and no task follows task %d.",
                scheduling.asha.first_task,
            )

    def results(self) -> Json:
        known = {"trials": self._outcomes, "unproposed": self._search.unproposed, "best_config": None}
        return known | summarize(self._outcomes, self._folder.manifest())

    def foreseen_resources(self) -> Json:
        """What each trial would take, and how many would run at once. None where only a cluster can tell."""
        resources = self._spec.scheduling.resources
        if joins_cluster():
            with_gpus, without = (per_trial(resources, self._device, [{"GPU": count}]) for count in (1, 0))
            return asdict(without) | {"gpu": without.gpu if with_gpus == without else None, "at_once": None}
        request = per_trial(resources, self._device, nodes := [this_machine(visible_card_count())])
        if not (slots := request.slots(nodes)):  # No error, as the sweep may be meant for a cluster.
            logger.warning("This machine cannot run a trial of %s.", request)
        return asdict(request) | {"at_once": slots and self._scheduler.at_once(slots)}

    def estimate(self) -> Json:
        scheduling = self._spec.scheduling
        whole = self._new_scheduler(replace(scheduling, scheduler="none"))
        return estimate_cost(whole, self._scheduler, self._planner, scheduling.resources)

    def run(self) -> Json:
        has_jobs, resources = self._scheduler.has_jobs, self._spec.scheduling.resources
        # A cluster's nodes encode for themselves, as its head may have no GPU.
        local = fit_locally(resources, self._device) if has_jobs and not joins_cluster() else None
        self._folder = SweepFolder(self._folder.storage.patient())
        with self._folder.claimed(self._search.trials, self._about()) as (claim, lease):
            if local:
                # Ray also counts GPUs that torch has no use for, such as a Mac's.
                resources = replace(resources, gpu=local.gpu)
                self._encode(local.device(self._device))
            if has_jobs and (
                page := open_page(self._search.trials[0].plan.settings.wandb, self._folder.manifest())
            ):
                self._folder.list_trials(self._search.trials, self._about() | {"wandb_sweep": page})
                claim = replace(claim, wandb_sweep=page)
            self._set_aside_damaged_racers()
            for trial, dev_f1 in (dropped := self._scheduler.take_dropped()).items():
                self._folder.record_stop(trial.identity, dev_f1)
            if has_jobs:
                self._run_jobs(claim, lease, resources)
            if has_jobs or dropped:
                self._outcomes = self._folder.outcomes(self._search.trials)
            results = self.results()
            results["best_config"] = write_best_config(self._folder, results)
        if claim.wandb_sweep:
            close_page(self._folder.manifest(), results | {"axes": self._spec.axes})
        self._folder.explain_syncing()
        return results

    def _set_aside_damaged_racers(self) -> None:
        """A worker does this as its trial starts, but no worker gets a trial that the race drops."""
        for trial, outcome in zip(self._search.trials, self._outcomes, strict=True):
            if outcome["status"] == "damaged" and self._scheduler.is_race:
                try:
                    self._folder.is_finished(trial.identity)
                except DamagedFile as error:
                    moved_to = self._folder.set_aside(trial.identity)
                    logger.warning("The files of %s are moved to %s. %s", trial.name, moved_to, error)

    def _about(self) -> Json:
        """What sweep.json says of the sweep, besides its trials."""
        spec = self._spec
        ranges = {
            key: {"kind": axis.kind, "low": axis.low, "high": axis.high}
            for key, axis in spec.grid.items()
            if isinstance(axis, Range)
        }
        search = {"search": spec.scheduling.search, "ranges": ranges, "unproposed": self._search.unproposed}
        features = {"feature_version": FEATURE_VERSION, "outdated": self._outdated}
        return {"axes": spec.axes, "names": spec.names, "draws": self._draws, **search, **features}

    def _encode(self, device: str) -> None:
        """Fill the feature cache for the waiting trials. A setting proposed later encodes for itself."""
        from ced.methods.backbones import backbone_key
        from ced.training.opening import warm_up

        corpus = self._planner.corpus
        # Of an unsupported family only stored trials can go on, and they have their own features.
        plans = [
            trial.plan_with({"train.device": device})
            for trial in self._scheduler.waiting
            if trial.plan.encoder.family in FAMILIES
        ]
        for plan in {backbone_key(p.encoder, p.settings, corpus(p.settings)): p for p in plans}.values():
            # The driver must hold no memory on a card. In exclusive mode, no trial could then use that card.
            warm = warm_up if device == "cpu" else partial(call_in_new_process, warm_up)
            warm(plan, corpus(plan.settings))

    def _run_jobs(self, claim: Claim, lease: Lease, resources: Resources) -> None:
        folder, search, on_cluster = self._folder, self._search, joins_cluster()
        # Workers on this host find the same keys by themselves.
        credentials = Credentials.of_this_process(folder.storage) if on_cluster else Credentials({})
        corpora = {plan.data_hash: self._planner.corpus(plan.settings) for plan in search.corpus_plans()}

        def store_proposal(trials: list[Trial]) -> None:
            lease.require_held(folder.storage)
            folder.list_trials(search.trials, self._about())
            folder.reopen(trials)

        with ray_session():
            from ced.sweeps.cluster.handover import through_actor, through_file
            from ced.sweeps.cluster.nodes import fit_to_nodes, slot_counter
            from ced.sweeps.cluster.preflight import Preflight, code_hash
            from ced.sweeps.cluster.tuner import SweepCallback
            from ced.sweeps.cluster.worker import WorkerContext

            request = fit_to_nodes(resources, self._device, may_grow=on_cluster)
            device = request.device(self._device)
            preflight = Preflight(folder, claim, credentials, code_hash() if on_cluster else None, device)
            if on_cluster:
                preflight.require_of_present_nodes(request)
            logger.info("Each trial takes %s.", request)
            if request.gpu and device == "cpu":
                logger.warning("train.device is cpu, so the GPUs that the trials take stay idle.")

            folder.reopen(self._scheduler.waiting)
            context = WorkerContext(corpora, request, preflight, has_fixed_stacks=bool(resources.stack))
            slots = slot_counter(request, on_cluster)
            callback = SweepCallback(self._scheduler, context, lease, slots, store_proposal)
            callback.run(through_actor if on_cluster else through_file)
