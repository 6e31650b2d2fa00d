"""A generator as the memory calls it."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar

from ced.config.needs import FIXED_FEATURES, OLD_ROWS, Need
from ced.methods.component import Component
from ced.methods.custom.parts import Generator

if TYPE_CHECKING:
    import torch
    from torch import Tensor

# A type with fewer mentions gets no generator, and its exemplars stand in.
MIN_MENTIONS = 3

_A_POOL = Need(
    lambda s: not s.replays_by_frequency,
    "memory.draw=frequency samples every old type afresh in each step, which only mixtures do cheaply",
    "a fixed pool of samples",
    "Set generator.kind=gmm, or memory.draw to a number.",
    ("memory.draw",),
)


class BaseGenerator(Component, Generator):
    needs: ClassVar[tuple[Need, ...]] = (FIXED_FEATURES, _A_POOL, OLD_ROWS)
    generates: ClassVar[bool] = True
    # Whether it is a `GaussianMixtures`, which can be sampled in each step and can do without exemplars.
    has_mixtures: ClassVar[bool] = False

    def fit(self, mentions: Mapping[str, Tensor], new_types: Sequence[str]) -> None:
        """Learn all the types that a task has enough mentions of. They may include old ones."""
        for name, vectors in mentions.items():
            self.fit_generator(name, vectors)

    @abstractmethod
    def knows(self, name: str) -> bool:
        """Whether it can generate this type."""


class NoGenerator(BaseGenerator):
    needs = ()
    generates = False

    def fit_generator(self, name: str, vectors: Tensor) -> None: ...

    def generate(self, name: str, count: int, rng: torch.Generator) -> Tensor:
        raise KeyError(name)

    def knows(self, name: str) -> bool:
        return False
