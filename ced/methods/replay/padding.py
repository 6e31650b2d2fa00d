"""Many types' rows as a few padded tensors, so that one kernel serves all the types of a like size."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

# In numbers. A type with more is a batch by itself.
_MAX_BATCH_ON_CPU, _MAX_BATCH_ON_DEVICE = 2**19, 2**26


class Padded(NamedTuple):
    # The types' places in the sequence that was given.
    places: list[int]
    # [types, rows, width], in float64: each row less its type's mean, and 0 in the padding.
    centred: Tensor
    # [types, 1, width].
    means: Tensor
    # [types, rows]: false in the padding.
    is_real: Tensor


def padded(tables: Sequence[Tensor], kinds: Sequence[Hashable] | None = None) -> Iterator[Padded]:
    """Batches of tables that are of one kind, and whose sizes are within a factor of 2. None may be empty."""
    alike = defaultdict(list)
    for place, table in enumerate(tables):
        alike[kinds and kinds[place], len(table).bit_length()].append(place)
    for places in alike.values():
        places.sort(key=lambda place: len(tables[place]))
        largest = tables[places[-1]]
        count = max(1, (_MAX_BATCH_ON_CPU if largest.is_cpu else _MAX_BATCH_ON_DEVICE) // largest.numel())
        for start in range(0, len(places), count):
            yield _batch(tables, places[start : start + count])


def _batch(tables: Sequence[Tensor], places: list[int]) -> Padded:
    rows = pad_sequence([tables[place].detach() for place in places], batch_first=True).double()
    sizes = torch.tensor([[len(tables[place])] for place in places], device=rows.device)
    is_real = torch.arange(rows.shape[1], device=rows.device) < sizes
    means = rows.sum(dim=1, keepdim=True) / sizes[..., None]
    return Padded(places, rows.sub_(means).mul_(is_real[..., None]), means, is_real)
