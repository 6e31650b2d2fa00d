"""A stored model's logits, from torch."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from ced.config.entries import Entries
from ced.config.schema import Settings
from ced.data.corpus import Corpus
from ced.data.readers.in_memory import corpus_id
from ced.deployment.export_folder import Description
from ced.deployment.stored_model import open_model, require_same_reading
from ced.methods.confidence import confidence_of
from ced.methods.learner import Learner
from ced.models.detector import Output
from ced.models.hardware import choose_device
from ced.models.source import infer

CHANGEABLE = ("encoder.name", "encoder.precision", "train.device", "data.candidates", "method")
_THREADS_PER_GPU = 32


class TorchScorer:
    def __init__(self, path: Path, overrides: Entries):
        stored = open_model(path, overrides, CHANGEABLE)
        learner, backbone = stored.load(device := choose_device(stored.settings.train.device))
        self.parallelism = torch.get_num_threads() if device.type == "cpu" else _THREADS_PER_GPU
        self.description = describe(learner, stored.settings)
        self._detector, self._read = learner.detector, backbone.reader(learner)

    def score(self, corpus: Corpus) -> tuple[np.ndarray, np.ndarray | None]:
        detector, rows = self._detector, len(corpus.spans)
        by_means = detector.class_means is not None

        def keep(output: Output) -> torch.Tensor:
            logits = detector.final_logits(output)
            return torch.stack([logits, *([detector.preferences(output)] if by_means else [])], dim=1)

        found = infer(detector, self._read(corpus).passes(np.arange(rows)), rows, keep).cpu().numpy()
        return found[:, 0], found[:, 1] if by_means else None


def describe(learner: Learner, settings: Settings) -> Description:
    conventions, rule = learner.conventions, settings.data.candidates
    require_same_reading(conventions, settings)
    if rule not in ("auto", "tags"):
        conventions = replace(conventions, rule=rule)
    trained_on = corpus_id(settings.data.path) if settings.data.path else None
    return Description(
        classes=list(learner.types),
        conventions=conventions,
        confidence=confidence_of(learner).lines.tolist(),
        rule=rule,
        trained_on=trained_on,
    )
