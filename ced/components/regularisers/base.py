"""Terms that hold representations against ESCO's prototypes."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from ced.components import losses
from ced.components.base import Component
from ced.components.contract import Batch, Terms, View
from ced.lazy import torch

if TYPE_CHECKING:
    from torch import Tensor

    from ced.model.detector import Output


@dataclass(frozen=True)
class Prototypes:
    """The mean representation of each old type's exemplars, fixed for the task."""

    classes: Tensor  # [prototypes], ascending
    directions: Tensor  # [prototypes, width], of length 1

    def cosines(self, output: Output) -> Tensor:
        return losses.cosines(output.representation, self.directions)

    def own(self, batch: Batch) -> Tensor:
        return torch.searchsorted(self.classes, batch.labels)


class Regulariser(Component, ABC):
    """Its `Options` are a whole section of the settings, and have the key `enabled`."""

    # The objective that its terms are added to.
    joins: ClassVar[str]

    @abstractmethod
    def terms(self, view: View, prototypes: Prototypes) -> Terms: ...
