"""The parts that a method brings. Each calls the method's class, and checks its answer."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ced.methods.custom.hooks import MethodRunner
from ced.methods.custom.views import Rows
from ced.methods.optim.combiners import BaseCombiner
from ced.methods.replay.generators import BaseGenerator
from ced.methods.replay.selection import BaseSelection


class CustomSelection(BaseSelection):
    def __init__(self, method: MethodRunner):
        self._method = method

    def choose_exemplars(self, rows: Rows, count: int) -> Tensor:
        picks, mentions = self._method.call_for_tensor("choose_exemplars", rows, count), len(rows.labels)
        is_indices = picks.dim() == 1 and not (picks.is_floating_point() or picks.dtype == torch.bool)
        if not (is_indices and 1 <= len(picks) <= count and ((picks >= 0) & (picks < mentions)).all()):
            raise self._method.error(
                f"choose_exemplars must return from 1 to {count} indices, each from 0 to {mentions - 1}."
            )
        return picks.long()


class CustomGenerator(BaseGenerator):
    # The method keeps its own tensors. This holds the width of each type that it was shown.
    stored_as = "own_generator"

    def __init__(self, method: MethodRunner, state: dict[str, Tensor]):
        super().__init__(state=state)
        self._method = method

    def fit_generator(self, name: str, vectors: Tensor) -> None:
        self._method.call("fit_generator", name, vectors)
        self.state[f"width/{name}"] = torch.tensor(vectors.shape[1])

    def generate(self, name: str, count: int, rng: torch.Generator) -> Tensor:
        vectors = self._method.call_for_tensor("generate", name, count, rng)
        shape = [count, int(self.state[f"width/{name}"])]
        if list(vectors.shape) != shape:
            raise self._method.error(f"generate must return the shape {shape}, not {list(vectors.shape)}.")
        if not vectors.isfinite().all():
            raise self._method.error(f"generate returned values that are not finite for '{name}'.")
        return vectors.float()

    def knows(self, name: str) -> bool:
        return f"width/{name}" in self.state


class CustomCombiner(BaseCombiner):
    def __init__(self, method: MethodRunner):
        self._method = method

    def weigh_objectives(self, gram: Tensor, names: Sequence[str]) -> Tensor:
        weights = self._method.call_for_tensor("weigh_objectives", gram, names)
        if weights.shape != (len(names),):
            raise self._method.error(
                f"weigh_objectives must return one weight for each of {', '.join(names)}."
            )
        if not (weights.isfinite().all() and weights.any()):
            raise self._method.error(
                f"weigh_objectives gave {weights.tolist()}. The weights must be finite, and not all 0."
            )
        return weights.to(gram)
