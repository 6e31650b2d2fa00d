"""Giving a stored model a background from unlabelled text."""

import logging

import numpy as np
import torch

from ced.backbones.base import Backbone
from ced.data.conventions import Conventions
from ced.data.corpus import NA, Corpus, unlabelled_corpus
from ced.errors import UserError
from ced.methods.background import Background
from ced.methods.learner import Learner
from ced.model.source import infer
from ced.randomness import Randomness
from ced.serving.documents import Documents
from ced.settings.presets import PRESETS
from ced.settings.relevance import ignored_keys
from ced.settings.schema import Settings
from ced.updating.rule import Rule

logger = logging.getLogger(__name__)

_LEAST_SPANS = 200


def with_background(settings: Settings) -> Settings:
    size = settings.background.size or PRESETS["retain"]["background.size"]
    settings = settings.replace({"background.size": size})
    if reason := ignored_keys(settings).get("background.size"):
        raise UserError(f"this model cannot use a background, as {reason}. Leave out --background.")
    return settings


def sample_text(documents: Documents, conventions: Conventions, settings: Settings) -> Corpus:
    """Random sentences, and just enough of them to fill the background."""
    texts = map(documents.as_read, documents)
    sentences = list(
        dict.fromkeys(tuple(words) for text in texts for _, words in conventions.sentences(text))
    )
    chosen, spans = [], 0
    for number in np.random.default_rng(settings.seed).permutation(len(sentences)):
        chosen.append((sentences[number], conventions.candidates(sentences[number])))
        if (spans := spans + len(chosen[-1][1])) >= settings.background.size:
            break
    if spans < min(_LEAST_SPANS, settings.background.size):
        raise UserError(
            f"the text has {spans} candidate word(s) in distinct sentences, too few for a background. "
            "Give about a thousand sentences of ordinary text."
        )
    if spans < settings.background.size / 4:
        logger.warning("The text has only %d candidate words. More would make updates more accurate.", spans)
    return unlabelled_corpus(chosen)


def give_background(learner: Learner, backbone: Backbone, text: Corpus, settings: Settings) -> None:
    """It takes the place of any that the model had."""
    source, detector = backbone.reader(learner)(text), learner.detector.to(backbone.device)
    order = torch.randperm(len(text.spans), generator=Randomness(settings.seed, 0).rng("background"))
    rows = order[: settings.background.size].numpy()
    # It stands for the text that the model was trained on, whose size shows in the number of mentions.
    events = int((infer(detector, source.passes(rows), len(rows), detector.decide) != NA).sum())
    mentions = sum((learner.conventions.mentions | learner.mentions).values())
    background = Background(learner)
    trained_on = background.stands_for or mentions * len(rows) // max(events, len(rows) // 20, 1)
    background.keep(source.inputs(rows).cpu(), max(len(rows), trained_on))
    Rule.discard(learner)
