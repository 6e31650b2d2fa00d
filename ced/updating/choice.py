"""Which way a task is learnt."""

import numpy as np

from ced.components.contract import Strategy
from ced.data.corpus import NA
from ced.methods.background import Background
from ced.methods.composed import ComposedStrategy
from ced.methods.context import TaskContext
from ced.methods.learner import Learner
from ced.settings.schema import Settings
from ced.updating.large import LargeUpdate
from ced.updating.rule import Rule
from ced.updating.small import SmallUpdate
from ced.updating.surroundings import Surroundings

_MOST_SPANS = 8192
_MOST_KNOWN_MENTIONS = 256
_SHARE_IN_PICKED_SENTENCES = 0.9


def choose_strategy(context: TaskContext) -> Strategy:
    settings = context.settings
    if not settings.keeps_background:
        return ComposedStrategy(context)
    if _is_small(context):
        surroundings = Surroundings(context.learner, settings.encoder)
        return SmallUpdate(context, surroundings, Rule.of(surroundings, settings.seed))
    return LargeUpdate(context)


def prepare_for_updates(learner: Learner, settings: Settings) -> None:
    """Fit the rule before a model is stored, so that its first small update is as quick as any."""
    if len(Background(learner)) and not Rule.is_fitted(learner):
        Rule.of(Surroundings(learner, settings.encoder), settings.seed)


def _is_small(context: TaskContext) -> bool:
    """Training suits a good deal of ordinary text. Sentences that were picked for a type are no such text."""
    task, labels = context.task, context.task.train.labels
    if not 0 < max(len(labels), task.whole_split) < Background(context.learner).stands_for / 2:
        return False
    if ((labels != NA) & (labels < task.first_class)).sum() > _MOST_KNOWN_MENTIONS:
        return False
    sentences = context.backbone.corpus.spans[task.train.rows, 0]
    picked = np.isin(sentences, sentences[labels >= task.first_class]).mean()
    return bool(len(labels) <= _MOST_SPANS or picked >= _SHARE_IN_PICKED_SENTENCES)
