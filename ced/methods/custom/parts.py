"""The parts that a method may bring. The built-in ones inherit from these same classes."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ced.methods.custom.views import Rows

if TYPE_CHECKING:
    import torch
    from torch import Tensor


class Selection(ABC):
    """A rule that chooses exemplars."""

    @abstractmethod
    def choose_exemplars(self, rows: Rows, count: int) -> Tensor | Sequence[int]:
        """The indices of up to `count` of one type's mentions, the best first. Fewer are repeated."""


class Generator(ABC):
    """A model of each type's span vectors, whose samples are replayed in later tasks."""

    @abstractmethod
    def fit_generator(self, name: str, vectors: Tensor) -> None:
        """Learn from the three or more span vectors of one type, and keep the result in `self.state`."""

    @abstractmethod
    def generate(self, name: str, count: int, rng: torch.Generator) -> Tensor:
        """Draw `count` span vectors of a type that was fitted. `rng` is on the CPU."""


class Combiner(ABC):
    """A rule that weighs the objectives' gradients into one update."""

    @abstractmethod
    def weigh_objectives(self, gram: Tensor, names: Sequence[str]) -> Tensor:
        """One weight for each named objective. `gram[i, j]` is gᵢ·gⱼ, in float64 on the CPU. No g is 0."""
