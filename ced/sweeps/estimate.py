"""`ced sweep --estimate`: the time and the disk that a sweep's unfinished trials will take."""

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping
from contextlib import ExitStack
from dataclasses import asdict
from functools import partial
from statistics import fmean, pstdev
from typing import TYPE_CHECKING

import psutil

from ced.files import Json
from ced.isolation import call_in_new_process
from ced.sweeps.cluster.ray_session import joins_cluster, ray_session
from ced.sweeps.cluster.resources import fit_locally, this_machine
from ced.sweeps.scheduler import Scheduler
from ced.sweeps.space import Trial
from ced.sweeps.spec import Resources, without_repeats
from ced.training.plan import Planner

if TYPE_CHECKING:
    from ced.training.timing import RunCost

logger = logging.getLogger(__name__)


def estimate_cost(whole: Scheduler, raced: Scheduler, planner: Planner, resources: Resources) -> Json:
    """Time one trial of each kind where the sweep would run. The schedulers are without and with a race."""
    from ced.training.stack.sizing import Memory
    from ced.training.timing import Rehearsal, rehearse

    kinds = defaultdict(list)
    for trial in whole.waiting:
        kinds[_kind(trial)].append(trial)
    typical = [_most_typical(trials) for trials in kinds.values()]
    device = whole.search.trials[0].plan.settings.train.device
    with ExitStack() as stack:
        if joins_cluster():
            stack.enter_context(ray_session())
            from ced.sweeps.cluster.nodes import call_on_a_node, fit_to_nodes, memory_per_slot, slot_counter

            request = fit_to_nodes(resources, device, may_grow=True)
            slots, call = slot_counter(request, may_grow=True)(), partial(call_on_a_node, request)
            host_bytes = memory_per_slot(request)
        else:
            from ced.models.hardware import gpu_count

            request = fit_locally(resources, device)
            slots, call = request.slots([this_machine(gpu_count())]), partial(call_in_new_process)
            host_bytes = psutil.virtual_memory().available / slots
        logger.info("Timing a few steps of each task, in %d trial(s) of %s.", len(typical), request)
        at_once, runs = whole.at_once(slots), []
        alike = Counter(trial.plan.stack_key for trial in whole.waiting)
        for trial in typical:
            plan = trial.plan_with({"train.device": request.device(device)})
            offered = min(whole.stacks.limit(trial, at_once), alike[trial.plan.stack_key])
            runs.append(Rehearsal(plan, planner.corpus(plan.settings), offered))
        memory = None if resources.stack else Memory(host_bytes, request.gpu)
        costs = call(rehearse, runs, max(1, int(request.cpu / request.ranks)), memory) if runs else []
    timed = dict(zip(kinds, zip(typical, costs, strict=True), strict=True))
    totals = {
        "whole": total(whole, timed, slots),
        "raced": total(raced, timed, slots) if raced.is_race else None,
    }
    return {"resources": asdict(request) | {"at_once": at_once}, "estimate": totals}


def total(scheduler: Scheduler, timed: Mapping[Hashable, tuple[Trial, "RunCost"]], slots: int) -> Json:
    """What the scheduler's waiting trials are expected to take, from the cost of one trial of each kind."""
    slots = scheduler.at_once(slots)
    chances = {trial: scheduler.chances(trial) for trial in scheduler.waiting}
    # How many trials of each stack key are expected to learn each task.
    alike: dict[Hashable, float] = defaultdict(float)
    for trial, by_task in chances.items():
        for task, chance in by_task.items():
            alike[trial.plan.stack_key, task] += chance

    tasks = work = longest = size = 0.0
    for trial, by_task in chances.items():
        model, cost = timed[_kind(trial)]
        scale = max(1, trial.plan.settings.train.epochs) / max(1, model.plan.settings.train.epochs)
        sizes, in_turn = [0, *(own.bytes for own in cost.tasks)], 0.0
        for task, chance in by_task.items():
            # Stacks leave work for every slot, and a race has only one order's trials ready at a time.
            rivals, own = alike[trial.plan.stack_key, task], cost.tasks[task - 1]
            members = min(rivals, math.ceil((rivals if scheduler.is_race else len(chances)) / slots))
            steps = own.step_seconds * cost.share_of_step(members)
            seconds = own.other_seconds + scale * (steps + own.scoring_seconds)
            tasks, work, in_turn = tasks + chance, work + chance * seconds, in_turn + seconds
            size += chance * (sizes[task] - sizes[task - 1])
        longest = max(longest, in_turn)
    hours = max(work / slots, longest) / 3600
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
