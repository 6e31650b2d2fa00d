"""The scheduler: from the results so far to the next job.

It starts no process, writes no file and reads no clock. `cluster/tuner.py` runs its jobs with Ray Tune, and
`replay` runs them on stored scores.
"""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, takewhile
from typing import NamedTuple

from ced.files import Json
from ced.sweeps import tpe
from ced.sweeps.race import Race
from ced.sweeps.search import Search
from ced.sweeps.space import Trial
from ced.sweeps.spec import Scheduling
from ced.sweeps.stacks import StackChoice
from ced.training.stack import MAX_STACK

# A raced search proposes its settings in at least this many waves, so that scores guide the later ones.
_MIN_WAVES = 4
# A stack is chosen among this many of the most urgent trials.
_STACK_WINDOW = 2000


@dataclass(frozen=True, repr=False)
class Job:
    """Work for one worker: train these trials from wherever they are, up to and including task `until`.

    Several trials are a stack, which takes its steps together.
    """

    trials: tuple[Trial, ...]
    until: int


class _Entry(NamedTuple):
    """A trial's part in a race, by the indices of its setting and of its repeat."""

    race: Race
    setting: int
    repeat: int


class Scheduler:
    """Hands out a search's trials as jobs. With `scheduler: asha` it races the settings, by `race.py`.

    The caller takes a job from `next_job`, and calls `record` after each task. When the job is done,
    `follow_up` says whether its worker goes on, and if not, the trial is passed to `pause`. One that is
    finished, has failed or was stopped by the user is passed to `end`. `take_dropped` has the race's losers.
    A worker says through `stacks` how many trials it can stack, and those beyond that are paused.
    """

    def __init__(
        self,
        search: Search,
        scheduling: Scheduling,
        outcomes: Mapping[str, Json] = {},
        outdated: Collection[str] = (),
        keeps_user_stops: bool = False,
    ):
        """`outcomes` are those that the sweep's folder holds, by identity, with each trial's `dev_f1` so far.

        The scores of `outdated` trials are compared with no others. A trial that the user has stopped goes
        on, unless `keeps_user_stops` is set. The race is judged anew, so a setting that it once dropped goes
        on if it now has a place, as in a sweep that has grown.
        """
        self.search, self._scheduling, self._outdated = search, scheduling, outdated
        self._dev_f1: dict[str, Sequence[float]] = defaultdict(tuple)
        # The dev F1 of each trial that has ended, or None if it did not finish.
        self._final: dict[str, float | None] = {}
        # The job that each running trial began in, and those trials that have yet to learn a task in it.
        self._running: dict[str, Job] = {}
        self._starting: set[str] = set()
        self.stacks = StackChoice(scheduling)
        self._settings: list[list[Trial]] = []
        self._races: dict[Hashable, Race] = {}
        self._entries: dict[str, _Entry] = {}
        self._dropped: list[Trial] = []
        # The most urgent first.
        self.waiting: deque[Trial] = deque()
        for trial in search.trials:
            outcome = outcomes.get(trial.identity, {})
            self._dev_f1[trial.identity] = outcome.get("dev_f1", ())
            if outcome.get("status") == "finished":
                self._final[trial.identity] = outcome["dev_f1"][-1]
            elif outcome.get("stopped_by") == "user" and keeps_user_stops:
                self._final[trial.identity] = None
            else:
                self.waiting.append(trial)
        self._enter_new_settings()
        self._dropped = [t for t in self._dropped if outcomes.get(t.identity, {}).get("stopped_by") != "asha"]

    @property
    def has_jobs(self) -> bool:
        """Whether `next_job` may yet return one. A trial of a race or a stack may have to wait again."""
        may_pause = (key in self._entries or len(job.trials) > 1 for key, job in self._running.items())
        return bool(self.waiting or self.search.unproposed or any(may_pause))

    @property
    def is_race(self) -> bool:
        """Whether there is a rung at which settings are compared."""
        return bool(self._races)

    def at_once(self, slots: int) -> int:
        """How many trials may run at once on nodes that have room for `slots`."""
        return max(1, min(slots, self._scheduling.max_concurrent or slots))

    def next_job(self, slots: int, on_proposal: Callable[[list[Trial]], object] = len) -> Job | None:
        """The next job, or None if there is none for now. `on_proposal` gets each new setting's trials.

        Needed work is handed out even if all slots are taken, as an autoscaler sees only queued work. A free
        slot otherwise gets a new setting, or else the work that the race is the most likely to need.
        """
        if not self._room:
            return None
        has_needed_work = bool(self.waiting) and not self._doubt(self.waiting[0])
        if self._jobs >= self.at_once(slots) and (self._scheduling.max_concurrent or not has_needed_work):
            return None
        if not has_needed_work and self._should_propose():
            self.waiting.extend(proposed := self.search.propose(self._merits(), self._outdated))
            on_proposal(proposed)
            self._enter_new_settings()
        if not self.waiting:
            return None
        trials = self._next_stack(self.at_once(slots))
        job, identities = Job(trials, self._until(trials[0])), [trial.identity for trial in trials]
        for trial in trials:
            self.waiting.remove(trial)
        self._running |= dict.fromkeys(identities, job)
        self._starting.update(identities)
        return job

    def record(self, trial: Trial, dev_f1: Sequence[float]) -> None:
        """Note a trial's dev F1 after each task so far."""
        if len(dev_f1) > self.tasks_done(trial):
            self._starting.discard(trial.identity)
        self._dev_f1[trial.identity] = dev_f1
        self._tell_race(trial)

    def tasks_done(self, trial: Trial) -> int:
        return len(self._dev_f1[trial.identity])

    def follow_up(self, job: Job, slots: int) -> Job | None:
        """The job with which a done job's worker goes on, or None if its trials are to be paused.

        A stack goes on only if all its members are needed. Otherwise those that are will be stacked anew.
        """
        trials = job.trials
        is_needed = not any(self._is_dropped(trial) or self._doubt(trial) for trial in trials)
        goes_on = is_needed or (len(trials) == 1 and self._goes_on_in_doubt(trials[0], slots))
        return Job(trials, min(map(self._until, trials))) if goes_on else None

    def pause(self, *trials: Trial) -> None:
        """Let running trials wait for their turn, unless the race has dropped them."""
        for trial in reversed(trials):
            self._release(trial)
            self.waiting.appendleft(trial)
        self._sort_waiting()

    def end(self, trial: Trial, final_dev_f1: float | None) -> None:
        """Free the trial's slot for good. It has no final score if the user stopped it or it has failed."""
        self._release(trial)
        self._final[trial.identity] = final_dev_f1
        self._tell_race(trial)

    def take_dropped(self) -> dict[Trial, Sequence[float]]:
        """The trials that the race has stopped since the last call, with their dev F1 so far."""
        dropped, self._dropped = self._dropped, []
        return {trial: self._dev_f1[trial.identity] for trial in dropped}

    def chances(self, trial: Trial) -> dict[int, float]:
        """The numbers of the tasks that a trial has left, each with the chance that it is needed."""
        left, entry = range(self.tasks_done(trial), trial.task_count), self._entries.get(trial.identity)
        return {
            done + 1: entry.race.chance(entry.setting, entry.repeat, done) if entry else 1 for done in left
        }

    def spared(self) -> dict[int, float]:
        """By a task's number, how many of the waiting trials the race is expected to spare it."""
        counts: dict[int, float] = defaultdict(float)
        for trial in self.waiting if self.is_race else ():
            for task, chance in self.chances(trial).items():
                counts[task] += 1 - chance
        return counts

    @property
    def _jobs(self) -> int:
        return len(set(map(id, self._running.values())))

    @property
    def _room(self) -> int:
        """How many more trials `max_concurrent` lets the next job start."""
        most = self._scheduling.max_concurrent
        return most - len(self._running) if most else MAX_STACK

    def _release(self, trial: Trial) -> None:
        self._running.pop(trial.identity, None)
        self._starting.discard(trial.identity)

    def _next_stack(self, slots: int) -> tuple[Trial, ...]:
        """The most urgent trial, and others at the same place, but few enough to leave work for all slots."""
        first = self.waiting[0]
        if (limit := min(self.stacks.limit(first, slots), self._room)) == 1 or self._doubt(first):
            return (first,)
        needed = list(takewhile(lambda trial: not self._doubt(trial), islice(self.waiting, _STACK_WINDOW)))
        limit = min(limit, math.ceil((len(needed) + len(self._starting)) / slots))
        return self.stacks.among(needed, limit, lambda trial: (self.tasks_done(trial), self._until(trial)))

    def _enter_new_settings(self) -> None:
        if self._scheduling.scheduler == "none":
            return
        for trials in self.search.settings[len(self._settings) :]:
            setting, key = len(self._settings), tuple(map(_pairing, trials))
            self._settings.append(trials)
            race = self._races.get(key) or Race(self._scheduling.asha, len(trials), trials[0].task_count)
            if race.rungs and not any(trial.identity in self._outdated for trial in trials):
                self._races[key] = race
                self._entries |= {t.identity: _Entry(race, setting, n) for n, t in enumerate(trials)}
                self._record_setting(race, setting)
        self._judge(*self._races.values())

    def _tell_race(self, trial: Trial) -> None:
        if (entry := self._entries.get(trial.identity)) and self._record_setting(entry.race, entry.setting):
            self._judge(entry.race)

    def _record_setting(self, race: Race, setting: int) -> bool:
        identities = [trial.identity for trial in self._settings[setting]]
        has_ended = [identity in self._final for identity in identities]
        return race.record(setting, [self._dev_f1[identity] for identity in identities], has_ended)

    def _judge(self, *races: Race) -> None:
        for race in races:
            race.judge(self.search.unproposed_settings)
        self._sort_waiting()

    def _sort_waiting(self) -> None:
        self._dropped += filter(self._is_dropped, self.waiting)
        self.waiting = deque(sorted((t for t in self.waiting if not self._is_dropped(t)), key=self._priority))

    def _is_dropped(self, trial: Trial) -> bool:
        entry = self._entries.get(trial.identity)
        return entry is not None and entry.race.is_dropped(entry.setting)

    def _priority(self, trial: Trial) -> tuple[float, int]:
        """Lowest for needed work, and in that for the earliest rung, whose verdicts the others wait for."""
        if not (entry := self._entries.get(trial.identity)):
            return 0, 0
        place = entry.repeat, self.tasks_done(trial)
        return entry.race.doubt(entry.setting, *place), entry.race.rungs_before(*place)

    def _doubt(self, trial: Trial) -> float:
        return self._priority(trial)[0]

    def _until(self, trial: Trial) -> int:
        """Work that may not be needed is handed out a task at a time, so that it can soon make way."""
        if self._doubt(trial):
            return min(self.tasks_done(trial) + 1, trial.task_count)
        entry = self._entries.get(trial.identity)
        if entry and (rung := entry.race.next_rung(entry.setting)) and rung.repeat == entry.repeat:
            return rung.task
        return trial.task_count

    def _goes_on_in_doubt(self, trial: Trial, slots: int) -> bool:
        if self._is_dropped(trial) or self._jobs > self.at_once(slots) or self._should_propose():
            return False
        return not (self.waiting and self._doubt(self.waiting[0]) < self._doubt(trial))

    def _should_propose(self) -> bool:
        if not (left := self.search.unproposed_settings):
            return False
        wave = max(tpe.RANDOM_STARTS, (len(self._settings) + left) // _MIN_WAVES)
        return not self.waiting or sum(race.unscored for race in self._races.values()) < wave

    def _merits(self) -> dict[str, float | None]:
        """What a search takes for each trial's final score. In a race, that is its setting's merit so far."""
        merits: dict[str, float | None] = dict(self._final)
        for race in self._races.values():
            for setting, merit in race.merits().items():
                for trial in self._settings[setting]:
                    has_failed = merit == -math.inf or merits.get(trial.identity, 0) is None
                    merits[trial.identity] = None if has_failed else merit
        return merits


def _pairing(trial: Trial) -> Hashable:
    """What two trials must share for their scores to be compared."""
    plan, tasks = trial.plan, trial.plan.settings.tasks
    protocol = plan.data_hash, tasks.negatives, tasks.first_shots, tasks.shots
    return protocol, plan.task_types, plan.settings.seed


def replay(
    scheduler: Scheduler,
    dev_f1: Callable[[Trial], Sequence[float]],
    slots: int = 1,
    on_round: Callable[[list[Job]], object] = len,
) -> dict[str, Sequence[float]]:
    """Run a sweep on known scores, in rounds of one task for each slot. `dev_f1` has a trial's for all tasks.

    Returns each trial's scores as far as it came, by identity, in the order in which the trials started.
    `on_round` gets the jobs of each round before they run.
    """
    learnt: dict[str, Sequence[float]] = {}
    jobs: list[Job] = []
    while True:
        while len(jobs) < slots and (job := scheduler.next_job(slots)):
            jobs.append(job)
        if not jobs:
            return learnt
        on_round(jobs)
        running, jobs = jobs, []
        for job in running:
            for trial in job.trials:
                done = scheduler.tasks_done(trial) + 1
                learnt[trial.identity] = dev_f1(trial)[:done]
                scheduler.record(trial, learnt[trial.identity])
            is_finished = done == trial.task_count
            following = None if is_finished else job if done < job.until else scheduler.follow_up(job, slots)
            for trial in job.trials if is_finished else ():
                scheduler.end(trial, learnt[trial.identity][-1])
            if not (is_finished or following):
                scheduler.pause(*job.trials)
            jobs += [following] if following else []
