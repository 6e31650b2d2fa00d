"""What a driver knows of its trials as they run: where each is, and how long the rest will take."""

import time
from collections import Counter
from collections.abc import Iterable

from ced.files import Json
from ced.sweeps.space import Trial


class Eta:
    def __init__(self) -> None:
        self.trials = self.ended = self.tasks = self.tasks_done = 0
        self._running: dict[str, Json] = {}
        self._done: Counter[str] = Counter()
        # By a task's number, as later tasks take longer.
        self._left, self._timed, self._seconds = Counter[int](), Counter[int](), dict[int, float]()

    def expect(self, trials: Iterable[Trial]) -> None:
        for count in (len(trial.plan.task_types) for trial in trials):
            self.trials, self.tasks = self.trials + 1, self.tasks + count
            self._left.update(range(1, count + 1))

    def advance(self, trial: Trial, node: str, done: int, seconds: float | None = None) -> None:
        """The trial has learnt `done` tasks, the last of them in `seconds`."""
        self._count(trial, done)
        task = min(done + 1, len(trial.plan.task_types))
        self._running[trial.plan.identity] = {"node": node, "task": task, "since": time.time()}
        if seconds is not None:
            self._timed[done] += 1
            self._seconds[done] = self._seconds.get(done, 0) + seconds

    def pause(self, trial: Trial) -> None:
        self._running.pop(trial.plan.identity, None)

    def end(self, trial: Trial) -> None:
        self.pause(trial)
        self._count(trial, len(trial.plan.task_types))
        self.ended += 1

    def news(self, slots: int, unproposed: int) -> Json:
        """For the driver's note. `ends` is None until a task has been timed."""
        return {"running": dict(self._running), "ends": self._end(slots, unproposed) if self._timed else None}

    def _count(self, trial: Trial, done: int) -> None:
        before = self._done[trial.plan.identity]
        self._left.subtract(range(before + 1, done + 1))
        self.tasks_done += max(0, done - before)
        self._done[trial.plan.identity] = max(before, done)

    def _end(self, slots: int, unproposed: int) -> float:
        now = time.time()
        work = sum((self._left[task] + unproposed) * self._mean(task) for task in self._left)
        work -= sum(min(now - own["since"], self._mean(own["task"])) for own in self._running.values())
        return now + max(0, work) / max(1, min(slots, self.trials + unproposed - self.ended))

    def _mean(self, task: int) -> float:
        nearest = min(self._timed, key=lambda timed: abs(timed - task))
        return self._seconds[nearest] / self._timed[nearest]
