"""No rebalancing: the classifier stays as it was trained. Each other kind overrides a part of this."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

from ced.config.needs import LATER_TASKS, Need
from ced.lazy import functional, np, torch
from ced.methods.component import Component
from ced.methods.contract import Batch, Stage
from ced.methods.custom.views import NA

if TYPE_CHECKING:
    from torch import Tensor

    from ced.data.tasks import Examples
    from ced.methods.context import TaskContext

NEGATIVES_PER_MENTION = 4


class Rebalancer(Component):
    acts_if: ClassVar[tuple[Need, ...]] = (LATER_TASKS,)

    def begin(self, context: TaskContext) -> None:
        self.context, self.memory_size = context, context.settings.memory.size

    @property
    def held_out(self) -> int:
        """How many of each old type's exemplars, the last ones, are not replayed."""
        return 0

    def training_examples(self) -> Examples:
        return self.context.task.train

    def prepare_to_predict(self) -> None:
        """Called after each epoch, before dev is scored."""

    def further_stage(self) -> Stage | None:
        """More training, once the new types have their exemplars."""
        return None

    def end(self) -> None:
        """The weights are final."""

    def some_negatives(self, rows: np.ndarray, mentions: int) -> np.ndarray:
        order = torch.randperm(len(rows), generator=self.context.randomness.rng("negatives"))
        return np.sort(rows[order[: NEGATIVES_PER_MENTION * mentions].numpy()])

    def with_negatives(self, mentions: dict[str, Tensor], negatives: np.ndarray) -> Batch:
        inputs, labels = self.context.labelled(mentions)
        inputs = torch.cat([inputs, self.context.source.inputs(negatives)])
        return Batch(inputs, functional.pad(labels, (0, len(negatives)), value=NA))
