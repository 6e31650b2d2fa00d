"""An encoder that is trained with the head: in every task, or in the first alone."""

import torch

from ced.config.schema import Settings
from ced.data.corpus import Corpus
from ced.methods.learner import Learner
from ced.methods.replay.rows import AnyReplay, Replay
from ced.methods.samplers import NewRows, TaskSampler
from ced.methods.sentence_samplers import GroupedSpanSampler
from ced.models.backbones.base import Reader
from ced.models.backbones.cached import CachedFeatures
from ced.models.backbones.sentences import SentenceBackbone
from ced.models.detector import SpanDetector
from ced.models.encoder import Encoder
from ced.models.encoder_spec import EncoderSpec
from ced.models.source import Source
from ced.models.tuned_detector import TunedDetector
from ced.models.tuning import TunedWeights, first_weights, make_tunable

# The part of a learner's state that holds the weights of an encoder that is frozen again.
_FROZEN = "encoder"


class TunedEncoder(SentenceBackbone):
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
