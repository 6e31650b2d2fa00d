"""What the backbones have in common whose detector runs the encoder in every step."""

from functools import cached_property, partial

from ced.methods.learner import Learner
from ced.models.backbones.base import Backbone, Reader
from ced.models.sentence_source import SentenceSource
from ced.models.source import Source


class SentenceBackbone(Backbone):
    def source(self, learner: Learner) -> Source:
        return self._source

    def reader(self, learner: Learner) -> Reader:
        return partial(SentenceSource, encoder=self.encoder)

    @cached_property
    def _source(self) -> Source:
        return SentenceSource(self.corpus, self.encoder)
