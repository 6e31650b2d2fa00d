"""Running the scheduler's jobs with Ray Tune. Tune decides nothing, and keeps no record."""

import logging
import os
import tempfile
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.experiment import Trial as RayTrial
from ray.tune.search import Searcher

from ced.console import progress_bar
from ced.errors import TrainingError, UserError
from ced.files import Json
from ced.lease import Lease
from ced.sweeps.cluster.failures import Failure
from ced.sweeps.cluster.ray_session import variable
from ced.sweeps.cluster.worker import Report, WorkerContext
from ced.sweeps.scheduler import Job, Scheduler
from ced.sweeps.space import Trial
from ced.sweeps.status import Eta

logger = logging.getLogger(__name__)

_RETRIES = 3
_IDLE_SECONDS_BEFORE_WARNING = 300
# An autoscaler sees only queued trials. But Tune starts them in any order, and each costs it time.
_QUEUE_LENGTH = "TUNE_MAX_PENDING_TRIALS_PG"
_KILLED = "its process or its node died. If that recurs, memory has most likely run out."
_NOT_STARTED = "its process could not start, as happens on a node that lacks the head's packages."


class _NotPickled:
    def __getstate__(self) -> dict[str, Any]:
        """Keep the driver's keys out of the files in which Tune saves its state."""
        return {}


@dataclass
class _RunningJob:
    # Those that have not ended, by identity.
    trials: dict[str, Trial]
    until: int
    dev_f1: dict[str, list[float]] = field(default_factory=dict)
    # What the worker has said that it is about to raise.
    announced: dict[str, Failure] = field(default_factory=dict)
    is_pausing: bool = False


class SweepCallback(_NotPickled, tune.Callback, tune.Stopper):
    """Passes Tune's events on to the scheduler, the sweep's folder, the progress bar and `ced status`.

    `slots` counts the trials that the nodes have room for. `on_proposal` stores a new setting's trials.
    """

    def __init__(
        self,
        scheduler: Scheduler,
        context: WorkerContext,
        lease: Lease,
        slots: Callable[[], int],
        on_proposal: Callable[[list[Trial]], None],
    ):
        self._scheduler, self._context, self._lease = scheduler, context, lease
        self._slots, self._on_proposal = slots, on_proposal
        self._eta, self._progress = Eta(), progress_bar()
        self._eta.expect(scheduler.waiting, scheduler.tasks_done)
        self._bar = self._progress.add_task("Tasks learnt", total=None)
        # These are by Tune's id for a trial of its own, which is one of our jobs.
        self._jobs: dict[str, _RunningJob] = {}
        self._running: set[str] = set()
        self._idle_since: float | None = time.monotonic()
        self._halt: Failure | None = None

    def run(self, hand_over: Callable[[WorkerContext, Path], AbstractContextManager[type]]) -> None:
        """Run jobs until none is left, or until a failure that every trial would meet."""
        request, queue_length = self._context.request, str(self._scheduler.at_once(self._slots()))
        # Ray's own files stay out of the sweep's folder, where only a finished run may have a result.json.
        with (
            tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as storage,
            hand_over(self._context, Path(storage)) as worker,
            self._progress,
            variable(_QUEUE_LENGTH, os.environ.get(_QUEUE_LENGTH, queue_length)),
        ):
            tuner = tune.Tuner(
                tune.with_resources(worker, {"CPU": request.cpu, "GPU": request.gpu}),
                tune_config=tune.TuneConfig(
                    search_alg=_JobSearcher(self.next_config),
                    num_samples=-1,
                    reuse_actors=True,
                    trial_dirname_creator=lambda trial: trial.trial_id,
                ),
                run_config=tune.RunConfig(
                    storage_path=storage,
                    verbose=0,
                    stop=self,
                    callbacks=[self],
                    failure_config=tune.FailureConfig(max_failures=_RETRIES),
                    checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                ),
            )
            try:
                tuner.fit()
            except tune.TuneError as error:
                raise _unwrapped(error)  # noqa: B904
        if halt := self._halt:
            raise (UserError if halt.action == "refuse" else TrainingError)(halt.cause)
        self._lease.require_held(self._context.folder.storage)

    def next_config(self, trial_id: str) -> Any:
        """The config of Tune's next trial, None if Tune should ask again later, or `Searcher.FINISHED`."""
        job = self._scheduler.next_job(self._slots(), self._expect)
        self._store_stops()  # The end of a search settles the race's field.
        if job:
            self._jobs[trial_id] = _RunningJob({trial.identity: trial for trial in job.trials}, job.until)
            return {"trials": list(job.trials)}
        return None if self._scheduler.has_jobs else Searcher.FINISHED

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        """Take in a worker's reports, and return whether Tune should stop its job."""
        job = self._jobs[trial_id]
        if limit := result.get("stack"):
            self._scheduler.stacks.limit_kind(result["config"]["trials"][0], limit)
            self._pause(job, list(job.trials.values())[result["taken"] :])
        reports = [report for report in result.pop("reports", ()) if report.identity in job.trials]
        # A stack's time is shared among the trials that it has taken through a task.
        seconds = result["time_this_iter_s"] / max(1, len(reports))
        for report in reports:
            self._take_report(job, job.trials[report.identity], report, result["hostname"], seconds)
        trials = tuple(job.trials.values())
        is_done = all(
            job.until <= len(job.dev_f1.get(trial.identity, ())) < trial.task_count for trial in trials
        )
        if reports and trials and is_done and not (job.announced or job.is_pausing):
            if following := self._scheduler.follow_up(Job(trials, job.until), self._slots()):
                job.until = following.until
            else:
                job.is_pausing = True
        self._store_stops()
        self._show()
        return job.is_pausing

    def stop_all(self) -> bool:
        return self._halt is not None or self._lease.is_lost

    def on_trial_start(self, iteration: int, trials: list, trial: RayTrial, **info: Any) -> None:
        self._running.add(trial.trial_id)

    def on_trial_complete(self, iteration: int, trials: list, trial: RayTrial, **info: Any) -> None:
        self._end(trial)

    def on_trial_recover(self, iteration: int, trials: list, trial: RayTrial, **info: Any) -> None:
        self._running.discard(trial.trial_id)
        job = self._jobs[trial.trial_id]
        culprits, cause = [job.trials[identity] for identity in job.announced], self._cause(trial).cause
        for own in job.trials.values():
            self._eta.pause(own)
        for own in culprits or job.trials.values():
            logger.warning("%s will go on from its last checkpoint: %s", own.name, cause)
        # Tune starts the same stack again, which then hands its trials back.
        if len(trial.config["trials"]) > 1:
            self._scheduler.stacks.split([*job.trials.values()], culprits[0] if len(culprits) == 1 else None)
            job.is_pausing = True
        self._show()

    def on_trial_error(self, iteration: int, trials: list, trial: RayTrial, **info: Any) -> None:
        job, cause = self._jobs[trial.trial_id], self._cause(trial)
        # A stack gets here only if it cannot even begin, as when its timing kills the process.
        job.is_pausing = len(trial.config["trials"]) > 1
        for own in job.trials.values():
            if job.is_pausing:
                self._scheduler.stacks.split([own], culprit=own)
            else:
                self._fail(own, cause)
        self._end(trial)

    def on_step_end(self, iteration: int, trials: list, **info: Any) -> None:
        if self._running:
            self._idle_since = time.monotonic()
        elif self._idle_since and time.monotonic() - self._idle_since > _IDLE_SECONDS_BEFORE_WARNING:
            logger.warning("No trial runs, as no node has %s free. See `ray status`.", self._context.request)
            self._idle_since = None

    def _expect(self, trials: list[Trial]) -> None:
        self._on_proposal(trials)
        self._eta.expect(trials)

    def _take_report(self, job: _RunningJob, trial: Trial, report: Report, node: str, seconds: float) -> None:
        if (failure := report.failure) and failure.action == "retry":
            job.announced[trial.identity] = failure
        elif failure or report.has_ended:
            if failure and failure.action == "stop":
                self._context.folder.record_stop(trial.identity, job.dev_f1[trial.identity], by="user")
            elif failure:
                self._fail(trial, failure)
            self._take_outcome(job.trials.pop(trial.identity))
        elif report.damage:
            cause, moved_to = report.damage
            logger.warning("%s begins anew, and its files are moved to %s. %s", trial.name, moved_to, cause)
        elif (dev_f1 := report.dev_f1) is not None:
            job.dev_f1[trial.identity] = dev_f1
            self._eta.advance(trial, node, len(dev_f1), seconds if report.is_new else None)
            self._scheduler.record(trial, dev_f1)

    def _pause(self, job: _RunningJob, trials: list[Trial]) -> None:
        for trial in trials:
            self._eta.pause(job.trials.pop(trial.identity))
        if trials:
            self._scheduler.pause(*trials)

    def _cause(self, trial: RayTrial) -> Failure:
        """A worker that announced no failure was killed, or could not start."""
        job = self._jobs[trial.trial_id]
        announced, job.announced = job.announced, {}
        if announced:
            return next(iter(announced.values()))
        never_started = getattr(trial.get_pickled_error(), "actor_init_failed", False)
        return Failure(_NOT_STARTED if never_started else _KILLED, str(trial.get_error()))

    def _fail(self, trial: Trial, failure: Failure) -> None:
        if failure.action in ("halt", "refuse"):
            self._halt = failure
        self._context.folder.record_error(trial.identity, str(failure))

    def _end(self, ended: RayTrial) -> None:
        self._running.discard(ended.trial_id)
        job = self._jobs.pop(ended.trial_id)
        if job.is_pausing:
            self._pause(job, list(job.trials.values()))
        for trial in job.trials.values():
            self._take_outcome(trial)
        self._store_stops()
        self._show()

    def _take_outcome(self, trial: Trial) -> None:
        self._eta.end(trial)
        try:
            outcome = self._context.folder.outcome(trial.identity)
        except OSError:  # Losing one score is better than ending the running trials.
            outcome = {"status": "ended"}
        dev_f1 = outcome["dev_f1"][-1] if outcome["status"] == "finished" else None
        if dev_f1 is not None:
            self._scheduler.record(trial, outcome["dev_f1"])
        self._scheduler.end(trial, dev_f1)
        self._log_end(outcome["status"] if dev_f1 is None else f"dev F1 {dev_f1:5.2f}", trial.name)

    def _store_stops(self) -> None:
        for trial, dev_f1 in (dropped := self._scheduler.take_dropped()).items():
            self._context.folder.record_stop(trial.identity, dev_f1)
            self._eta.end(trial)
        for setting in dict.fromkeys(trial.setting for trial in dropped):
            self._log_end("dropped", setting)

    def _log_end(self, state: str, name: str) -> None:
        count = self._eta.trials + self._scheduler.search.unproposed
        logger.info("[%d/%d] %-12s  %s", self._eta.ended, count, state, name)

    def _show(self) -> None:
        eta, unproposed = self._eta, self._scheduler.search.unproposed
        total = eta.tasks + unproposed * eta.tasks // eta.trials
        self._progress.update(self._bar, completed=eta.tasks_done, total=total)
        self._lease.tell(
            eta.news(self._scheduler.at_once(self._slots()), unproposed, self._scheduler.spared())
        )


class _JobSearcher(_NotPickled, Searcher):
    def __init__(self, next_config: Callable[[str], Any]):
        super().__init__()
        self._next_config = next_config

    def suggest(self, trial_id: str) -> Any:
        return self._next_config(trial_id)

    def on_trial_complete(self, trial_id: str, result: Json | None = None, error: bool = False) -> None:
        """`SweepCallback` tells the scheduler."""

    def save(self, checkpoint_path: str) -> None:
        """The sweep's folder is the search's only state."""


def _unwrapped(error: BaseException) -> BaseException:
    """The error that a callback raised. In Tune's wrapping it would be shown as a traceback."""
    cause: BaseException | None = error
    while cause and not isinstance(cause, UserError | TrainingError | OSError):
        cause = cause.__cause__ or cause.__context__
    return cause or error
