"""From row numbers to the detector's inputs, and running the detector over many rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from ced.data.corpus import Corpus
from ced.models.cpu_linear import CpuLinear
from ced.models.detector import Output
from ced.models.encoder import Encoder
from ced.models.hardware import send
from ced.models.pieces import pack, sentence_pieces

ROWS_PER_PASS = 1024
# A GPU takes longer to start a pass over so few vectors than to compute it.
_VECTORS_PER_DEVICE_PASS = 8192
# The rest is for the teacher's logits, the replay pools and other trials.
_MAX_SHARE_OF_FREE_MEMORY = 0.5
_ROWS_PER_UPLOAD = 16384
# Every stored exemplar has this many columns at most, however long a text the encoder could take.
_MAX_PIECES = 510


class Source(ABC):
    """A corpus's rows as a detector's inputs, which are always a tensor with one row per span."""

    device: torch.device

    @abstractmethod
    def inputs(self, rows: np.ndarray) -> Tensor: ...

    def sentences(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each row, the number and the length of the sequence that the detector reads it from."""
        return rows, np.ones_like(rows)

    @property
    def rows_per_pass(self) -> int:
        return ROWS_PER_PASS

    def passes(self, rows: np.ndarray) -> Iterator[Tensor]:
        for start in range(0, len(rows), size := self.rows_per_pass):
            yield self.inputs(rows[start : start + size])


@dataclass(frozen=True)
class VectorSource(Source):
    """Serves cached vectors. Only the rows asked for leave the memory map, so trials share the table."""

    table: np.ndarray
    device: torch.device

    def inputs(self, rows: np.ndarray) -> Tensor:
        return send(torch.from_numpy(self.table[rows]), self.device).float()

    @property
    def rows_per_pass(self) -> int:
        return ROWS_PER_PASS if self.device.type == "cpu" else _VECTORS_PER_DEVICE_PASS


@dataclass(frozen=True)
class ResidentSource(VectorSource):
    """Serves them from a copy of the whole table on the device."""

    copy: Tensor

    @staticmethod
    def of(table: np.ndarray, device: torch.device) -> "ResidentSource":
        copy = torch.empty(table.shape, dtype=getattr(torch, table.dtype.name), device=device)
        for start in range(0, len(table), _ROWS_PER_UPLOAD):
            copy[start : start + _ROWS_PER_UPLOAD] = torch.tensor(table[start : start + _ROWS_PER_UPLOAD])
        return ResidentSource(table, device, copy)

    def inputs(self, rows: np.ndarray) -> Tensor:
        return self.copy.index_select(0, send(torch.from_numpy(rows), self.device)).float()


def vector_source(table: np.ndarray, device: torch.device) -> VectorSource:
    """A GPU holds the table if it fits. Otherwise each batch streams to it through pinned memory."""
    if device.type != "cpu" and table.nbytes < _MAX_SHARE_OF_FREE_MEMORY * torch.cuda.mem_get_info(device)[0]:
        with suppress(torch.OutOfMemoryError):  # Another trial on the card may have been quicker.
            return ResidentSource.of(table, device)
    return VectorSource(table, device)


class SentenceSource(Source):
    """Serves word pieces to a detector that runs the encoder itself, so that no vector can be cached."""

    def __init__(self, corpus: Corpus, encoder: Encoder):
        self.device, self._encoder = encoder.device, encoder
        sentences, rows, span_ends = zip(*sentence_pieces(corpus, encoder.word_pieces), strict=True)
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


@torch.no_grad()
def infer(
    detector: nn.Module, passes: Iterable[Tensor], rows: int, keep: Callable[[Output], Tensor]
) -> Tensor:
    """What `keep` takes from the detector's output for all `rows` rows, with dropout off."""
    detector.eval()
    kept, filled = torch.empty(0), 0
    for inputs in passes:
        with CpuLinear() if inputs.is_cpu and inputs.is_floating_point() else nullcontext():
            output = detector(inputs)
        # A caller's autocast is for the layers alone.
        with torch.autocast(inputs.device.type, enabled=False):
            part = keep(output)
        # Filling one tensor, unlike joining the parts, neither doubles the peak nor fragments the heap.
        if not filled:
            kept = part.new_empty((rows, *part.shape[1:]))
        kept[filled : filled + len(part)] = part
        filled += len(part)
    return kept
