"""The scheduler: from the results so far to the next job.

It starts no process, writes no file and reads no clock. `cluster/tuner.py` runs its jobs with Ray Tune, and
`replay` runs them on stored scores.
"""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass

from ced.files import Json
from ced.sweeps.search import Search
from ced.sweeps.space import Trial
from ced.sweeps.spec import Scheduling


@dataclass(frozen=True, repr=False)
class Job:
    """Work for one worker: train these trials from wherever they are, up to and including task `until`."""

    trials: tuple[Trial, ...]
    until: int


class Scheduler:
    """Hands out a search's trials as jobs, and with ASHA stops those that lag.

    The caller takes a job from `next_job`, and calls `record` after each task. When the job is done,
    `follow_up` says how it goes on. A trial that is finished, stopped or has failed is passed to `end`.
    """

    def __init__(
        self,
        search: Search,
        scheduling: Scheduling,
        outcomes: Mapping[str, Json] = {},
        outdated: Collection[str] = (),
        keeps_user_stops: bool = False,
    ):
        """`outcomes` are those that the sweep's folder holds, by the trials' identities.

        The scores of `outdated` trials are compared with no others. A trial that the user has stopped goes
        on, unless `keeps_user_stops` is set.
        """
        self.search, self._scheduling, self._outdated = search, scheduling, outdated
        # By order, seed and corpus, and then by identity: the dev F1 after each task so far.
        self._dev_f1: dict[Hashable, dict[str, Sequence[float]]] = defaultdict(dict)
        # The dev F1 of each trial that has ended, or None if it did not finish.
        self._final: dict[str, float | None] = {}
        self._running: set[str] = set()
        self.waiting: deque[Trial] = deque()
        for trial in search.trials:
            outcome = outcomes.get(trial.identity, {})
            is_finished, stopped_by = outcome.get("status") == "finished", outcome.get("stopped_by")
            if is_finished or (stopped_by == "asha" and self._may_stop(trial)):
                self.record(trial, outcome["dev_f1"])
                self.end(trial, outcome["dev_f1"][-1] if is_finished else None)
            elif stopped_by == "user" and keeps_user_stops:
                self.end(trial, None)
            else:
                self.waiting.append(trial)

    @property
    def has_jobs(self) -> bool:
        """Whether `next_job` may yet return one."""
        return bool(self.waiting or self.search.unproposed)

    def at_once(self, slots: int) -> int:
        """How many trials may run at once on nodes that have room for `slots`."""
        return max(1, min(slots, self._scheduling.max_concurrent or slots))

    def next_job(self, slots: int, on_proposal: Callable[[list[Trial]], object] = len) -> Job | None:
        """The next job, or None if there is none for now. `on_proposal` gets each new setting's trials.

        Planned trials are handed out even if all slots are taken, as an autoscaler sees only queued work. A
        new setting is proposed only for a free slot, when the most scores are known.
        """
        if len(self._running) >= self.at_once(slots) and (
            self._scheduling.max_concurrent or not self.waiting
        ):
            return None
        if not self.waiting and self.search.unproposed:
            self.waiting.extend(proposed := self.search.propose(self._final, self._outdated))
            on_proposal(proposed)
        if not self.waiting:
            return None
        trial = self.waiting.popleft()
        self._running.add(trial.identity)
        return Job((trial,), self._next_rung(trial, 0))

    def record(self, trial: Trial, dev_f1: Sequence[float]) -> None:
        """Note a trial's dev F1 after each task so far."""
        self._rivals(trial)[trial.identity] = dev_f1

    def follow_up(self, job: Job) -> Job | None:
        """The job with which a done job's worker goes on, or None if its trials are all stopped.

        Call it only after a task that was just learnt. Comparing a resumed trial at a rung that it has
        passed could stop it merely because it was killed.
        """
        if not (survivors := tuple(trial for trial in job.trials if not self._lags(trial))):
            return None
        rungs = (self._next_rung(trial, len(self._rivals(trial)[trial.identity])) for trial in survivors)
        return Job(survivors, min(rungs))

    def end(self, trial: Trial, final_dev_f1: float | None) -> None:
        """Free the trial's slot. It has no final score if it was stopped or has failed."""
        self._running.discard(trial.identity)
        self._final[trial.identity] = final_dev_f1

    # ASHA (Li et al., MLSys 2020) over tasks. Ray's own would compare orders and seeds with each other, and
    # would forget all scores when the driver ends.

    def _may_stop(self, trial: Trial) -> bool:
        return self._scheduling.scheduler == "asha" and not trial.is_included

    def _next_rung(self, trial: Trial, done: int) -> int:
        """The first of the tasks f, f·r, f·r² ... that follows task `done`, or else the last task."""
        rung = self._scheduling.asha.first_task if self._may_stop(trial) else trial.task_count
        while rung <= done:
            rung *= self._scheduling.asha.reduction
        return min(rung, trial.task_count)

    def _lags(self, trial: Trial) -> bool:
        """Whether it is at a rung, and outside the best 1/r of those that came that far. A tie goes on."""
        rivals = self._rivals(trial)
        done = len(dev_f1 := rivals[trial.identity])
        if done == trial.task_count or done != self._next_rung(trial, done - 1):
            return False
        field = [scores[done - 1] for scores in rivals.values() if len(scores) >= done]
        return sum(score > dev_f1[-1] for score in field) >= math.ceil(
            len(field) / self._scheduling.asha.reduction
        )

    def _rivals(self, trial: Trial) -> dict[str, Sequence[float]]:
        if trial.is_included or trial.identity in self._outdated:
            return self._dev_f1[trial.identity]
        plan, tasks = trial.plan, trial.plan.settings.tasks
        return self._dev_f1[
            plan.data_hash, plan.task_types, tasks.first_shots, tasks.shots, plan.settings.seed
        ]


def replay(
    scheduler: Scheduler, dev_f1: Callable[[Trial], Sequence[float]], slots: int = 1
) -> dict[str, Sequence[float]]:
    """Run a sweep on known scores, with every task taking equally long. `dev_f1` has a trial's for all tasks.

    Returns each trial's scores as far as it came, by identity, in the order in which the trials started.
    """
    learnt: dict[str, Sequence[float]] = {}
    jobs: deque[Job] = deque()
    while True:
        while len(jobs) < slots and (job := scheduler.next_job(slots)):
            jobs.append(job)
        if not jobs:
            return learnt
        job = jobs.popleft()
        for trial in job.trials:
            done = len(learnt.get(trial.identity, ())) + 1
            learnt[trial.identity] = dev_f1(trial)[:done]
            scheduler.record(trial, learnt[trial.identity])
        is_finished = done == trial.task_count
        following = None if is_finished else job if done < job.until else scheduler.follow_up(job)
        for trial in job.trials:
            if not (following and trial in following.trials):
                scheduler.end(trial, learnt[trial.identity][-1] if is_finished else None)
        if following:
            jobs.append(following)
