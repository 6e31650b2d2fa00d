"""Teaching a stored model from one more corpus, through the same loop as a run's tasks."""

import logging
from collections.abc import Sequence
from pathlib import Path

from ced.data.corpus import Corpus, load_corpus, name_some
from ced.data.groups import Groups, choose_groups
from ced.data.tasks import few_shot_task, labelled_task, oracle_task
from ced.errors import UserError
from ced.extension.method import is_own_method, names_file
from ced.files import PARTIAL_SUFFIX
from ced.runs import Json, locked
from ced.serving.regression import RegressionCheck
from ced.serving.stored import StoredModel, open_model
from ced.settings.entries import Entries
from ced.settings.method_definition import MethodDefinition, from_preset
from ced.settings.resolve import blaming, find_method
from ced.settings.schema import Settings
from ced.training.accelerator import accelerated
from ced.training.loop import learn_task
from ced.training.model_folder import FILES, MANIFEST, load_model, read_manifest, save_model
from ced.training.opening import open_backbone
from ced.training.plan import RunPlan
from ced.training.totals import Metrics, show_losses

logger = logging.getLogger(__name__)

_CHANGEABLE = (
    *("train.", "seed", "data.candidates", "tasks.groups", "tasks.shots", "encoder.name", "method"),
    *("prompts.batch_size", "prompts.token_budget", "prompts.checkpointing"),
    *("encoder.learning_rate", "encoder.replay_rows"),
)


def learn(model: Path, corpus_path: Path, overrides: Entries, out: Path, check: Path | None = None) -> Json:
    stored = open_model(model, overrides, _CHANGEABLE)
    _require_new(out, stored.folder)
    settings, method = stored.settings, _own_method(stored, overrides)
    as_in_a_run = "tasks.groups" in overrides
    if "tasks.shots" in overrides and not as_in_a_run:
        raise UserError("tasks.shots needs the types to draw sentences for, as in tasks.groups=[[Hire]].")
    corpus = load_corpus(corpus_path, settings.data.candidates, fills_splits=as_in_a_run)
    known = [name for task in read_manifest(stored.folder).tasks for name in task]
    groups = _groups(corpus, known, settings, overrides)
    stored.encoder.require_room_for(
        settings.backbone.positions_per_type * (len(known) + sum(map(len, groups)))
    )
    if not (settings.train.epochs or is_own_method(settings.method)):
        raise UserError(f"train.epochs cannot be '0': {settings.method} would learn nothing.")
    if not (settings.replays or settings.distillation.logits_for or method):
        logger.warning("%s keeps nothing of its old types, and will forget them.", settings.method)
    # Before any training, so that a mistake in this corpus costs none.
    regression = RegressionCheck(stored.folder, check, overrides) if check else None

    learning, mentions = _fitted_to_dev(settings, corpus, known), dict[str, int]()
    with locked(out), accelerated(settings.train) as accelerator:
        _require_new(out, stored.folder)
        if accelerator.num_processes > 1:
            raise UserError("`ced learn` uses one device. Start one process.")
        plan = RunPlan(settings.replace({"data.path": corpus_path}), groups, stored.encoder, corpus.data_hash)
        backbone = open_backbone(plan, corpus, accelerator.device)
        learner = load_model(stored.folder, backbone.stored_detector(settings))
        own_method = method.load() if method else None
        for new_types in groups:
            if as_in_a_run and (shots := settings.tasks.shots):
                task = few_shot_task(corpus, learner.types, new_types, shots, settings.seed)
            else:
                task = (oracle_task if as_in_a_run else labelled_task)(corpus, learner.types, new_types)
            learn_task(learner, task, backbone, learning, accelerator, _log_epoch, own_method)
            learner.conventions = learner.conventions.after(corpus, task.train)
            mentions |= task.train.mentions(learner.types)
        save_model(out, learner, settings, stored.encoder)
    return {
        "folder": str(out),
        "types": learner.types,
        "new_types": learner.types[len(known) :],
        "mentions": mentions,
        **({"check": regression.after(out)} if regression else {}),
    }


def _require_new(out: Path, model: Path) -> None:
    if out.is_relative_to(model):
        raise UserError(f"learning never changes {model}. Give --out a new folder outside it.")
    names = {child.name.removesuffix(PARTIAL_SUFFIX) for child in out.iterdir()} if out.is_dir() else set()
    # The manifest is written last, so an interrupted command leaves its lock and no model.
    is_leftover = ".lock" in names and not (out / MANIFEST).exists() and names <= {".lock", *FILES}
    if out.is_file() or (names and not is_leftover):
        raise UserError(f"{out} exists already. Give --out a new or empty folder.")


def _own_method(stored: StoredModel, overrides: Entries) -> MethodDefinition | None:
    """A path in a model's files is never run unasked."""
    method, given = stored.settings.method, overrides.get("method")
    if not is_own_method(method):
        if given and str(given) != method:
            raise UserError(f"{given.origin}: the model goes on with the method that trained it, {method}.")
        return from_preset(method)
    if not (given and is_own_method(str(given))):
        how = f"as method={method}" if names_file(method) else f"by giving ced.learn the {method} as `method`"
        raise UserError(f"the model was trained by a method of your own. Name it again, {how}.")
    definition = find_method(overrides)
    if definition and definition.mistake:
        logger.warning("%s", definition.mistake)
    return definition


def _groups(corpus: Corpus, known: Sequence[str], settings: Settings, overrides: Entries) -> Groups:
    if "tasks.groups" in overrides:
        with blaming(overrides, "tasks.groups"):
            if not isinstance(settings.tasks.groups, tuple):
                raise UserError("list the types to learn, as in tasks.groups=[[Hire, Travel]].")
            groups = choose_groups(corpus, settings.tasks.groups, known)
            if repeated := [name for group in groups for name in group if name in known]:
                raise UserError(f"the model already knows {name_some(repeated)}. List only new types.")
        left_out = sum(count for name, count in corpus.mentions("train").items() if name in known)
        logger.info("%d mention(s) of known types are left out, as in a run's task.", left_out)
        return groups
    new_types = tuple(name for name, count in corpus.mentions("train").items() if count and name not in known)
    if not new_types and settings.distillation.adds_objectives:
        raise UserError(
            f"the corpus has no new type. {settings.method} weighs labels by the share of new types, and "
            "would learn nothing. `retain` can learn from known types alone."
        )
    return (new_types,)


def _fitted_to_dev(settings: Settings, corpus: Corpus, known: Sequence[str]) -> Settings:
    """On a dev split that leaves the old types unlabelled, the best epoch is the one that forgets most."""
    in_dev = corpus.mentions("dev")
    if not settings.train.early_stopping or any(in_dev.get(name) for name in known):
        return settings
    logger.info("No dev split has the known types, so all %d epochs are trained.", settings.train.epochs)
    return settings.replace({"train.early_stopping": False})


def _log_epoch(metrics: Metrics) -> None:
    logger.info("Epoch %2d: %s", metrics["task_epoch"], show_losses(metrics))
