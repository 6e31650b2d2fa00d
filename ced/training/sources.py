"""Opening a run's source: cached vectors, or sentences for the prompt family."""

from typing import cast

import numpy as np
import torch

from ced.data.corpus import Corpus
from ced.model.features import cached_features
from ced.model.hardware import choose_device
from ced.model.source import Source, vector_source
from ced.training.plan import RunPlan


def open_source(plan: RunPlan, corpus: Corpus, device: torch.device | None = None) -> Source:
    settings, device = plan.settings.encoder, device or choose_device(plan.settings.train.device)
    if not plan.settings.prompts.enabled:
        return vector_source(_features(plan, corpus, device), device)
    # Transformers takes seconds to import, and cached vectors need none of it.
    from ced.model.encoder import Encoder
    from ced.model.sentence_source import SentenceSource

    return SentenceSource(corpus, Encoder(plan.encoder, settings.layers, settings.precision, device))


class LastSource:
    """`open_source` for a process that runs many trials: the next one mostly reads the same source."""

    def __init__(self) -> None:
        self._open: dict[object, Source] = {}

    def __call__(self, plan: RunPlan, corpus: Corpus, device: torch.device) -> Source:
        prompts, encoder = plan.settings.prompts, (plan.settings.encoder, plan.encoder.feature_version)
        key = (corpus.text_hash, encoder, prompts.enabled, prompts.checkpointing, device)
        if key not in self._open:
            self._open.clear()
            self._open[key] = open_source(plan, corpus, device)
        return self._open[key]


def warm_up(plan: RunPlan, corpus: Corpus) -> None:
    """Do once what a sweep's trials would all do: encode the corpus, or fetch and check the encoder."""
    if plan.settings.prompts.enabled:
        open_source(plan, corpus, torch.device("cpu")).new_detector(plan.settings)
    else:
        _features(plan, corpus, choose_device(plan.settings.train.device))


def _features(plan: RunPlan, corpus: Corpus, device: torch.device) -> np.ndarray:
    settings, name = plan.settings.encoder, str(plan.settings.data.path or "the demo corpus")
    table = cached_features(corpus, plan.encoder, settings.layers, settings.precision, device, name)
    return cast(np.ndarray, table)  # A source only indexes it, and asks for its shape, type and size.
