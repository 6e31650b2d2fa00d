"""ASHA (Li et al., MLSys 2020) over tasks.

Ray's scheduler would compare orders and seeds with each other, and would forget all scores with its driver.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence

from ced.sweeps.spec import Asha
from ced.training.plan import RunPlan


class Halving:
    """After tasks f, f·r, f·r² ..., a trial goes on if it is among the best 1/r that have come that far."""

    def __init__(self, settings: Asha, exempt: Collection[str] = ()):
        """The runs with an `exempt` identity are never stopped, and stop no other."""
        self._settings, self._exempt = settings, exempt
        # By the stream and the seed, and then by run: its dev F1 after each task.
        self._scores: dict[object, dict[str, Sequence[float]]] = defaultdict(dict)

    def record(self, plan: RunPlan, dev_f1: Sequence[float]) -> None:
        self._rivals(plan)[plan.identity] = dev_f1

    def stops(self, plan: RunPlan, dev_f1: Sequence[float]) -> bool:
        """Record a trial's scores, and judge the last. A tie goes on."""
        self.record(plan, dev_f1)
        task, rung = len(dev_f1), self._settings.first_task
        while rung < task:
            rung *= self._settings.reduction
        if rung != task or task == len(plan.task_types):
            return False
        field = [scores[task - 1] for scores in self._rivals(plan).values() if len(scores) >= task]
        better = sum(score > dev_f1[-1] for score in field)
        return bool(field) and better >= math.ceil(len(field) / self._settings.reduction)

    def _rivals(self, plan: RunPlan) -> dict[str, Sequence[float]]:
        if plan.identity in self._exempt:
            return {}
        tasks = plan.settings.tasks
        return self._scores[
            plan.data_hash, plan.task_types, tasks.first_shots, tasks.shots, plan.settings.seed
        ]
