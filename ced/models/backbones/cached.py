"""A frozen encoder, whose span vectors are computed once and cached."""

from functools import cached_property
from typing import TYPE_CHECKING, cast

import numpy as np

from ced.config.schema import Settings
from ced.data.corpus import Corpus
from ced.methods.learner import Learner
from ced.methods.replay.rows import AnyReplay
from ced.methods.samplers import NewRows, SpanSampler, TaskSampler
from ced.models.backbones.base import Backbone, Reader
from ced.models.detector import SpanDetector
from ced.models.features import cached_features, row_width, table_type
from ced.models.source import Source, VectorSource, vector_source
from ced.models.tuning import TunedWeights

if TYPE_CHECKING:
    from ced.models.encoder import Encoder


class CachedFeatures(Backbone):
    # Set if the encoder was trained before it was frozen.
    tuned: TunedWeights | None = None

    def new_detector(self, settings: Settings) -> SpanDetector:
        return SpanDetector.of(self._width, settings.head)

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

    def _load_encoder(self) -> "Encoder":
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
        layers, precision = self._settings.layers, self._settings.precision
        table = cached_features(
            self.corpus,
            self.spec,
            layers,
            precision,
            self.device,
            self._corpus_name,
            self.tuned,
            self._neighbours,
        )
        return cast(np.ndarray, table)  # A source only indexes it, and asks for its shape, type and size.

    @cached_property
    def _source(self) -> Source:
        return vector_source(self._table, self.device)
