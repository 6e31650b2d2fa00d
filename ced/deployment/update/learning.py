"""Teaching a stored model from one more corpus, through the same loop as a run's tasks."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ced.config.entries import Entries
from ced.config.own_code import is_custom
from ced.config.schema import Settings
from ced.data.corpus import NA, Corpus, name_some
from ced.data.sentence import Sentence
from ced.deployment.predict.documents import Documents
from ced.deployment.stored_model import StoredModel, new_folder, open_model, own_split, require_new
from ced.deployment.update.background_text import give_background, given_text, own_text, with_background
from ced.deployment.update.regression import Drift, RegressionCheck
from ced.deployment.update.update_data import UpdateData, read_update_data
from ced.errors import TrainingError, UserError
from ced.files import Json
from ced.methods.backbones import Backbone
from ced.methods.confidence import calibrate
from ced.methods.custom.definition import MethodDefinition
from ced.methods.learner import Learner
from ced.methods.retain.harm import Change, OwnLabelsCheck
from ced.training.accelerator import Accelerator, accelerated
from ced.training.loop import learn_task
from ced.training.model_folder import save_model
from ced.training.totals import Metrics, show_losses

logger = logging.getLogger(__name__)

_CHANGEABLE = (
    *("train.", "seed", "data.candidates", "tasks.groups", "tasks.shots", "encoder.name", "method"),
    *("prompts.batch_size", "prompts.token_budget", "prompts.checkpointing"),
    *("encoder.learning_rate", "encoder.replay_rows", "data.format"),
)


def learn(
    model: Path,
    corpus_path: Path | None,
    overrides: Entries,
    out: Path,
    check: Path | None,
    background: Documents | None,
    fully_labelled: bool,
    force: bool,
) -> Json:
    stored = open_model(model, overrides, _CHANGEABLE)
    require_new(out, stored.folder)
    if not (corpus_path or background):
        raise UserError("there is nothing to learn from. Give a corpus, or --background with a text.")
    manifest, method = stored.manifest, stored.find_method()
    if method and method.mistake:
        logger.warning("%s", method.mistake)
    # A task that follows a run's protocol is learnt as the method would learn it there.
    is_update = bool(corpus_path) and "tasks.groups" not in overrides

    # All files are read before any training, so that a mistake in them costs none.
    settings, text = stored.settings, None
    if background:
        text = given_text(background, manifest.conventions, settings := with_background(settings))
    elif is_update and not settings.keeps_background and with_background(settings).keeps_background:
        text = own_text(manifest, stored.folder, settings := with_background(settings))
    data = (
        read_update_data(corpus_path, manifest, settings, overrides, fully_labelled) if corpus_path else None
    )
    if data:
        _require_learnable(data, stored, settings, method)
    needs_check = is_update and not (settings.keeps_background or force)
    checked_on = check or (_own_dev_split(manifest.config) if needs_check else None)
    regression = RegressionCheck(stored.folder, checked_on, overrides) if checked_on else None

    with new_folder(out, stored.folder) as draft, accelerated(settings.train) as accelerator:
        if accelerator.num_processes > 1:
            raise UserError("`ced learn` uses one device. Start one process.")
        on_corpus = replace(stored, settings=settings.replace({"data.path": corpus_path}))
        learner, backbone = on_corpus.load(accelerator.device, data.corpus if data else None)
        known = len(learner.conventions.labels_by_type(learner.types))
        if text:
            give_background(learner, backbone, text, settings)
        report: Json = {"mentions": {}, "no_events": 0, "moved": None, "losses": []}
        if data:
            own_labels = OwnLabelsCheck(learner)
            report |= _teach(learner, data, backbone, settings, accelerator, method)
            report["losses"] = _described(own_labels.losses(), "the labels that the model keeps")
        # The file's data.format is not that of the corpus that trained the model.
        save_model(
            draft, learner, settings.replace({"data.format": manifest.config.data.format}), stored.encoder
        )
        if regression:
            report["check"], losses = regression.after(draft)
            report["losses"] += _described(losses, regression.origin)
        _refuse_harm(report["losses"], force)
    types = list(learner.conventions.labels_by_type(learner.types))
    return {"folder": str(out), "types": types, "new_types": types[known:], **report}


def _own_dev_split(trained: Settings) -> tuple[list[Sentence], str]:
    """Read the dev split of the model's own corpus, on which an update by training is checked."""
    if found := own_split(trained.data, "dev"):
        return found
    raise UserError(
        f"{trained.method} learns by training here, which can harm its old types, and its corpus can "
        "no longer be read to check that. Add --check CORPUS, with a corpus that labels the old types."
    )


def _described(losses: list[Change], origin: str) -> list[Json]:
    return [
        {"type": loss.type, "f1_before": loss.before.f1, "f1_after": loss.after.f1, "origin": origin}
        for loss in losses
    ]


def _refuse_harm(losses: list[Json], force: bool) -> None:
    if not losses:
        return
    named = name_some(
        "{} falls from {f1_before:.1f} to {f1_after:.1f} on {origin}".format(
            own["type"] or "the old types' F1", **own
        )
        for own in losses
    )
    if not force:
        raise TrainingError(
            f"this update clearly does harm, so no model was written: {named}. Look for labels that "
            "contradict the model's types. If the loss is meant, add --force."
        )
    logger.warning("This update clearly does harm: %s.", named)


def _teach(
    learner: Learner,
    data: UpdateData,
    backbone: Backbone,
    settings: Settings,
    accelerator: Accelerator,
    method: MethodDefinition | None,
) -> Json:
    trains = data.as_in_a_run or not settings.keeps_background
    learning = _fitted_to_dev(settings, data.corpus, learner.types) if trains else settings
    own_method = method.load() if method else None
    drift, mentions, no_events = Drift(learner, backbone), Counter[str](), 0
    learner.conventions = replace(
        learner.conventions,
        shown_as=learner.conventions.shown_as | data.shown_as,
        other_words=data.other_words,
    )
    for new_types in data.groups:
        task = data.task(learner, new_types, backbone, settings)
        learn_task(learner, task, backbone, learning, accelerator, _log_epoch, own_method)
        learner.conventions = learner.conventions.after(data.corpus, task)
        for name, count in task.train.mentions(learner.types).items():
            if not learner.conventions.is_inside(name):
                mentions[learner.conventions.shown_as.get(name) or name] += count
        no_events += int(np.isin(task.train.rows[task.train.labels == NA], task.certain).sum())
    calibrate(learner, backbone.source(learner), task.dev)
    return {"mentions": dict(mentions), "no_events": no_events, "moved": drift.after()}


def _require_learnable(
    data: UpdateData, stored: StoredModel, settings: Settings, method: MethodDefinition | None
) -> None:
    stored.encoder.require_room_for(settings.backbone.positions_per_type * data.classes)
    if not (settings.train.epochs or is_custom(settings.method)):
        raise UserError(f"train.epochs cannot be '0': {settings.method} would learn nothing.")
    if not (settings.replays or settings.loss.distillation != "none" or method or settings.keeps_background):
        logger.warning("%s keeps nothing of its old types, and will forget them.", settings.method)


def _fitted_to_dev(settings: Settings, corpus: Corpus, known: Sequence[str]) -> Settings:
    """Turn early stopping off if dev labels no old type, as it would pick the epoch that forgets most."""
    in_dev = corpus.mentions("dev")
    if not settings.train.early_stopping or any(in_dev.get(name) for name in known):
        return settings
    logger.info("No dev split has the known types, so all %d epochs are trained.", settings.train.epochs)
    return settings.replace({"train.early_stopping": False})


def _log_epoch(metrics: Metrics) -> None:
    logger.info("Epoch %2d: %s", metrics["task_epoch"], show_losses(metrics))
