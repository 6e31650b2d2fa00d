"""Handing trials to Ray Tune. Ray only schedules: what counts is what the trials write."""

import logging
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.experiment import Trial as RayTrial
from rich.progress import Progress

from ced.console import progress_bar
from ced.data.corpus import Corpus
from ced.settings.schema import Settings
from ced.sweeping.folder import SweepFolder
from ced.sweeping.grid import Trial
from ced.sweeping.worker import Job, run_trial

logger = logging.getLogger(__name__)


def run_trials(
    trials: list[Trial],
    folder: SweepFolder,
    resources: dict[str, float],
    corpus_of: Callable[[Settings], Corpus],
) -> None:
    corpora = {trial.plan.data_hash: corpus_of(trial.plan.settings) for trial in trials}
    shared = {data_hash: ray.put(corpus) for data_hash, corpus in corpora.items()}
    jobs = [
        ray.put(Job(trial.name, trial.plan, folder.run(trial.plan.identity), shared[trial.plan.data_hash]))
        for trial in trials
    ]
    # Ray's own files stay out of the sweep's folder, where only a finished run may have a result.json.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as storage, progress_bar() as progress:
        tune.Tuner(
            tune.with_resources(tune.with_parameters(run_trial, jobs=jobs), resources),
            param_space={"job": tune.grid_search(list(range(len(jobs))))},
            tune_config=tune.TuneConfig(reuse_actors=True),
            run_config=tune.RunConfig(
                storage_path=storage, verbose=0, callbacks=[_Reporter(trials, folder, progress)]
            ),
        ).fit()


class _Reporter(tune.Callback):
    def __init__(self, trials: list[Trial], folder: SweepFolder, progress: Progress):
        self._trials, self._folder, self._progress, self._ended = trials, folder, progress, 0
        self._tasks_left = [
            len(trial.plan.task_types) - len(folder.run(trial.plan.identity).finished_tasks())
            for trial in trials
        ]
        self._bar = progress.add_task("Tasks learnt", total=sum(self._tasks_left))

    def __getstate__(self) -> dict[str, Any]:
        """Ray pickles its callbacks for a restore that is never asked of it, and a live display has locks."""
        return {}

    def on_trial_result(
        self, iteration: int, trials: list, trial: RayTrial, result: dict, **info: Any
    ) -> None:
        if self._tasks_left[trial.config["job"]]:
            self._tasks_left[trial.config["job"]] -= 1
            self._progress.advance(self._bar)

    def on_trial_complete(self, iteration: int, trials: list, trial: RayTrial, **info: Any) -> None:
        ours = self._end(trial)
        if result := self._folder.run(ours.plan.identity).result():
            logger.info(
                "[%d/%d] dev F1 %5.2f  %s", self._ended, len(self._trials), result["dev_f1"][-1], ours.name
            )

    def on_trial_error(self, iteration: int, trials: list, trial: RayTrial, **info: Any) -> None:
        ours = self._end(trial)
        self._folder.record_error(ours.plan.identity, _error_report(trial))
        logger.info("[%d/%d] failed        %s", self._ended, len(self._trials), ours.name)

    def _end(self, trial: RayTrial) -> Trial:
        self._ended += 1
        self._progress.advance(self._bar, self._tasks_left[trial.config["job"]])
        return self._trials[trial.config["job"]]


def _error_report(trial: RayTrial) -> str:
    """One line with the cause, then Ray's account. Its getters look in storage, which is written later."""
    account = Path(trial.error_file).read_text(errors="replace")
    if not trial.pickled_error_file:
        return account
    error = ray.cloudpickle.loads(Path(trial.pickled_error_file).read_bytes())
    cause = getattr(error, "cause", None) or error
    return f"{type(cause).__name__}: {cause}".partition("\n")[0] + f"\n\n{account}"
