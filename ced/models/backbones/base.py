"""What lies below the head: it builds the detector, the source of its inputs, and the batch sampler."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from pkgutil import resolve_name
from typing import TYPE_CHECKING

import numpy as np
import torch

from ced.config.schema import Settings
from ced.data.corpus import Corpus
from ced.methods.custom.views import Span
from ced.methods.learner import Learner
from ced.methods.replay.rows import AnyReplay
from ced.methods.samplers import NewRows, TaskSampler
from ced.models.detector import SpanDetector
from ced.models.encoder_spec import EncoderSpec
from ced.models.source import Source

if TYPE_CHECKING:
    from ced.models.encoder import Encoder

# From sentences that are no part of the backbone's corpus to the detector's inputs. Nothing is cached.
Reader = Callable[[Corpus], Source]


class Backbone(ABC):
    """Trials in one process share it, so it keeps no learner, and only the settings in `backbone_key`."""

    def __init__(self, spec: EncoderSpec, settings: Settings, device: torch.device, corpus: Corpus):
        self.spec, self.device, self.corpus = spec, device, corpus
        self._settings, self._corpus_name = settings.encoder, str(settings.data.path or "the demo corpus")

    @abstractmethod
    def new_detector(self, settings: Settings) -> SpanDetector:
        """An untrained one that knows no type."""

    def stored_detector(self, settings: Settings) -> SpanDetector:
        """One to load a model into."""
        return self.new_detector(settings)

    @abstractmethod
    def source(self, learner: Learner) -> Source:
        """The corpus's rows, as this learner's detector takes them."""

    @abstractmethod
    def reader(self, learner: Learner) -> Reader: ...

    @abstractmethod
    def sampler(
        self, learner: Learner, new: NewRows, replay: AnyReplay | None, settings: Settings
    ) -> TaskSampler: ...

    def frozen(self, learner: Learner) -> tuple["Encoder", SpanDetector]:
        """The encoder with all that it has learnt, and what reads its outputs. The backbone is used up."""
        return self.encoder, learner.detector

    def spans(self, rows: np.ndarray) -> list[Span] | None:
        sentences = self.corpus.sentences
        return [Span(sentences[n].words, start, end) for n, start, end in self.corpus.spans[rows].tolist()]

    def batch_size(self, settings: Settings) -> int:
        """The rows of a step, where each row is drawn by itself."""
        return settings.train.batch_size

    def prepare(self) -> None:
        """Do the slow work that needs no learner: load the encoder, or fill the cache."""
        self.encoder  # noqa: B018

    def end_training(self, learner: Learner) -> None:  # noqa: B027
        """A task's training is over, and its exemplars are still to be chosen."""

    @cached_property
    def encoder(self) -> "Encoder":
        return self._load_encoder()

    def _load_encoder(self) -> "Encoder":
        from ced.models.encoder import (
            Encoder,  # Transformers takes seconds to import, and a cache needs none.
        )

        # It may be loaded in mid-training, and only by the first run of a process.
        with torch.random.fork_rng(devices=[]):
            return Encoder(self.spec, self._settings.layers, self._settings.precision, self.device)


def new_backbone(spec: EncoderSpec, settings: Settings, device: torch.device, corpus: Corpus) -> Backbone:
    return resolve_name(settings.backbone.implementation)(spec, settings, device, corpus)


def backbone_key(spec: EncoderSpec, settings: Settings, corpus: Corpus) -> object:
    """Runs with equal keys can share a backbone."""
    return corpus.text_hash, spec, settings.encoder, settings.backbone, settings.prompts.checkpointing
