"""Reading a corpus for `ced learn`, as tasks in the classes of the model that is to learn them."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ced.config.entries import Entries, blaming
from ced.config.resolve import given_format
from ced.config.schema import Settings
from ced.data.conventions import Conventions
from ced.data.corpus import NA, Corpus, name_some
from ced.data.groups import Groups, choose_groups, grouped_types
from ced.data.loading import load_corpus
from ced.data.readers.flaws import Findings, ReadOptions
from ced.data.readers.type_names import as_known, lookalikes
from ced.data.tagging import other_words_in_triggers
from ced.data.tasks import Examples, TaskData, few_shot_task, labelled_task, oracle_task
from ced.deployment.stored_model import require_same_reading
from ced.deployment.update.type_edits import class_names
from ced.errors import UserError
from ced.methods.backbones import Backbone
from ced.methods.learner import Learner
from ced.models.source import infer
from ced.training.model_folder import ModelManifest

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class UpdateData:
    corpus: Corpus
    groups: Groups
    # Whether tasks.groups was given, so that each group is learnt as a run's task would be.
    as_in_a_run: bool
    # The new classes that could not take their types' names.
    shown_as: dict[str, str]
    # How many classes the model will have.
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


def read_update_data(
    path: Path, model: ModelManifest, settings: Settings, overrides: Entries, fully_labelled: bool
) -> UpdateData:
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
    return UpdateData(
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
    if not new_types and settings.loss.distils_separately and not settings.keeps_background:
        raise UserError(
            f"the corpus has no new type. {settings.method} weighs labels by the share of new types, and "
            "would learn nothing. `retain` can learn from known types alone."
        )
    return (new_types,)


def _within_merged_types(examples: Examples, learner: Learner, backbone: Backbone) -> Examples:
    """Give each mention of a merged type the class of that type which the model finds likeliest."""
    labels, detector = examples.labels.copy(), learner.detector
    for own in learner.conventions.labels_by_type(learner.types).values():
        if len(own) > 1 and (rows := examples.rows[labels == own[0]]).size:
            logits = infer(detector, backbone.source(learner).passes(rows), len(rows), lambda out: out.logits)
            labels[labels == own[0]] = np.array(own)[logits[:, own].argmax(dim=1).cpu().numpy()]
    return Examples(examples.rows, labels)


def with_proposals(corpus: Corpus, conventions: Conventions) -> tuple[Corpus, tuple[str, ...]]:
    """Add what the model will propose in raw text as negatives. Also returns its function words.

    A phrase or a function word that is a trigger becomes a candidate wherever it stands. Without its other
    occurrences as negatives, the model would take each of them for an event.
    """
    train = corpus.sentences[corpus.sentence_numbers["train"]]
    short = (
        replace(s, triggers=tuple(t for t in s.triggers if t.span.end == t.span.start + 1)) for s in train
    )
    other_words = tuple(sorted(other_words_in_triggers(short).union(conventions.other_words)))
    later = replace(conventions.after(corpus, oracle_task(corpus, [], corpus.types)), other_words=other_words)

    added = []
    present = set(map(tuple, corpus.spans[corpus.rows["train"]].tolist()))
    for number, sentence in enumerate(train):
        in_trigger = {index for span, _ in sentence.triggers for index in range(*span)}
        spans = (span for span in later.candidates(sentence.words) if not in_trigger.issuperset(range(*span)))
        added += [(number, *span, NA) for span in spans if (number, *span) not in present]
    table = np.concatenate(
        [np.column_stack([corpus.spans, corpus.labels]), np.reshape(added, (-1, 4))]
    ).astype(int)
    table = table[np.lexsort(table.T[::-1])]
    rows = {
        split: range(own.start + len(added) * (split != "train"), own.stop + len(added))
        for split, own in corpus.rows.items()
    }
    return replace(corpus, spans=table[:, :3].copy(), labels=table[:, 3].copy(), rows=rows), other_words
