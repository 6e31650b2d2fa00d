"""Handing trials to Ray Tune. Ray only schedules: what counts is what the trials write."""

import logging
import os
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.experiment import Trial as RayTrial
from ray.tune.search import Searcher
from rich.progress import Progress

from ced.console import progress_bar
from ced.errors import TrainingError, UserError
from ced.files import Json
from ced.lease import Lease
from ced.sweeps.cluster.failures import Failure
from ced.sweeps.cluster.worker import WorkerContext
from ced.sweeps.eta import Eta
from ced.sweeps.scheduler import Halving
from ced.sweeps.search import Search
from ced.sweeps.space import Trial

logger = logging.getLogger(__name__)

_RETRIES = 3
_IDLE_SECONDS_BEFORE_WARNING = 300
_QUEUE_LENGTH = "TUNE_MAX_PENDING_TRIALS_PG"
_KILLED = "its process or its node died. If that recurs, memory has most likely run out."


@dataclass(frozen=True)
class Schedule:
    """The driver's side of a sweep."""

    pending: list[Trial]
    search: Search
    # Asks the search for one more setting, and returns its trials once the folder lists them.
    propose: Callable[[], list[Trial]]
    halving: Halving | None
    # How many trials the nodes hold now, and the most that the user allows.
    slots: Callable[[], int]
    max_concurrent: int | None
    lease: Lease

    def at_once(self) -> int:
        return max(1, min(slots := self.slots(), self.max_concurrent or slots))


def run_trials(
    work: WorkerContext,
    schedule: Schedule,
    hand_over: Callable[[WorkerContext, Path], AbstractContextManager[type]],
) -> None:
    resources, pace = {"CPU": work.request.cpu, "GPU": work.request.gpu}, Eta()
    # Ray's own files stay out of the sweep's folder, where only a finished run may have a result.json.
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as storage,
        hand_over(work, Path(storage)) as worker,
        progress_bar() as progress,
        _queue_of(schedule.at_once()),
    ):
        overseer = _Overseer(work, schedule, pace, progress)
        tuner = tune.Tuner(
            tune.with_resources(worker, resources),
            tune_config=tune.TuneConfig(
                search_alg=_Feed(schedule, pace),
                num_samples=-1,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                storage_path=storage,
                verbose=0,
                stop=overseer,
                callbacks=[overseer],
                failure_config=tune.FailureConfig(max_failures=_RETRIES),
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        )
        try:
            tuner.fit()
        except tune.TuneError as error:
            raise _our_cause(error)  # noqa: B904
    if halt := overseer.halt:
        raise (UserError if halt.action == "refuse" else TrainingError)(halt.cause)
    schedule.lease.require_held(work.folder.storage)


def _our_cause(error: BaseException) -> BaseException:
    """Tune wraps what a callback raises, which would turn an error that has a message into a traceback."""
    cause: BaseException | None = error
    while cause and not isinstance(cause, UserError | TrainingError | OSError):
        cause = cause.__cause__ or cause.__context__
    return cause or error


@contextmanager
def _queue_of(length: int) -> Iterator[None]:
    """An autoscaler sees only queued trials. But Tune takes them in any order, and each costs it time."""
    if _QUEUE_LENGTH in os.environ:
        yield
        return
    os.environ[_QUEUE_LENGTH] = str(length)
    try:
        yield
    finally:
        del os.environ[_QUEUE_LENGTH]


class _NotStored:
    def __getstate__(self) -> dict[str, Any]:
        """Ray pickles this into its files, for a restore that is never asked for. Keys must stay out."""
        return {}


class _Feed(_NotStored, Searcher):
    """Gives Tune the planned trials, and then those of each setting that the search proposes."""

    def __init__(self, schedule: Schedule, pace: Eta):
        super().__init__()
        self._schedule, self._pace, self._waiting = schedule, pace, deque(schedule.pending)
        self._out = 0
        pace.expect(schedule.pending)

    def suggest(self, trial_id: str) -> Any:
        """None asks Tune to come again. A setting is proposed only for a free slot, when most is known."""
        schedule = self._schedule
        if not (self._waiting or schedule.search.unproposed):
            return Searcher.FINISHED
        if (schedule.max_concurrent or not self._waiting) and self._out >= schedule.at_once():
            return None
        if not self._waiting:
            self._waiting.extend(schedule.propose())
            self._pace.expect(self._waiting)
        if not self._waiting:
            return Searcher.FINISHED
        self._out += 1
        return {"trial": self._waiting.popleft()}

    def on_trial_complete(self, trial_id: str, result: Json | None = None, error: bool = False) -> None:
        self._out -= 1

    def save(self, checkpoint_path: str) -> None:
        """The sweep's folder is the search's only state."""


class _Overseer(_NotStored, tune.Callback, tune.Stopper):
    """Hears of every task and every end: stops trials, records failures, and shows progress."""

    def __init__(self, work: WorkerContext, schedule: Schedule, pace: Eta, progress: Progress):
        self._work, self._schedule, self._pace, self._progress = work, schedule, pace, progress
        self._bar = progress.add_task("Tasks learnt", total=None)
        self._running: set[str] = set()
        # By Tune's id: why a worker is about to raise.
        self._announced: dict[str, Failure] = {}
        self._scores: dict[str, list[float]] = {}
        self._idle_since: float | None = time.monotonic()
        self.halt: Failure | None = None

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        """Whether to stop the trial that has just reported."""
        trial: Trial = result["config"]["trial"]
        halving = None if trial.is_included else self._schedule.halving
        if (scores := result.get("resumed", result.get("dev_f1"))) is not None:
            self._scores[trial_id] = scores
        if failure := result.pop("failure", None):
            if failure.action == "retry":
                self._announced[trial_id] = failure
            elif failure.action == "stop":
                self._work.folder.record_stop(trial.plan.identity, self._scores[trial_id], by="user")
            else:
                self._fail(trial, failure)
        elif damage := result.get("damage"):
            logger.warning(
                "%s begins anew, and its files are moved to %s. %s", trial.name, result["moved_to"], damage
            )
        elif (dev_f1 := result.get("resumed")) is not None:
            self._pace.advance(trial, result["hostname"], len(dev_f1))
            if halving and dev_f1:  # It is not judged again, or a kill could stop a trial that had passed.
                halving.record(trial.plan, dev_f1)
        elif dev_f1 := result.get("dev_f1"):
            self._pace.advance(trial, result["hostname"], len(dev_f1), result["time_this_iter_s"])
            if halving and halving.stops(trial.plan, dev_f1):
                self._work.folder.record_stop(trial.plan.identity, dev_f1)
                return True
        self._show()
        return False

    def stop_all(self) -> bool:
        return self.halt is not None or self._schedule.lease.is_lost

    def on_trial_start(self, iteration: int, trials: list, trial: RayTrial, **info: Any) -> None:
        self._running.add(trial.trial_id)

    def on_trial_complete(self, iteration: int, trials: list, trial: RayTrial, **info: Any) -> None:
        self._end(trial)

    def on_trial_recover(self, iteration: int, trials: list, trial: RayTrial, **info: Any) -> None:
        self._running.discard(trial.trial_id)
        self._pace.pause(own := trial.config["trial"])
        self._show()
        logger.warning("%s will go on from its last finished task: %s", own.name, self._cause(trial).cause)

    def on_trial_error(self, iteration: int, trials: list, trial: RayTrial, **info: Any) -> None:
        self._fail(trial.config["trial"], self._cause(trial))
        self._end(trial)

    def on_step_end(self, iteration: int, trials: list, **info: Any) -> None:
        if self._running:
            self._idle_since = time.monotonic()
        elif self._idle_since and time.monotonic() - self._idle_since > _IDLE_SECONDS_BEFORE_WARNING:
            logger.warning("No trial runs, as no node has %s free. See `ray status`.", self._work.request)
            self._idle_since = None

    def _cause(self, trial: RayTrial) -> Failure:
        """A worker that announced no failure was killed, or could not start."""
        if announced := self._announced.pop(trial.trial_id, None):
            return announced
        account = Path(trial.error_file).read_text(errors="replace")
        last = account.rpartition("Failure # ")[2].strip()
        return Failure(last.rpartition("\n")[2] if "ray::" in last and "File " in last else _KILLED, account)

    def _fail(self, trial: Trial, failure: Failure) -> None:
        if failure.action in ("halt", "refuse"):
            self.halt = failure
        self._work.folder.record_error(trial.plan.identity, str(failure))

    def _end(self, ended: RayTrial) -> None:
        self._running.discard(ended.trial_id)
        self._pace.end(trial := ended.config["trial"])
        try:
            outcome = self._work.folder.outcome(trial.plan.identity)
        except OSError:  # One score is not worth the running trials.
            outcome = {"status": "ended"}
        dev_f1 = outcome["dev_f1"][-1] if outcome["status"] == "finished" else None
        self._schedule.search.record(trial.plan.identity, dev_f1)
        state = outcome["status"] if dev_f1 is None else f"dev F1 {dev_f1:5.2f}"
        count = self._pace.trials + self._schedule.search.unproposed
        logger.info("[%d/%d] %-12s  %s", self._pace.ended, count, state, trial.name)
        self._show()

    def _show(self) -> None:
        pace, unproposed = self._pace, self._schedule.search.unproposed
        total = pace.tasks + unproposed * pace.tasks // pace.trials
        self._progress.update(self._bar, completed=pace.tasks_done, total=total)
        self._schedule.lease.tell(pace.news(self._schedule.at_once(), unproposed))
