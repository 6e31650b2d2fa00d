"""Handing trials to Ray Tune. Ray only schedules: what counts is what the trials write."""

import logging
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.experiment import Trial as RayTrial
from ray.tune.search import BasicVariantGenerator
from rich.progress import Progress

from ced.console import progress_bar
from ced.errors import TrainingError, UserError, explanation
from ced.sweeping.failures import Failure
from ced.sweeping.grid import Trial
from ced.sweeping.halving import Halving
from ced.sweeping.worker import Work, Worker

logger = logging.getLogger(__name__)

_RETRIES = 3
_IDLE_SECONDS_BEFORE_WARNING = 300
_QUEUE_LENGTH = "TUNE_MAX_PENDING_TRIALS_PG"


def run_trials(work: Work, slots: int, halving: Halving | None) -> None:
    count, resources = len(work.trials), {"CPU": work.request.cpu, "GPU": work.request.gpu}
    # Ray's own files stay out of the sweep's folder, where only a finished run may have a result.json.
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as storage,
        progress_bar() as progress,
        _queue_of(slots),
    ):
        overseer = _Overseer(work, halving, progress)
        tune.Tuner(
            tune.with_resources(tune.with_parameters(Worker, work=work), resources),
            # A grid search would copy the whole list of numbers for each of them.
            param_space={"trial": tune.randint(0, count)},
            tune_config=tune.TuneConfig(
                search_alg=BasicVariantGenerator(points_to_evaluate=[{"trial": n} for n in range(count)]),
                num_samples=count,
                reuse_actors=True,
            ),
            run_config=tune.RunConfig(
                storage_path=storage,
                verbose=0,
                stop=overseer,
                callbacks=[overseer],
                failure_config=tune.FailureConfig(max_failures=_RETRIES),
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        ).fit()
    if halt := overseer.halt:
        raise (UserError if halt.action == "refuse" else TrainingError)(halt.cause)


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


class _Overseer(tune.Callback, tune.Stopper):
    """Hears of every task and every end: stops trials, records failures, and shows progress."""

    def __init__(self, work: Work, halving: Halving | None, progress: Progress):
        self._work, self._halving, self._progress = work, halving, progress
        self._tasks_done, self._ended = [0] * len(work.trials), 0
        tasks = sum(len(trial.plan.task_types) for trial in work.trials)
        self._bar = progress.add_task("Tasks learnt", total=tasks)
        self._running: set[str] = set()
        self._idle_since: float | None = time.monotonic()
        self.halt: Failure | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Ray pickles this into its files, for a restore that is never asked for. Keys must stay out."""
        return {}

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        """Whether to stop the trial that has just reported."""
        number = result["config"]["trial"]
        trial = self._work.trials[number]
        if failure := result.pop("failure", None):
            self._fail(trial, failure)
        elif dev_f1 := result.get("resumed"):
            self._advance(number, len(dev_f1))
            if self._halving:  # It is not judged again, or a kill could stop a trial that had passed.
                self._halving.record(trial.plan, dev_f1)
        elif dev_f1 := result.get("dev_f1"):
            self._advance(number, len(dev_f1))
            if self._halving and self._halving.stops(trial.plan, dev_f1):
                self._work.folder.record_stop(trial.plan.identity, dev_f1)
                return True
        return False

    def stop_all(self) -> bool:
        return self.halt is not None

    def on_trial_start(self, iteration: int, trials: list, trial: RayTrial, **info: Any) -> None:
        self._running.add(trial.trial_id)

    def on_trial_complete(self, iteration: int, trials: list, trial: RayTrial, **info: Any) -> None:
        self._end(trial)

    def on_trial_recover(self, iteration: int, trials: list, trial: RayTrial, **info: Any) -> None:
        self._running.discard(trial.trial_id)
        name = self._work.trials[trial.config["trial"]].name
        logger.warning("%s will go on from its last finished task: %s", name, _last_failure(trial).cause)

    def on_trial_error(self, iteration: int, trials: list, trial: RayTrial, **info: Any) -> None:
        self._fail(self._work.trials[trial.config["trial"]], _last_failure(trial))
        self._end(trial)

    def on_step_end(self, iteration: int, trials: list, **info: Any) -> None:
        if self._running:
            self._idle_since = time.monotonic()
        elif self._idle_since and time.monotonic() - self._idle_since > _IDLE_SECONDS_BEFORE_WARNING:
            logger.warning("No trial runs, as no node has %s free. See `ray status`.", self._work.request)
            self._idle_since = None

    def _fail(self, trial: Trial, failure: Failure) -> None:
        self._work.folder.record_error(trial.plan.identity, str(failure))
        if failure.action in ("halt", "refuse"):
            self.halt = failure

    def _end(self, ended: RayTrial) -> None:
        self._running.discard(ended.trial_id)
        self._ended += 1
        trial = self._work.trials[ended.config["trial"]]
        self._advance(ended.config["trial"], len(trial.plan.task_types))
        try:
            outcome = self._work.folder.outcome(trial.plan.identity)
        except OSError:  # A progress line is not worth the running trials.
            outcome = {"status": "ended"}
        state = (
            f"dev F1 {outcome['dev_f1'][-1]:5.2f}" if outcome["status"] == "finished" else outcome["status"]
        )
        logger.info("[%d/%d] %-12s  %s", self._ended, len(self._work.trials), state, trial.name)

    def _advance(self, number: int, tasks_done: int) -> None:
        self._progress.advance(self._bar, tasks_done - self._tasks_done[number])
        self._tasks_done[number] = tasks_done


def _last_failure(trial: RayTrial) -> Failure:
    """Ray's own getters look in its storage, which is written later."""
    account = Path(trial.error_file).read_text(errors="replace")
    if not trial.pickled_error_file:
        return Failure(account.strip().rpartition("\n")[2], account)
    error = ray.cloudpickle.loads(Path(trial.pickled_error_file).read_bytes())
    cause = getattr(error, "cause", None)
    if cause is None:
        killed = "its process or its node died. If that recurs, memory has most likely run out."
        return Failure(explanation(error) or killed, account)
    return Failure(Failure.of(cause).cause, account)
