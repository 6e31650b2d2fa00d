"""A selection rule as the memory calls it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ced.config.needs import EXEMPLARS
from ced.methods.component import Component
from ced.methods.custom.parts import Selection

if TYPE_CHECKING:
    from torch import Tensor

    from ced.methods.context import TaskContext


class BaseSelection(Component, Selection):
    acts_if = (EXEMPLARS,)

    def prepare(self, context: TaskContext, mentions: dict[str, Tensor], count: int) -> None:
        """A rule that compares the types with each other sees all their inputs here, before it chooses."""
