"""The generator that a method brings."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ced.lazy import torch
from ced.methods.replay.generators.base import BaseGenerator

if TYPE_CHECKING:
    from torch import Tensor


class Own(BaseGenerator):
    summary = "a method's"
    # The method keeps its own tensors. This holds the width of each type that it was shown.
    stored_as = "own_generator"

    def fit_generator(self, name: str, vectors: Tensor) -> None:
        self.method.call("fit_generator", name, vectors)
        self.state[f"width/{name}"] = torch.tensor(vectors.shape[1])

    def generate(self, name: str, count: int, rng: torch.Generator) -> Tensor:
        vectors = self.method.call_for_tensor("generate", name, count, rng)
        shape = [count, int(self.state[f"width/{name}"])]
        if list(vectors.shape) != shape:
            raise self.method.error(f"generate must return the shape {shape}, not {list(vectors.shape)}.")
        if not vectors.isfinite().all():
            raise self.method.error(f"generate returned values that are not finite for '{name}'.")
        return vectors.float()

    def knows(self, name: str) -> bool:
        return f"width/{name}" in self.state
