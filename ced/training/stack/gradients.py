"""A stack's gradients: one pass of the detector, and a single run's losses mapped with `torch.vmap`."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from ced.methods.contract import Batch, Batches, Coefficients, Objective, Stage, View
from ced.models.detector import Output, SpanDetector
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
        self, view: View, objectives: Sequence[Objective], scales: Mapping[str, float]
    ) -> tuple[Values, Values]:
        if not objectives:
            return {}, {}
        assert self._stage.stackable
        objectives_with, coefficients = self._stage.stackable
        losses_of_one = super()._losses

        def of_member(
            outputs: dict[str, tuple[Tensor, Tensor]], batches: Batches, own: Coefficients
        ) -> tuple[Values, Values]:
            by_name = {objective.name: objective for objective in objectives_with(own)}
            seen = View(batches, {}, view.forward, {name: Output(*parts) for name, parts in outputs.items()})
            return losses_of_one(seen, [by_name[o.name] for o in objectives], scales)

        batches = {objective.batch: view.batches[objective.batch] for objective in objectives}
        outputs = {name: view[name][0][:2] for name in batches}
        in_batches = {name: _dimensions(name, batch) for name, batch in batches.items()}
        in_coefficients = Coefficients._make(0 if torch.is_tensor(c) else None for c in coefficients)
        losses, values = torch.vmap(of_member, (0, in_batches, in_coefficients))(
            outputs, batches, coefficients
        )
        return {name: loss.sum() for name, loss in losses.items()}, values

    def _forward(self, point: Weights, inputs: Tensor, is_vectors: bool = False) -> Output:
        return super()._forward(point, inputs.transpose(0, 1) if inputs.dim() == 3 else inputs, is_vectors)

    def _linear_layers(self, inputs: Tensor) -> StackLinear:
        return StackLinear()


def _dimensions(name: str, batch: Batch) -> Batch:
    fields = batch._asdict().items()
    return Batch._make(None if rows is None else member_dimension(name, field) for field, rows in fields)
