"""Terms that hold representations against ESCO's prototypes."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from ced.lazy import torch
from ced.methods import losses
from ced.methods.component import Component
from ced.methods.contract import Batch, Terms, View

if TYPE_CHECKING:
    from torch import Tensor

    from ced.models.detector import Output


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
