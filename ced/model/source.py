"""From row numbers to the detector's inputs, and running the detector over many rows."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ced.model.detector import Detector, Output

ROWS_PER_PASS = 1024


@dataclass(frozen=True)
class Source:
    """Serves cached vectors. Only the rows asked for leave the memory map, so trials share the table."""

    table: np.ndarray
    device: torch.device

    @property
    def width(self) -> int:
        return self.table.shape[1]

    def inputs(self, rows: np.ndarray) -> Tensor:
        return torch.from_numpy(self.table[rows]).to(self.device).float()

    def passes(self, rows: np.ndarray) -> Iterator[Tensor]:
        for start in range(0, len(rows), ROWS_PER_PASS):
            yield self.inputs(rows[start : start + ROWS_PER_PASS])


@torch.no_grad()
def infer(
    detector: Detector, passes: Iterable[Tensor], rows: int, keep: Callable[[Output], Tensor]
) -> Tensor:
    """What `keep` takes from the detector's output for all `rows` rows, with dropout off."""
    detector.eval()
    kept, filled = torch.empty(0), 0
    for inputs in passes:
        part = keep(detector(inputs))
        # Filling one tensor, unlike joining the parts, neither doubles the peak nor fragments the heap.
        if not filled:
            kept = part.new_empty((rows, *part.shape[1:]))
        kept[filled : filled + len(part)] = part
        filled += len(part)
    return kept
