"""A model for use: a finished run's training again, on the labels of all three splits."""

import logging
from dataclasses import replace
from pathlib import Path

from ced.data.corpus import Corpus
from ced.deployment.stored_model import new_folder
from ced.errors import UserError
from ced.methods.confidence import copy_calibration
from ced.training.accelerator import accelerated
from ced.training.loop import learn_task, new_learner
from ced.training.model_folder import load_model, save_model
from ced.training.opening import open_backbone
from ced.training.plan import RunPlan
from ced.training.run_folder import RunFolder

logger = logging.getLogger(__name__)


def fit_on_all_labels(plan: RunPlan, corpus: Corpus, run: RunFolder, out: Path) -> None:
    """Train the run again on all three splits, and write the model. Nothing is left to score it on."""
    settings, own_method = plan.settings, plan.method.load() if plan.method else None
    whole = replace(
        corpus,
        rows=corpus.rows | {"train": range(len(corpus.labels))},
        sentence_numbers=corpus.sentence_numbers | {"train": slice(0, len(corpus.sentences))},
    )
    logger.info("Training once more, on all %s sentences.", f"{len(corpus.sentences):,}")
    with new_folder(out, run.model) as draft, accelerated(settings.train) as accelerator:
        if accelerator.num_processes > 1:
            raise UserError("--final-model uses one device. Give the same command again, in one process.")
        backbone = open_backbone(plan, whole, accelerator.device)
        learner = new_learner(backbone, settings)
        for number in range(1, 1 + len(plan.task_types)):
            task = plan.task(whole, learner.types, number)
            learn_task(learner, task, backbone, settings, accelerator, lambda _: None, own_method)
            learner.conventions = learner.conventions.after(whole, task)
        copy_calibration(load_model(run.model, backbone.stored_detector(settings)), learner)
        save_model(draft, learner, settings, plan.encoder)
    logger.info("The final model is in %s. The run's scores are the best estimate of its own.", out)
