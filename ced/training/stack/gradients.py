"""A stack's gradients: the losses of a single run, mapped over the members with `torch.vmap`."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from ced.methods.contract import Batch, Batches, Coefficients, Objective, Stage
from ced.models.detector import SpanDetector
from ced.training.accelerator import Accelerator
from ced.training.flat_step import FlatGradientFunction
from ced.training.gradients import Weights
from ced.training.stack.batches import member_dimension
from ced.training.stack.linear import StackLinear

Values = dict[str, Tensor]


class StackGradientFunction(FlatGradientFunction):
    """The detector's weights and the stage's coefficients have a first dimension for the members.

    No member's loss depends on another's weights, so the gradient of the losses' sum holds each one's own.
    """

    def __init__(self, detector: SpanDetector, stage: Stage, sam_mode: str, accelerator: Accelerator):
        super().__init__(detector, stage, sam_mode, accelerator)
        self.members = (len(detector.classifier),)

    def _losses(
        self, point: Weights, objectives: Sequence[Objective], batches: Batches, scales: Mapping[str, float]
    ) -> tuple[Values, Values]:
        if not objectives:
            return {}, {}
        assert self._stage.stackable
        objectives_with, coefficients = self._stage.stackable
        losses_of_one = super()._losses

        def of_member(weights: Weights, own_batches: Batches, own: Coefficients) -> tuple[Values, Values]:
            by_name = {objective.name: objective for objective in objectives_with(own)}
            return losses_of_one(weights, [by_name[o.name] for o in objectives], own_batches, scales)

        in_coefficients = Coefficients._make(0 if torch.is_tensor(c) else None for c in coefficients)
        dimensions = (0, {name: _dimensions(name, batch) for name, batch in batches.items()}, in_coefficients)
        # The members have one seed, so each would draw the same dropout masks in a run of its own.
        losses, values = torch.vmap(of_member, dimensions, randomness="same")(point, batches, coefficients)
        return {name: loss.sum() for name, loss in losses.items()}, values

    def _linear_layers(self) -> StackLinear:
        return StackLinear()


def _dimensions(name: str, batch: Batch) -> Batch:
    fields = batch._asdict().items()
    return Batch._make(None if rows is None else member_dimension(name, field) for field, rows in fields)
