"""A whole run: task after task into its folder, from wherever it last stopped."""

import logging
import platform
from collections.abc import Callable, Generator
from contextlib import ExitStack, closing, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from ced.data.corpus import Corpus
from ced.data.score import MIN_MENTIONS
from ced.data.tasks import Examples, TaskData, alone, labelled_split
from ced.files import Json
from ced.host import package_version
from ced.methods.backbones import Backbone
from ced.methods.confidence import calibrate
from ced.methods.custom.method import Method
from ced.methods.custom.prediction import use_own_logits
from ced.methods.learner import Learner
from ced.models.source import Source
from ced.training.accelerator import accelerated
from ced.training.artifacts import write_artifacts
from ced.training.epoch_checkpoint import EpochCheckpoints, Snapshot
from ced.training.loop import Learning, TrainingState, learning_task, new_learner
from ced.training.model_folder import load_model, save_model
from ced.training.opening import LastBackbone, open_backbone
from ced.training.pauses import OwnClock, to_the_end
from ced.training.plan import RunPlan, as_begun
from ced.training.ranks import Ranks
from ced.training.run_folder import RunFolder
from ced.training.scoring import Outcomes, Scoring, score_by_type, transfer_metrics, transfer_scores
from ced.training.totals import Metrics, show_losses
from ced.training.tracking import Tracker

logger = logging.getLogger(__name__)

_PACKAGES = ("ced-sweep", "torch", "transformers", "accelerate", "scikit-learn", "numpy")
_MAX_BYTES_OF_FIRST_TASKS = 2**29


@dataclass
class Shared:
    """What a process keeps from run to run. In a sweep, the next trial mostly has use for it."""

    backbone: LastBackbone = field(default_factory=LastBackbone)
    # The trained stages of first tasks, by `RunPlan.first_task_key`, the latest last.
    first_tasks: dict[str, list[Snapshot]] = field(default_factory=dict)

    def keep_first_task(self, key: str, stages: list[Snapshot]) -> None:
        self.first_tasks[key] = stages
        sizes = [sum(t.nbytes for _, own in kept for t in own.values()) for kept in self.first_tasks.values()]
        while sum(sizes) > _MAX_BYTES_OF_FIRST_TASKS:
            del sizes[0], self.first_tasks[next(iter(self.first_tasks))]


def execute(plan: RunPlan, corpus: Corpus, folder: RunFolder, name: str) -> Json:
    """Learn all the tasks that are left, and return the run's result."""
    return to_the_end(epoch_by_epoch(plan, corpus, folder, name))


def task_by_task(*arguments: Any, **options: Any) -> Generator[list[float], None, None]:
    """The scores alone of `epoch_by_epoch`, which takes the same arguments."""
    with closing(epoch_by_epoch(*arguments, **options)) as run:
        yield from (dev_f1 for dev_f1 in run if isinstance(dev_f1, list))


def epoch_by_epoch(
    plan: RunPlan,
    corpus: Corpus,
    folder: RunFolder,
    name: str,
    setting: str | None = None,
    shared: Shared | None = None,
    wandb_sweep: str | None = None,
) -> Generator[TrainingState | Scoring | list[float], Any, Json]:
    """Yields the dev F1 of each task so far whenever one is stored and more follow, and returns the result.

    It also has the pauses of `Learning`. Closing it stops the run there. `setting` is the
    name that the run shares with its other orders and seeds.
    """
    folder.require_same_run(plan.manifest())
    if result := folder.result():
        logger.info("%s is already finished.", folder.path)
        return result
    plan = replace(plan, encoder=as_begun(plan.encoder, folder.begun_runs()))
    manifest = plan.manifest() | {"held_out_documents": corpus.held_out_documents}

    with accelerated(plan.settings.train) as accelerator, ExitStack() as stack:
        backbone = (shared.backbone if shared else open_backbone)(plan, corpus, accelerator.device)
        ranks = Ranks(accelerator)
        folder = ranks.broadcast(folder)  # A default --out is named after the time.
        stored = ranks.broadcast(stack.enter_context(folder.claimed(manifest)) if ranks.is_main else {})
        if result := ranks.broadcast(folder.result()):  # Another process finished it during the encoding.
            return result
        tracker = Tracker(folder.path, stored["wandb_id"], name, plan.settings, setting, wandb_sweep)
        with tracker if ranks.is_main else nullcontext():
            run = _Run(plan, corpus, backbone, folder, ranks, tracker, shared)
            while len(run.tasks) < len(plan.task_types):
                yield from run.clock.during(run.next_task())
                if len(run.tasks) < len(plan.task_types):
                    yield [task["dev"]["f1"] for task in run.tasks]
            result = run.finish() if ranks.is_main else {}
        # Last, as a run with a result is never opened again to complete its W&B run.
        return ranks.broadcast(folder.commit_result(result) if ranks.is_main else {})


class _Run:
    def __init__(
        self,
        plan: RunPlan,
        corpus: Corpus,
        backbone: Backbone,
        folder: RunFolder,
        ranks: Ranks,
        tracker: Tracker,
        shared: Shared | None,
    ):
        self.plan, self.corpus, self.backbone, self.folder = plan, corpus, backbone, folder
        self.ranks, self.accelerator, self.tracker = ranks, ranks.accelerator, tracker
        self.tasks, self.history = folder.finished_tasks(), folder.history()
        self.checkpoints = EpochCheckpoints(folder, plan.identity, len(self.tasks) + 1, ranks)
        self.shared, self.clock = shared, OwnClock()
        # The last task's outcomes on the test split, if this process has scored it.
        self.test: Outcomes | None = None
        self.hardware = {
            "device": backbone.device.type,
            "precision": "bfloat16" if self.accelerator.mixed_precision == "bf16" else "float32",
            "threads": torch.get_num_threads(),
        } | ({"ranks": ranks.count} if ranks.count > 1 else {})
        self.own_method = plan.method.load() if plan.method else None
        if self.tasks:
            logger.info("Resuming after task %d of %d.", len(self.tasks), len(plan.task_types))
            if (earlier := self.tasks[-1]["hardware"]) != self.hardware:
                logger.warning(
                    "It ran on %s and goes on with %s, so rounding will differ.", earlier, self.hardware
                )
            detector = backbone.stored_detector(plan.settings)
            self.learner = load_model(folder.checkpoint(len(self.tasks)), detector)
        else:
            self.learner = new_learner(backbone, plan.settings)
        self.learner.detector.to(backbone.device)
        use_own_logits(self.learner, plan.settings, self.own_method)
        self.accelerator.wait_for_everyone()  # Rank 0 is about to delete the checkpoint that all have read.

    @property
    def source(self) -> Source:
        return self.backbone.source(self.learner)

    def next_task(self) -> Learning[None]:
        self.tracker.raise_if_stopped()
        started = self.clock() - self.checkpoints.begin_task()
        number, learner = len(self.tasks) + 1, self.learner
        task, settings = self.plan.task(self.corpus, learner.types, number), self.plan.settings
        key = self.plan.first_task_key if number == 1 else None
        if self.shared and key in self.shared.first_tasks:
            self.checkpoints.take_over(self.shared.first_tasks[key])
        yield from self._learning(learner, task, self._log_epoch, self.own_method)
        learner.conventions = learner.conventions.after(self.corpus, task)

        test_split = labelled_split(self.corpus, "test", learner.types)
        test = self.test = yield from self._outcomes(learner, test_split)
        dev = yield from self._outcomes(learner, task.dev)
        scores = {"dev": dev.score.as_dict(), "test": test.score.as_dict()}
        types = [name for group in self.plan.task_types[:number] for name in group]
        by_type = score_by_type(test.predicted, test.gold, types)
        self.tasks.append(
            {
                "task": number,
                "types": self.plan.task_types[number - 1],
                "training_rows": len(task.train),
                "epochs": sum(row["task"] == number for row in self.history),
                "seconds": self.clock() - started,
                "host": platform.node(),
                "hardware": self.hardware,
                **scores,
                "test_by_type": {name: counts.as_dict() for name, counts in by_type.items()},
            }
        )
        if number == len(self.plan.task_types):
            self.tasks[-1]["by_document"] = {
                "dev": dev.by_document(self.corpus, task.dev),
                "test": test.by_document(self.corpus, test_split),
            }
        if settings.scores.forward_transfer and number > 1:
            self.tasks[-1]["alone"] = yield from self._score_alone(task)
        measures = ("f1", "precision", "recall")
        row = {f"eval/{split}_{measure}": scores[split][measure] for split in scores for measure in measures}
        self.history.append({"task": number, **row, **transfer_metrics(self.tasks)})

        if self.ranks.is_main:
            save_model(self.folder.checkpoint(number), learner, self.plan.settings, self.plan.encoder)
            self.folder.commit_task(self.tasks, self.history)
        stages = self.checkpoints.end_task()
        if self.shared and key:
            self.shared.keep_first_task(key, stages)
        self.tracker.mirror(self.history)
        logger.info("Task %d done: dev F1 %s, test F1 %s", number, dev.score.shown, test.score.shown)

    def finish(self) -> Json:
        """Write all but the result."""
        self.tracker.mirror(self.history)
        dev = labelled_split(self.corpus, "dev", self.learner.types)
        calibrate(self.learner, self.source, dev)
        save_model(self.folder.model, self.learner, self.plan.settings, self.plan.encoder)
        write_artifacts(self.folder, self.learner, self.corpus, self.source, self.test)
        result = {
            **self.plan.manifest(),
            "dev_f1": [task["dev"]["f1"] for task in self.tasks],
            "test_f1": [task["test"]["f1"] for task in self.tasks],
            **transfer_scores(self.tasks),
            "seconds": sum(task["seconds"] for task in self.tasks),
            "candidates": self.corpus.rule,
            "counts": self.corpus.counts(),
            "training_mentions": self.corpus.mentions("train"),
            "versions": {"python": platform.python_version()}
            | {name: package_version(name) for name in _PACKAGES},
            "tasks": self.tasks,
        }
        self.tracker.summarize(result)
        return result

    def _score_alone(self, task: TaskData) -> Learning[Json]:
        """The test score of a fresh model that learns this task and no other."""
        logger.info("For forward transfer, a fresh model learns task %d alone.", len(self.tasks))
        settings, method = self.plan.settings, self.plan.method
        learner, own_method = new_learner(self.backbone, settings), method.load() if method else None
        yield from self._learning(learner, alone(self.corpus, task), lambda _: None, own_method)
        test = labelled_split(self.corpus, "test", learner.types)
        return (yield from self._outcomes(learner, test)).score.as_dict()

    def _outcomes(self, learner: Learner, split: Examples) -> Learning[Outcomes]:
        scoring = Scoring(learner.detector, self.backbone.source(learner), split)
        scored = yield scoring
        return scored.outcomes if scored else scoring.outcomes()

    def _learning(
        self, learner: Learner, task: TaskData, on_epoch: Callable[[Metrics], None], own: type[Method] | None
    ) -> Learning[None]:
        place = self.backbone, self.plan.settings, self.accelerator
        return learning_task(learner, task, *place, on_epoch, own, self.checkpoints)

    def _log_epoch(self, metrics: Metrics) -> None:
        number = len(self.tasks) + 1
        epoch = 1 + sum("epoch" in row for row in self.history)
        self.history.append({"task": number, "epoch": epoch, **metrics})
        self.tracker.mirror(self.history)
        self.tracker.raise_if_stopped()
        place = f"Task {number}/{len(self.plan.task_types)}, epoch {metrics['task_epoch']:2}"
        is_shown = sum(self.corpus.mentions("dev").values()) >= MIN_MENTIONS
        logger.info(
            "%s: %s%s", place, f"dev F1 {metrics['train/dev_f1']:5.2f}  " * is_shown, show_losses(metrics)
        )
