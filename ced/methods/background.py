"""A random sample of the spans that a model has read, without labels: its memory of ordinary text."""

import numpy as np
import torch
from torch import Tensor

from ced.methods.learner import Learner
from ced.models.kernel import averaged_halves
from ced.models.source import Source

_STATE = "background"


class Background:
    """Each span is kept as the mean of its first and last piece, in one byte a dimension."""

    def __init__(self, learner: Learner):
        self._states = learner.state

    def __len__(self) -> int:
        return len(self._states[_STATE]["rows"]) if _STATE in self._states else 0

    @property
    def stands_for(self) -> int:
        """How many spans it is a sample of."""
        return int(self._states[_STATE]["stands_for"]) if len(self) else 0

    def vectors(self, rows: Tensor | slice = slice(None)) -> Tensor:
        state = self._states[_STATE]
        return torch.addcmul(state["least"], state["rows"][rows].float(), state["step"]).repeat(1, 2)

    def absorb(self, source: Source, rows: np.ndarray, size: int, rng: torch.Generator) -> None:
        """Become a sample of these rows too. They get their share of all the spans that were read."""
        stands_for = self.stands_for + len(rows)
        kept = min(len(self), round(size * self.stands_for / stands_for))
        drawn = np.sort(rows[torch.randperm(len(rows), generator=rng)[: size - kept].numpy()])
        parts = [self.vectors(slice(kept))] if kept else []
        vectors = torch.cat([*parts, *(inputs.cpu() for inputs in source.passes(drawn))])
        self.keep(vectors[torch.randperm(len(vectors), generator=rng)], stands_for)

    def keep(self, vectors: Tensor, stands_for: int) -> None:
        """`vectors` must be in a random order, so that the first few are a sample too."""
        least, most = torch.aminmax(rows := averaged_halves(vectors), dim=0)
        step = ((most - least) / 255).clamp(min=torch.finfo().tiny)
        self._states[_STATE] = {
            "rows": ((rows - least) / step).round().to(torch.uint8),
            "least": least,
            "step": step,
            "stands_for": torch.tensor(stands_for),
        }
