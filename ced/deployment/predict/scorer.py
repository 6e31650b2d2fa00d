"""What gives a model's logits: torch for a stored model, and ONNX Runtime for an exported one."""

from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from ced.config.entries import Entries
from ced.data.conventions import Conventions
from ced.data.corpus import Corpus
from ced.models.confidence import Confidence

EXPORT_MANIFEST = "export.json"


class Description(NamedTuple):
    """All that it takes to turn text into candidates, and their logits into events."""

    classes: list[str]
    conventions: Conventions
    confidence: Confidence
    # The value of data.candidates.
    rule: str
    # The training corpus's `corpus_id`.
    trained_on: str | None


class Scorer(Protocol):
    description: Description
    # How many threads of a CPU its speed is worth, roughly.
    parallelism: int

    def score(self, corpus: Corpus) -> tuple[np.ndarray, np.ndarray | None]:
        """Each row's logits; and its preferences, if the nearest class mean decides in their place."""


def open_scorer(path: Path, overrides: Entries) -> Scorer:
    if (path / EXPORT_MANIFEST).exists():
        from ced.deployment.predict.onnx_scorer import OnnxScorer

        return OnnxScorer(path, overrides)
    from ced.deployment.predict.torch_scorer import TorchScorer

    return TorchScorer(path, overrides)
