"""The source for a detector that runs the encoder itself, so that no vector can be cached."""

import numpy as np
import torch
from torch import Tensor

from ced.data.corpus import Corpus
from ced.models.encoder import Encoder
from ced.models.pieces import pack
from ced.models.source import Source

# Every stored exemplar has this many columns at most, however long a text the encoder could take.
_MAX_PIECES = 510


class SentenceSource(Source):
    def __init__(self, corpus: Corpus, encoder: Encoder):
        self.device, self._encoder = encoder.device, encoder
        sentences, rows, span_ends = zip(*encoder.pieces(corpus), strict=True)
        lengths, spans = np.array([len(pieces) for pieces in sentences]), [len(own) for own in rows]
        self._text, self._span_ends = np.concatenate(sentences), np.concatenate(span_ends)
        self._starts = (lengths.cumsum() - lengths).repeat(spans)
        self._sentence_of, self._lengths = corpus.spans[:, 0], lengths.repeat(spans)

    def inputs(self, rows: np.ndarray) -> Tensor:
        room = min(self._encoder.room, _MAX_PIECES)
        packed = pack(self._text, self._starts[rows], self._lengths[rows], self._span_ends[rows], room)
        return torch.from_numpy(packed).to(self.device)

    def sentences(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._sentence_of[rows], self._lengths[rows]
