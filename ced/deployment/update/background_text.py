"""Giving a stored model a background from unlabelled text, or from the corpus that trained it."""

import logging
import shlex
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch

from ced.config.presets import PRESETS
from ced.config.relevance import ignored_keys
from ced.config.schema import Settings
from ced.data.conventions import Conventions
from ced.data.corpus import NA, Corpus, unlabelled_corpus
from ced.deployment.predict.documents import Documents
from ced.deployment.stored_model import own_split
from ced.errors import UserError
from ced.methods.backbones import Backbone
from ced.methods.background import Background
from ced.methods.learner import Learner
from ced.models.source import infer
from ced.randomness import Randomness
from ced.training.model_folder import ModelManifest

logger = logging.getLogger(__name__)

_MIN_SPANS = 200
_USUAL_SIZE = PRESETS["retain"]["background.size"]


def with_background(settings: Settings) -> Settings:
    """Turn the background on. `keeps_background` stays false if the method cannot use one."""
    return settings.replace({"background.size": settings.background.size or _USUAL_SIZE})


def given_text(documents: Documents, conventions: Conventions, settings: Settings) -> Corpus:
    if reason := ignored_keys(settings).get("background.size"):
        raise UserError(f"this model cannot use a background, as {reason}. Leave out --background.")
    text = _sample(map(documents.as_read, documents), conventions, settings)
    if (spans := len(text.spans)) < min(_MIN_SPANS, settings.background.size):
        raise UserError(
            f"the text has {spans} candidate word(s) in distinct sentences, too few for a background. "
            "Give about a thousand sentences of ordinary text."
        )
    if spans < settings.background.size / 4:
        logger.warning("The text has only %d candidate words. More would make updates more accurate.", spans)
    return text


def own_text(model: ModelManifest, folder: Path, settings: Settings) -> Corpus:
    """Sample text from the training corpus of a model that has no background."""
    # Since format 3, a preset with a background lacks one only if its user wanted no words in the model.
    if model.format >= 3 and PRESETS.get(model.config.method, {}).get("background.size"):
        reason = "it was trained with background.size=0"
    elif found := own_split(model.config.data, "train"):
        logger.info("The model has no background, so it gets one from %s.", found[1])
        return _sample((sentence.text for sentence in found[0]), model.conventions, settings)
    else:
        reason = f"its corpus {model.config.data.path} can no longer be read"
    command = shlex.join(["ced", "learn", str(folder), "--background", "TEXT", "--out", "NEW_MODEL"])
    raise UserError(
        f"this model has no background, as {reason}. An update would harm its old types. First give it one "
        f"from about a thousand unlabelled sentences: {command}"
    )


def _sample(texts: Iterable[str], conventions: Conventions, settings: Settings) -> Corpus:
    """Draw random sentences, just enough of them to fill the background."""
    sentences = list(
        dict.fromkeys(tuple(words) for text in texts for _, words in conventions.sentences(text))
    )
    chosen, spans = [], 0
    for number in np.random.default_rng(settings.seed).permutation(len(sentences)):
        chosen.append((sentences[number], conventions.candidates(sentences[number])))
        if (spans := spans + len(chosen[-1][1])) >= settings.background.size:
            break
    return unlabelled_corpus(chosen)


def give_background(learner: Learner, backbone: Backbone, text: Corpus, settings: Settings) -> None:
    """Replace the learner's background by spans of this text."""
    source, detector = backbone.reader(learner)(text), learner.detector.to(backbone.device)
    order = torch.randperm(len(text.spans), generator=Randomness(settings.seed, 0).rng("background"))
    rows = order[: settings.background.size].numpy()
    # It stands for the text that the model was trained on, whose size shows in the number of mentions.
    events = int((infer(detector, source.passes(rows), len(rows), detector.decide) != NA).sum())
    mentions = sum((learner.conventions.mentions | learner.mentions).values())
    background = Background(learner)
    trained_on = background.stands_for or mentions * len(rows) // max(events, len(rows) // 20, 1)
    background.keep(source.inputs(rows).cpu(), max(len(rows), trained_on))
