"""`ced status`: what a sweep has run and how long the rest will take, from its folder alone."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping

from ced.data.loading import without_collection
from ced.files import Json
from ced.sweeps.analysis import summarize
from ced.sweeps.space import Trial, name_of
from ced.sweeps.storage.sweep_folder import SweepFolder
from ced.sweeps.storage.trials import stored_identities


@without_collection()
def sweep_status(folder: SweepFolder) -> Json:
    """Returns the summary that `ced.status` describes."""
    manifest = folder.required_manifest()
    note, is_live = folder.storage.last_driver()
    news, stored = note if note and is_live else {}, set(stored_identities(folder.storage))

    trials = []
    for (identity, values), outcome in zip(
        manifest["trials"].items(), folder.outcomes_of(manifest["trials"]), strict=True
    ):
        tasks = manifest.get("tasks", {}).get(identity)
        trial = {"name": name_of(values) or identity, "values": values, "tasks": tasks} | outcome
        if outcome["status"] == "pending":
            trial |= place_of(identity, news, is_live, identity in stored)
        trials.append(trial)

    unproposed = manifest.get("unproposed", 0)
    if is_live or note:
        state = "running" if is_live else "dead"
    elif (
        unproposed
        or "damage" in manifest
        or any(trial["status"] in ("queued", "interrupted", "damaged") for trial in trials)
    ):
        state = "interrupted"
    else:
        state = "ended"
    now = time.time()
    return {
        "folder": str(folder),
        "axes": manifest["axes"],
        "state": state,
        "driver": note
        and {"host": note["host"], "pid": note["pid"], "silent_for": max(0, now - note["seen"])},
        "trials": trials,
        "unproposed": unproposed,
        "seconds_left": news.get("ends") and max(0, news["ends"] - now),
        **summarize(trials, manifest),
    }


def place_of(identity: str, news: Json, is_live: bool, is_stored: bool) -> Json:
    """The status of a trial that has not ended. `news` is the note of a live driver, or else empty."""
    if place := news.get("running", {}).get(identity):
        return {"status": "running", "node": place["node"], "task": place["task"]}
    will_run = is_live and identity not in news.get("left_out", ())
    return {"status": "interrupted" if is_stored and not will_run else "queued"}


def stop_detail(outcome: Json) -> str:
    by_race, scores = outcome["stopped_by"] == "asha", outcome["dev_f1"]
    who, early = ("by the race", "before task 1") if by_race else ("in W&B", "during task 1")
    return f"{who} after task {len(scores)}, at dev F1 {scores[-1]:.2f}" if scores else f"{who} {early}"


class Eta:
    """The driver's record of where each running trial is, and its estimate of when the sweep ends."""

    def __init__(self) -> None:
        self.trials = self.ended = self.tasks = self.tasks_done = 0
        self._running: dict[str, Json] = {}
        self._done: Counter[str] = Counter()
        # By a task's number, as later tasks take longer.
        self._left, self._timed, self._seconds = Counter[int](), Counter[int](), dict[int, float]()

    def expect(self, trials: Iterable[Trial], tasks_done: Callable[[Trial], int] = lambda _: 0) -> None:
        for trial in trials:
            self.trials, self.tasks = self.trials + 1, self.tasks + trial.task_count
            self._left.update(range(1, trial.task_count + 1))
            self._count(trial, tasks_done(trial))

    def advance(self, trial: Trial, node: str, done: int, seconds: float | None = None) -> None:
        """The trial has learnt `done` tasks, the last of them in `seconds`."""
        self._count(trial, done)
        task = min(done + 1, trial.task_count)
        self._running[trial.identity] = {"node": node, "task": task, "since": time.time()}
        if seconds is not None:
            self._timed[done] += 1
            self._seconds[done] = self._seconds.get(done, 0) + seconds

    def pause(self, trial: Trial) -> None:
        self._running.pop(trial.identity, None)

    def end(self, trial: Trial) -> None:
        self.pause(trial)
        self._count(trial, trial.task_count)
        self.ended += 1

    def news(self, slots: int, unproposed: int, spared: Mapping[int, float] = {}) -> Json:
        """What the driver adds to its lease's note. `ends` is None until a task has been timed.

        `spared` says, by a task's number, in how many trials a race is expected to leave it out.
        """
        ends = self._end(slots, unproposed, spared) if self._timed else None
        return {"running": dict(self._running), "ends": ends}

    def _count(self, trial: Trial, done: int) -> None:
        before = self._done[trial.identity]
        self._left.subtract(range(before + 1, done + 1))
        self.tasks_done += max(0, done - before)
        self._done[trial.identity] = max(before, done)

    def _end(self, slots: int, unproposed: int, spared: Mapping[int, float]) -> float:
        now = time.time()
        work = sum(
            (self._left[task] + unproposed - spared.get(task, 0)) * self._mean(task) for task in self._left
        )
        work -= sum(min(now - own["since"], self._mean(own["task"])) for own in self._running.values())
        return now + max(0, work) / max(1, min(slots, self.trials + unproposed - self.ended))

    def _mean(self, task: int) -> float:
        nearest = min(self._timed, key=lambda timed: abs(timed - task))
        return self._seconds[nearest] / self._timed[nearest]
