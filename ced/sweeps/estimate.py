"""`ced sweep --estimate`: the time and the disk that a sweep's unfinished trials will take."""

import logging
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from functools import partial
from statistics import fmean, pstdev
from typing import TYPE_CHECKING

from ced.files import Json
from ced.isolation import call_in_new_process
from ced.sweeps.cluster.ray_session import joins_cluster, ray_session
from ced.sweeps.cluster.resources import fit_locally, this_machine
from ced.sweeps.scheduler import Scheduler
from ced.sweeps.space import Trial
from ced.sweeps.spec import Resources, without_repeats
from ced.training.plan import Planner

if TYPE_CHECKING:
    from ced.training.timing import TaskCost

logger = logging.getLogger(__name__)


def estimate_cost(whole: Scheduler, raced: Scheduler, planner: Planner, resources: Resources) -> Json:
    """Time one trial of each kind where the sweep would run. The schedulers are without and with a race."""
    from ced.training.timing import rehearse

    kinds = defaultdict(list)
    for trial in whole.waiting:
        kinds[_kind(trial)].append(trial)
    typical = [_most_typical(trials) for trials in kinds.values()]
    device = whole.search.trials[0].plan.settings.train.device
    with ExitStack() as stack:
        if joins_cluster():
            stack.enter_context(ray_session())
            from ced.sweeps.cluster.nodes import call_on_a_node, fit_to_nodes, slot_counter

            request = fit_to_nodes(resources, device, may_grow=True)
            slots, call = slot_counter(request, may_grow=True)(), partial(call_on_a_node, request)
        else:
            from ced.models.hardware import gpu_count

            request = fit_locally(resources, device)
            slots, call = request.slots([this_machine(gpu_count())]), partial(call_in_new_process)
        logger.info("Timing a few steps of each task, in %d trial(s) of %s.", len(typical), request)
        plans = [trial.plan_with({"train.device": request.device(device)}) for trial in typical]
        corpora = [planner.corpus(plan.settings) for plan in plans]
        costs = call(rehearse, plans, corpora, max(1, int(request.cpu / request.ranks))) if plans else []
    timed = dict(zip(kinds, zip(typical, costs, strict=True), strict=True))
    totals = {
        "whole": total(whole, timed, slots),
        "raced": total(raced, timed, slots) if raced.is_race else None,
    }
    return {"resources": asdict(request) | {"at_once": whole.at_once(slots)}, "estimate": totals}


def total(
    scheduler: Scheduler, timed: Mapping[Hashable, tuple[Trial, Sequence["TaskCost"]]], slots: int
) -> Json:
    """What the scheduler's waiting trials are expected to take, from the cost of one trial of each kind."""
    tasks = work = longest = size = 0.0
    for trial in scheduler.waiting:
        model, costs = timed[_kind(trial)]
        scale = max(1, trial.plan.settings.train.epochs) / max(1, model.plan.settings.train.epochs)
        seconds = [cost.other_seconds + scale * cost.epoch_seconds for cost in costs]
        sizes = [0, *(cost.bytes for cost in costs)]
        longest = max(longest, sum(seconds[scheduler.tasks_done(trial) :]))
        for task, chance in scheduler.chances(trial).items():
            tasks += chance
            work += chance * seconds[task - 1]
            size += chance * (sizes[task] - sizes[task - 1])
    hours = max(work / scheduler.at_once(slots), longest) / 3600
    return {"tasks": round(tasks), "trial_hours": work / 3600, "hours": hours, "bytes": max(0, round(size))}


def _kind(trial: Trial) -> Hashable:
    """Trials that differ in any of these can differ many times over in their cost."""
    plan, settings = trial.plan, trial.plan.settings
    return settings.method, settings.backbone, plan.encoder.revision, plan.data_hash, trial.task_count


def _most_typical(trials: list[Trial]) -> Trial:
    """The trial whose numbers lie nearest to the means of their axes, in standard deviations."""
    axes = defaultdict(list)
    for trial in trials:
        for key, value in without_repeats(trial.values).items():
            if isinstance(value, int | float):
                axes[key].append(value)
    scales = {key: (fmean(values), pstdev(values) or 1) for key, values in axes.items()}

    def distance(trial: Trial) -> float:
        own = ((trial.values.get(key), *scale) for key, scale in scales.items())
        return sum(
            ((value - mean) / spread) ** 2 for value, mean, spread in own if isinstance(value, int | float)
        )

    return min(trials, key=distance)
