"""What a Ray worker runs: job after job, and a task of a job's trials for each of Tune's steps."""

import gc
import os
import signal
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from ray import tune

from ced.data.corpus import Corpus
from ced.errors import DamagedFile
from ced.files import Json
from ced.host import keep_freed_memory, spare_full_collections
from ced.sweeps.cluster.distributed import on_ranks
from ced.sweeps.cluster.failures import Failure
from ced.sweeps.cluster.nodes import memory_per_slot
from ced.sweeps.cluster.preflight import Preflight
from ced.sweeps.cluster.resources import Request
from ced.sweeps.space import Trial
from ced.sweeps.stacks import even_size
from ced.sweeps.storage.sweep_folder import SweepFolder
from ced.training.plan import RunPlan
from ced.training.tracking import end_wandb_service

if TYPE_CHECKING:
    from ced.training.loop import TrainingState
    from ced.training.scoring import Scoring


@dataclass(frozen=True)
class WorkerContext:
    """All that a worker needs of its driver. It is fetched once."""

    # By data hash: the driver's own reading, so that a file edited in mid-sweep changes no trial.
    corpora: dict[str, Corpus]
    request: Request
    preflight: Preflight
    # Whether the sweep sets the size of a stack, so that the workers need not find one.
    has_fixed_stacks: bool = False

    @property
    def folder(self) -> SweepFolder:
        return self.preflight.folder


class Report(NamedTuple):
    """What a step tells the driver of one trial."""

    identity: str
    # The dev F1 of each task so far, and whether the last of them was learnt in this step.
    dev_f1: list[float] | None = None
    is_new: bool = False
    has_ended: bool = False
    failure: Failure | None = None
    # If the trial begins anew: why, and where its files are now.
    damage: tuple[str, str] | None = None


Member = Generator["Report | TrainingState | Scoring", Any, None]


class Worker(tune.Trainable):
    def setup(self, config: Json, context: WorkerContext) -> None:  # type: ignore[override]
        # The driver imports this module too, but never trains.
        from ced.training.run import Shared
        from ced.training.stack.sizing import StackSizer

        keep_freed_memory()
        spare_full_collections()
        # `ray up` sets one thread for all workers, whatever they ask for.
        torch.set_num_threads(max(1, int(context.request.cpu)))
        if not context.request.gpu:
            # Ray shows every card to a trial that asked for none, and torch's optimizers then open the first.
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
        self._context, self._shared, self._sizer = context, Shared(), StackSizer()
        self._passed_preflight = self._has_frozen = False
        self._members: dict[Trial, Member] = {}
        self._failure: Failure | None = None
        self._begin(config)

    def reset_config(self, new_config: Json) -> bool:
        self._close()
        self._begin(new_config)
        return True

    def step(self) -> dict[str, Any]:
        """Take the trials that are furthest behind through a task, and return their `reports`.

        A job's first step says where each trial is, how many it has `taken`, and the largest `stack` that it
        would take. A failure is reported too, so that the driver learns its cause. If it calls for a retry,
        the next step then raises it, which makes Tune start a new process.
        """
        if self._failure:
            raise self._failure
        reports: list[Report] = []
        result: Json = {"reports": reports}
        try:
            if not self._passed_preflight and (refusal := self._context.preflight.refusal()):
                raise Failure(refusal, action="refuse")
            self._passed_preflight = True
            if self._offered:
                result |= {"stack": self._take(self._offered), "taken": len(self._members)}
            # If the stack then fails, `extend` has kept what came before, such as a user's stop.
            reports.extend(self._advance())
        except Exception as error:
            failure = Failure.of(error)
            # The trials of a stack that fails as a whole are tried again in smaller ones.
            if len(self._members) > 1 and failure.action == "skip":
                failure = replace(failure, action="retry")
            trials = self._members or self._offered
            reports += [Report(trial.identity, failure=failure) for trial in trials]
            self._close()
        if failures := [report.failure for report in reports if report.failure]:
            self._failure = next((failure for failure in failures if failure.action == "retry"), None)
            gc.collect()  # The traceback's frames held the trial's tensors.
        return result | {"done": not (self._members or self._failure)}

    def cleanup(self) -> None:
        self._close()
        # Left until exit, this would find W&B's helper process killed by Ray, and print a traceback.
        end_wandb_service()
        # Ray signals the worker as soon as this returns. Its own handler raises wherever the process then
        # is, which prints a traceback if that is a finaliser. Nothing is left to tidy up.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def _begin(self, config: Json) -> None:
        self._offered: Sequence[Trial] = config["trials"]
        # How many tasks each member has learnt, once it has said so.
        self._done: dict[Trial, int] = {}
        self._failure = None

    def _take(self, offered: Sequence[Trial]) -> int | None:
        """Open as many trials as can be stacked. Returns the limit for their kind, if one was looked for."""
        from ced.training.stack.sizing import Memory

        context, limit = self._context, None
        if len(offered) > 1 and not context.has_fixed_stacks:
            plans = [self._plan(trial) for trial in offered]
            memory = Memory(memory_per_slot(context.request), context.request.gpu)
            limit = self._sizer.best_size(offered[0].kind, plans, context.corpora[plans[0].data_hash], memory)
            offered = offered[: even_size(len(offered), limit)]
        self._members, self._offered = {trial: self._learn(trial) for trial in offered}, ()
        return limit

    def _advance(self) -> Iterator[Report]:
        from ced.training.stack.lockstep import advance

        least = min(self._done.get(trial, -1) for trial in self._members)
        behind = [trial for trial in self._members if self._done.get(trial, -1) == least]
        if least == 0:  # Of trials that agree on the first task, one learns it, and the others take it over.
            firsts = {trial.plan.first_task_key: trial for trial in reversed(behind)}.values()
            learnt = self._shared.first_tasks
            behind = [trial for trial in behind if trial in firsts or trial.plan.first_task_key in learnt]
        for trial, outcome in advance({trial: self._members[trial] for trial in behind}):
            if isinstance(outcome, Exception):
                del self._members[trial]
                failure = None if isinstance(outcome, StopIteration) else Failure.of(outcome)
                outcome = Report(trial.identity, has_ended=not failure, failure=failure)
            self._done[trial] = -1 if outcome.dev_f1 is None else len(outcome.dev_f1)
            yield outcome

    def _plan(self, trial: Trial) -> RunPlan:
        preflight = self._context.preflight
        return trial.plan_with({"wandb.group": preflight.claim.wandb_group, "train.device": preflight.device})

    def _learn(self, trial: Trial) -> Member:
        try:
            yield from self._attempt(trial)
            return
        except (DamagedFile, Failure) as error:
            if (failure := Failure.of(error)).action != "restart":
                raise
        yield Report(trial.identity, damage=(failure.cause, self._context.folder.set_aside(trial.identity)))
        yield from self._attempt(trial)

    def _attempt(self, trial: Trial) -> Member:
        from ced.training.run import epoch_by_epoch, task_by_task

        context, claim, plan = self._context, self._context.preflight.claim, self._plan(trial)
        if context.folder.is_finished(trial.identity):  # It finished just before its node died.
            return
        with context.folder.storage.open_run(trial.identity, claim.marker) as folder:
            yield Report(trial.identity, [task["dev"]["f1"] for task in folder.finished_tasks()])
            parts = plan, context.corpora[plan.data_hash], folder, trial.name, trial.setting
            run: Generator[Any, Any, Any]
            if (ranks := context.request.ranks) == 1:
                run = epoch_by_epoch(*parts, self._shared, claim.wandb_sweep)
            else:
                run = on_ranks(
                    partial(task_by_task, *parts, None, claim.wandb_sweep), ranks, context.preflight.device
                )
            with closing(run), suppress(StopIteration):
                answer: Any = None
                while True:
                    paused = run.send(answer)
                    answer = (
                        yield Report(trial.identity, paused, True) if isinstance(paused, list) else paused
                    )

    def _close(self) -> None:
        members, self._members = self._members, {}
        for member in members.values():
            member.close()
        gc.collect()
        # All that is left after the first job is libraries and caches, which later collections can skip.
        if not self._has_frozen:
            gc.freeze()
            self._has_frozen = True
        torch.cuda.empty_cache()  # Other trials may share the card.
