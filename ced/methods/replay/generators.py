"""The base of the models of old types whose samples are replayed: `generator.kind`."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar

import torch
from torch import Tensor

from ced.config.schema import GeneratorSettings
from ced.methods.custom import Generator

# A type with fewer mentions gets no generator, and its exemplars stand in.
MIN_MENTIONS = 3


class BaseGenerator(Generator):
    generates: ClassVar[bool] = True
    # Whether `generate` takes an `rng` of any device, and then draws there.
    generates_on_device: ClassVar[bool] = False
    # The name under which a learner stores its `state`.
    stored_as: ClassVar[str] = ""

    def __init__(self, settings: GeneratorSettings | None = None, state: dict[str, Tensor] | None = None):
        """It changes `state` in place."""
        self.settings, self.state = settings or GeneratorSettings(), {} if state is None else state

    def fit(self, mentions: Mapping[str, Tensor], new_types: Sequence[str]) -> None:
        """Learn all the types that a task has enough mentions of. They may include old ones."""
        for name, vectors in mentions.items():
            self.fit_generator(name, vectors)

    @abstractmethod
    def knows(self, name: str) -> bool:
        """Whether it can generate this type."""


class NoGenerator(BaseGenerator):
    generates = False

    def fit_generator(self, name: str, vectors: Tensor) -> None: ...

    def generate(self, name: str, count: int, rng: torch.Generator) -> Tensor:
        raise KeyError(name)

    def knows(self, name: str) -> bool:
        return False
