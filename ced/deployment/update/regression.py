"""Measuring what an update did to the old types: on a corpus that labels them, or without labels."""

import logging
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ced.config.entries import Entries
from ced.config.resolve import given_format
from ced.data.corpus import NA
from ced.data.readers.flaws import ReadOptions
from ced.data.score import Score
from ced.data.sentence import Sentence
from ced.deployment.predict.classifier import Classifier
from ced.deployment.predict.evaluation import evaluate, sentences_to_score
from ced.errors import UserError
from ced.files import Json
from ced.methods.backbones import Backbone
from ced.methods.background import Background
from ced.methods.learner import Learner
from ced.methods.retain.harm import Change, Result, clear_losses
from ced.models.source import ROWS_PER_PASS, infer

logger = logging.getLogger(__name__)

_SHARED_KEYS = ("encoder.name", "train.device", "data.candidates", "method")

_SPANS = 4096
# Training on new text moves about a tenth of the predictions, for better or worse.
_NOTABLE_SHARE, _NOTABLE_COUNT = 0.25, 20


class RegressionCheck:
    """Scores a model now and after its update, on a corpus's path or on sentences with a name."""

    def __init__(self, model: Path, corpus: Path | tuple[list[Sentence], str], overrides: Entries):
        self._overrides = {key: entry for key, entry in overrides.items() if key in _SHARED_KEYS}
        classifier = Classifier(model, self._overrides)
        if isinstance(corpus, Path):
            corpus = sentences_to_score(corpus, classifier.trained_on, ReadOptions(given_format(overrides)))
        self._sentences, self.origin = corpus
        self._before = evaluate(classifier, self._sentences, None)
        if not self._before["gold"]:
            raise UserError(f"{self.origin} labels none of the model's types. Check on a corpus that does.")

    def after(self, model: Path) -> tuple[Json, list[Change]]:
        """The scores, and the clear losses."""
        scores = evaluate(Classifier(model, self._overrides), self._sentences, None)
        before, after = _by_type(self._before), _by_type(scores)
        old, losses = (
            Change.of(None, before.values(), map(after.__getitem__, before)),
            clear_losses(before, after),
        )
        summary = {
            "origin": self.origin,
            "mode": scores["mode"],
            "old_before": old.before.as_dict(),
            "old_after": old.after.as_dict(),
            "new_after": Score.total(
                own.score for name, own in after.items() if name not in before
            ).as_dict(),
            "broken": old.broken,
            "fixed": old.fixed,
            "clear_loss": bool(losses),
        }
        return summary, losses


def _by_type(evaluation: Json) -> dict[str, Result]:
    results = {name: Result(Score.of(own), set()) for name, own in evaluation["by_type"].items()}
    for error in evaluation["errors"]:
        for name in results.keys() & {error["gold"], error["predicted"]}:
            results[name].errors.add((error["sentence"], error["start"], error["end"]))
    return results


class Drift:
    """Counts the predictions that an update moves, on the background or else on the update's own text."""

    def __init__(self, learner: Learner, backbone: Backbone):
        self._learner, self._backbone = learner, backbone
        background, rows = Background(learner), backbone.corpus.rows["train"]
        self._vectors = background.vectors(slice(_SPANS)) if len(background) else None
        self._rows = np.arange(rows.start, rows.stop, -(-len(rows) // _SPANS))
        self._old_types = len(learner.conventions.labels_by_type(learner.types))
        self._before = self._types()

    def after(self) -> Json:
        before, after = self._before, self._types()
        was_event, is_new = before != NA, after > self._old_types
        counts = {
            "events": was_event,
            "kept": was_event & (after == before),
            "to_new_type": was_event & is_new,
            "to_other_type": was_event & (after != before) & (after != NA) & ~is_new,
            "lost": was_event & (after == NA),
            "gained": ~was_event & (after != NA) & ~is_new,
        }
        drift = {name: int(rows.sum()) for name, rows in counts.items()}
        moved = drift["to_other_type"] + drift["lost"] + drift["gained"]
        if moved >= max(_NOTABLE_COUNT, _NOTABLE_SHARE * drift["events"]):
            logger.warning("The old types' predictions moved a lot. Score the new model before you use it.")
        return {
            "measured_on": "corpus" if self._vectors is None else "background",
            "spans": len(before),
            **drift,
        }

    def _types(self) -> Tensor:
        learner, device = self._learner, self._backbone.device
        detector = learner.detector.to(device)
        if self._vectors is None:
            passes, count = self._backbone.source(learner).passes(self._rows), len(self._rows)
        else:
            passes, count = (
                (part.to(device) for part in self._vectors.split(ROWS_PER_PASS)),
                len(self._vectors),
            )
        classes = infer(detector, passes, count, detector.decide).cpu()
        return torch.tensor(learner.conventions.type_numbers(learner.types))[classes]
