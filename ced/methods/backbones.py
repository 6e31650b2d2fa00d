"""The ways to run the encoder. Each builds the detector, the source of its inputs and the batch sampler."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, partial
from typing import cast

import numpy as np
import torch

from ced.config.schema import Settings
from ced.data.corpus import Corpus
from ced.methods.custom import Span
from ced.methods.learner import Learner
from ced.methods.replay.rows import AnyReplay, Replay
from ced.methods.samplers import NewRows, SpanSampler, TaskSampler
from ced.methods.sentence_samplers import GroupedSpanSampler, SentenceSampler
from ced.models.detector import SpanDetector
from ced.models.encoder import Encoder, row_width, table_type
from ced.models.encoder_spec import EncoderSpec
from ced.models.prompt_detector import PromptDetector
from ced.models.source import SentenceSource, Source, VectorSource, vector_source
from ced.models.tuned_detector import TunedDetector
from ced.models.tuning import TunedWeights, first_weights, make_tunable

# From sentences that are no part of the backbone's corpus to the detector's inputs. Nothing is cached.
Reader = Callable[[Corpus], Source]

# The part of a learner's state that holds the weights of an encoder that is frozen again.
_FROZEN = "encoder"


class Backbone(ABC):
    """Trials in one process share it, so it keeps no learner, and only the settings in `backbone_key`."""

    def __init__(self, spec: EncoderSpec, settings: Settings, device: torch.device, corpus: Corpus):
        self.spec, self.device, self.corpus = spec, device, corpus
        self._settings, self._corpus_name = settings.encoder, str(settings.data.path or "the demo corpus")

    @abstractmethod
    def new_detector(self, settings: Settings) -> SpanDetector:
        """An untrained detector that knows no type."""

    def stored_detector(self, settings: Settings) -> SpanDetector:
        """A detector to load a model into."""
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

    def frozen(self, learner: Learner) -> tuple[Encoder, SpanDetector]:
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
    def encoder(self) -> Encoder:
        return self._load_encoder()

    def _load_encoder(self) -> Encoder:
        # It may be loaded in mid-training, and only by the first run of a process.
        with torch.random.fork_rng(devices=[]):
            return Encoder(self.spec, self._settings.layers, self._settings.precision, self.device)


class CachedFeatures(Backbone):
    """A frozen encoder, whose span vectors are computed once and cached."""

    # Set if the encoder was trained before it was frozen.
    tuned: TunedWeights | None = None

    def new_detector(self, settings: Settings) -> SpanDetector:
        return SpanDetector(self._width, settings.head)

    def source(self, learner: Learner) -> Source:
        return self._source

    def reader(self, learner: Learner) -> Reader:
        encoder = self.encoder

        def read(corpus: Corpus) -> Source:
            table = np.empty((len(corpus.spans), self._width), table_type(self._settings.precision))
            encoder.encode(corpus, table, shows_progress=False, neighbours=self._neighbours)
            return VectorSource(table, self.device)

        return read

    def sampler(
        self, learner: Learner, new: NewRows, replay: AnyReplay | None, settings: Settings
    ) -> TaskSampler:
        return SpanSampler(new, replay, settings.train)

    def prepare(self) -> None:
        self._table  # noqa: B018

    def _load_encoder(self) -> Encoder:
        encoder = super()._load_encoder()
        if self.tuned:
            self.tuned.load_into(encoder)
        return encoder

    @property
    def _neighbours(self) -> bool:
        return self._settings.neighbours is True

    @property
    def _width(self) -> int:
        return row_width(self.spec, self._settings.layers, self._neighbours)

    @cached_property
    def _table(self) -> np.ndarray:
        from ced.models.features import CacheEntry

        layers, precision = self._settings.layers, self._settings.precision
        table = CacheEntry(
            self.corpus,
            self.spec,
            layers,
            precision,
            self.device,
            self._corpus_name,
            self.tuned,
            self._neighbours,
        ).table()
        return cast(np.ndarray, table)  # A source only indexes it, and asks for its shape, type and size.

    @cached_property
    def _source(self) -> Source:
        return vector_source(self._table, self.device)


class SentenceBackbone(Backbone):
    """The base of the backbones whose detector runs the encoder in every step."""

    def source(self, learner: Learner) -> Source:
        return self._source

    def reader(self, learner: Learner) -> Reader:
        return partial(SentenceSource, encoder=self.encoder)

    @cached_property
    def _source(self) -> Source:
        return SentenceSource(self.corpus, self.encoder)


class Prompts(SentenceBackbone):
    """A prompt per type, trained through the frozen encoder."""

    def new_detector(self, settings: Settings) -> SpanDetector:
        return PromptDetector(self.encoder, settings.head, settings.prompts)

    def sampler(
        self, learner: Learner, new: NewRows, replay: AnyReplay | None, settings: Settings
    ) -> TaskSampler:
        assert replay is None or isinstance(replay, Replay)
        return SentenceSampler(new, replay, settings.prompts)

    def batch_size(self, settings: Settings) -> int:
        return settings.prompts.batch_size


class TunedEncoder(SentenceBackbone):
    """An encoder that is trained with the head in every task."""

    def new_detector(self, settings: Settings) -> SpanDetector:
        return TunedDetector(self.encoder, settings.head, first_weights(self.encoder, self._settings))

    def sampler(
        self, learner: Learner, new: NewRows, replay: AnyReplay | None, settings: Settings
    ) -> TaskSampler:
        assert replay is None or isinstance(replay, Replay)
        return GroupedSpanSampler(new, replay, settings.train, settings.encoder.replay_rows)

    def frozen(self, learner: Learner) -> tuple[Encoder, SpanDetector]:
        tuned, encoder = learner.detector, super()._load_encoder()
        assert isinstance(tuned, TunedDetector)
        with torch.no_grad():
            TunedWeights(self._settings, tuned.encoder_weights()).load_into(encoder)
        return encoder, tuned.head_alone()

    def _load_encoder(self) -> Encoder:
        make_tunable(encoder := super()._load_encoder(), self._settings)
        return encoder


class TunedOnce(TunedEncoder):
    """After the first task's training, the learner goes on with cached features of its own encoder."""

    def __init__(self, spec: EncoderSpec, settings: Settings, device: torch.device, corpus: Corpus):
        super().__init__(spec, settings, device, corpus)
        self._arguments = (spec, settings, device, corpus)
        self._cached = CachedFeatures(*self._arguments)

    def stored_detector(self, settings: Settings) -> SpanDetector:
        return self._cached.new_detector(settings)

    def source(self, learner: Learner) -> Source:
        cached = self._after_tuning(learner)
        return cached.source(learner) if cached else super().source(learner)

    def reader(self, learner: Learner) -> Reader:
        cached = self._after_tuning(learner)
        return cached.reader(learner) if cached else super().reader(learner)

    def sampler(
        self, learner: Learner, new: NewRows, replay: AnyReplay | None, settings: Settings
    ) -> TaskSampler:
        cached = self._after_tuning(learner)
        return (cached.sampler if cached else super().sampler)(learner, new, replay, settings)

    def frozen(self, learner: Learner) -> tuple[Encoder, SpanDetector]:
        cached = self._after_tuning(learner)
        return (cached.frozen if cached else super().frozen)(learner)

    def end_training(self, learner: Learner) -> None:
        if isinstance(tuned := learner.detector, TunedDetector):
            weights = tuned.encoder_weights()
            learner.state[_FROZEN] = {name: weight.detach().cpu() for name, weight in weights.items()}
            learner.detector = tuned.head_alone()

    def _after_tuning(self, learner: Learner) -> CachedFeatures | None:
        if not (weights := learner.state.get(_FROZEN)):
            return None
        if not (self._cached.tuned and self._cached.tuned.weights is weights):
            self._cached = CachedFeatures(*self._arguments)
            self._cached.tuned = TunedWeights(self._settings, weights)
        return self._cached


BACKBONES: dict[str, type[Backbone]] = {
    "cached": CachedFeatures,
    "prompts": Prompts,
    "tuned": TunedEncoder,
    "tuned_once": TunedOnce,
}


def new_backbone(spec: EncoderSpec, settings: Settings, device: torch.device, corpus: Corpus) -> Backbone:
    return BACKBONES[settings.backbone.name](spec, settings, device, corpus)


def backbone_key(spec: EncoderSpec, settings: Settings, corpus: Corpus) -> object:
    """Runs with equal keys can share a backbone."""
    return corpus.text_hash, spec, settings.encoder, settings.backbone, settings.prompts.checkpointing
