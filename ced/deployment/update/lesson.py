"""What `ced learn` makes of a corpus: its tasks, in the classes of the model that is to learn them."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ced.config.entries import Entries
from ced.config.resolve import blaming, given_format
from ced.config.schema import Settings
from ced.data.corpus import Corpus, name_some
from ced.data.findings import Findings
from ced.data.groups import Groups, choose_groups, grouped_types
from ced.data.loading import load_corpus
from ced.data.options import ReadOptions
from ced.data.tasks import Examples, TaskData, few_shot_task, labelled_task, oracle_task
from ced.data.type_names import as_known, lookalikes
from ced.deployment.stored import require_same_reading
from ced.deployment.update.naming import class_names
from ced.deployment.update.proposals import with_proposals
from ced.errors import UserError
from ced.methods.learner import Learner
from ced.models.backbones.base import Backbone
from ced.models.source import infer
from ced.training.model_folder import ModelManifest

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Lesson:
    corpus: Corpus
    groups: Groups
    as_in_a_run: bool
    # The new classes that could not take their types' names.
    shown_as: dict[str, str]
    # How many the model will have.
    classes: int
    # The function words that it will read.
    other_words: tuple[str, ...]

    def task(
        self, learner: Learner, new_types: tuple[str, ...], backbone: Backbone, settings: Settings
    ) -> TaskData:
        new_types = self.corpus.classes(new_types, () if self.as_in_a_run else learner.types)
        if not self.as_in_a_run:
            task = labelled_task(self.corpus, learner.types, new_types)
            return replace(task, train=_within_merged_types(task.train, learner, backbone))
        if shots := settings.tasks.shots:
            return few_shot_task(self.corpus, learner.types, new_types, shots, settings.seed)
        return oracle_task(self.corpus, learner.types, new_types)


def read_lesson(
    path: Path, model: ModelManifest, settings: Settings, overrides: Entries, fully_labelled: bool
) -> Lesson:
    as_in_a_run = "tasks.groups" in overrides
    if "tasks.shots" in overrides and not as_in_a_run:
        raise UserError("tasks.shots needs the types to draw sentences for, as in tasks.groups=[[Hire]].")
    if as_in_a_run and fully_labelled:
        raise UserError("tasks.groups leaves out the known types' labels. Give it, or --fully-labelled.")
    conventions = model.conventions
    require_same_reading(conventions, settings)
    rule = "tags" if conventions.tagged else settings.data.candidates
    classes = [name for task in model.tasks for name in task]
    known = list(conventions.labels_by_type(classes))
    wanted = grouped_types(settings.tasks.groups) if as_in_a_run else None
    findings = Findings(options=ReadOptions(given_format(overrides), wanted and wanted.union(known)))
    corpus = load_corpus(
        path, rule, findings, as_in_a_run, fully_labelled, other_words=conventions.other_words
    )
    corpus = replace(corpus, types=tuple(as_known(corpus.types, known).values()))
    for name, other in lookalikes(dict.fromkeys([*known, *corpus.types])):
        if name not in known and other in known:
            logger.warning(
                "%.60r is learnt as a new type. If it is the model's %.60r, spell it so.", name, other
            )
    groups, other_words = _groups(corpus, known, settings, overrides), conventions.other_words
    if corpus.rule == "content_words" and not as_in_a_run:
        corpus, other_words = with_proposals(corpus, conventions)

    names = class_names(corpus.types, classes, model.conventions)
    type_ids = {names[name]: number for name, number in corpus.type_ids.items() if name in names}
    corpus = replace(corpus, types=tuple(names.values()), type_ids=type_ids)
    return Lesson(
        corpus,
        tuple(tuple(names[name] for name in group) for group in groups),
        as_in_a_run,
        {names[name]: name for group in groups for name in group if names[name] != name},
        len(classes) + len(corpus.classes([names[name] for group in groups for name in group], classes)),
        other_words,
    )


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
    if not new_types and settings.distillation.adds_objectives and not settings.keeps_background:
        raise UserError(
            f"the corpus has no new type. {settings.method} weighs labels by the share of new types, and "
            "would learn nothing. `retain` can learn from known types alone."
        )
    return (new_types,)


def _within_merged_types(examples: Examples, learner: Learner, backbone: Backbone) -> Examples:
    """A merged type's mention goes to the class of that type which the model finds likeliest."""
    labels, detector = examples.labels.copy(), learner.detector
    for own in learner.conventions.labels_by_type(learner.types).values():
        if len(own) > 1 and (rows := examples.rows[labels == own[0]]).size:
            logits = infer(detector, backbone.source(learner).passes(rows), len(rows), lambda out: out.logits)
            labels[labels == own[0]] = np.array(own)[logits[:, own].argmax(dim=1).cpu().numpy()]
    return Examples(examples.rows, labels)
