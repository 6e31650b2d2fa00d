"""What a Ray worker runs: trial after trial, one task for each of Tune's steps."""

import gc
import os
import signal
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from ray import tune

from ced.data.corpus import Corpus
from ced.errors import DamagedFile
from ced.files import Json
from ced.sweeps.cluster.distributed import on_ranks
from ced.sweeps.cluster.failures import Failure
from ced.sweeps.cluster.preflight import Preflight
from ced.sweeps.cluster.resources import Request
from ced.sweeps.space import Trial
from ced.sweeps.storage.sweep_folder import SweepFolder
from ced.training.opening import LastBackbone
from ced.training.tracking import end_wandb_service


@dataclass(frozen=True)
class WorkerContext:
    """All that a worker needs of its driver. It is fetched once."""

    # By data hash: the driver's own reading, so that a file edited in mid-sweep changes no trial.
    corpora: dict[str, Corpus]
    request: Request
    preflight: Preflight

    @property
    def folder(self) -> SweepFolder:
        return self.preflight.folder


class Worker(tune.Trainable):
    def setup(self, config: Json, context: WorkerContext) -> None:  # type: ignore[override]
        # `ray up` sets one thread for all workers, whatever they ask for.
        torch.set_num_threads(max(1, int(context.request.cpu)))
        if not context.request.gpu:
            # Ray shows every card to a trial that asked for none, and torch's optimizers then open the first.
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
        self._context, self._backbones = context, LastBackbone()
        self._passed_preflight = False
        self._tasks = self._learn(config["trial"])
        self._failure: Failure | None = None

    def reset_config(self, new_config: Json) -> bool:
        self._close()
        self._tasks = self._learn(new_config["trial"])
        self._failure = None
        return True

    def step(self) -> dict[str, Any]:
        """Learn one task and report it.

        A failure is reported too, so that the driver learns its cause. If the trial should be retried, the
        next step then raises it, which makes Tune start a new process.
        """
        if self._failure:
            raise self._failure
        try:
            if not self._passed_preflight and (refusal := self._context.preflight.refusal()):
                raise Failure(refusal, action="refuse")
            self._passed_preflight = True
            return next(self._tasks)
        except StopIteration:
            return {"done": True}
        except Exception as error:
            failure = Failure.of(error)
        gc.collect()  # The traceback's frames held the trial's tensors.
        self._failure = failure
        return {"done": failure.action != "retry", "failure": failure}

    def cleanup(self) -> None:
        self._close()
        # Left until exit, this would find W&B's helper process killed by Ray, and print a traceback.
        end_wandb_service()
        # Ray signals the worker as soon as this returns. Its own handler raises wherever the process then
        # is, which prints a traceback if that is a finaliser. Nothing is left to tidy up.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def _learn(self, trial: Trial) -> Generator[Json, None, None]:
        try:
            yield from self._attempt(trial)
            return
        except (DamagedFile, Failure) as error:
            if (failure := Failure.of(error)).action != "restart":
                raise
        yield {"damage": failure.cause, "moved_to": self._context.folder.set_aside(trial.identity)}
        yield from self._attempt(trial)

    def _attempt(self, trial: Trial) -> Generator[Json, None, None]:
        from ced.training.run import task_by_task  # The driver imports this module too, and never trains.

        preflight, ranks = self._context.preflight, self._context.request.ranks
        plan = trial.plan_with({"wandb.group": preflight.claim.wandb_group, "train.device": preflight.device})
        if self._context.folder.is_finished(trial.identity):  # It finished just before its node died.
            return
        with self._context.folder.storage.open_run(trial.identity, preflight.claim.marker) as run:
            yield {"resumed": [task["dev"]["f1"] for task in run.finished_tasks()]}
            corpus, sweep_id = self._context.corpora[plan.data_hash], preflight.claim.wandb_sweep
            start = partial(task_by_task, plan, corpus, run, trial.name, trial.setting, wandb_sweep=sweep_id)
            device = preflight.device
            tasks = start(open_backbone=self._backbones) if ranks == 1 else on_ranks(start, ranks, device)
            with closing(tasks):
                for dev_f1 in tasks:
                    yield {"dev_f1": dev_f1}

    def _close(self) -> None:
        self._tasks.close()
        torch.cuda.empty_cache()  # Other trials may share the card.
