"""Which of a sweep's waiting trials go to a worker together, as one stack."""

import math
from collections.abc import Callable, Hashable, Sequence

from ced.sweeps.space import Trial
from ced.sweeps.spec import Scheduling
from ced.training.stack import MAX_STACK


class StackChoice:
    def __init__(self, scheduling: Scheduling):
        self._scheduling = scheduling
        # The largest stack for each kind of trial, and for each trial whose stack has failed.
        self._limit_by_kind: dict[str, int] = {}
        self._limit_by_trial: dict[str, int] = {}

    def limit_kind(self, like: Trial, size: int) -> None:
        """From now on, stack at most so many trials of this one's kind."""
        self._limit_by_kind[like.kind] = size

    def split(self, trials: Sequence[Trial], culprit: Trial | None) -> None:
        """After a stack's failure, its culprit runs alone. With none, memory has most likely run out."""
        halved = {trial.identity: max(1, len(trials) // 2) for trial in trials}
        self._limit_by_trial |= {culprit.identity: 1} if culprit else halved

    def limit(self, trial: Trial, slots: int) -> int:
        """The largest stack that this trial may be in."""
        resources, most_trials = self._scheduling.resources, self._scheduling.max_concurrent
        if max(resources.ranks or 1, resources.gpu or 1) > 1 or not trial.plan.stack_key:
            return 1
        limit = resources.stack or self._limit_by_kind.get(trial.kind, MAX_STACK)
        return min(
            limit,
            self._limit_by_trial.get(trial.identity, limit),
            most_trials // slots if most_trials else limit,
        )

    def among(
        self, trials: Sequence[Trial], limit: int, progress: Callable[[Trial], Hashable]
    ) -> tuple[Trial, ...]:
        """The first trial, and others of the same `progress`. Those that are left make stacks as large."""

        def place(trial: Trial) -> Hashable:
            return trial.plan.stack_key, progress(trial), self._limit_by_trial.get(trial.identity)

        own = place(trials[0])
        alike = [trial for trial in trials if place(trial) == own]
        return tuple(alike[: even_size(len(alike), limit)])


def even_size(trials: int, limit: int) -> int:
    """The size that divides the trials evenly among the fewest stacks, so that the workers end together."""
    return math.ceil(trials / math.ceil(trials / limit))
