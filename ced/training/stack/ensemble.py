"""Several members' detectors as one, for rows that they all read: a split to score, or a teacher's batch."""

from collections.abc import Hashable, Sequence

import torch
from torch import Tensor, nn

from ced.models.detector import Output, SpanDetector
from ced.training.stack.linear import StackLinear


def kind_of(detector: SpanDetector) -> Hashable | None:
    """Equal for detectors that can be one ensemble, if their runs have one `stack_key`. None if it cannot."""
    others = (detector.class_means, detector.correction, detector.kernel, detector.silenced, detector.rescore)
    if type(detector) is not SpanDetector or any(part is not None for part in others):
        return None
    return detector.classifier.shape


class Ensemble(nn.Module):
    """It has the weights as they are now, and no dropout. Outputs have the members after the rows."""

    def __init__(self, detectors: Sequence[SpanDetector], dtype: torch.dtype):
        super().__init__()
        self._first, members = detectors[0], [dict(detector.named_parameters()) for detector in detectors]
        self._weights = {
            name: torch.stack([own[name].detach() for own in members]).to(dtype) for name in members[0]
        }

    def forward(self, inputs: Tensor) -> Output:
        with StackLinear():
            output = torch.func.functional_call(self._first.eval(), self._weights, inputs, tie_weights=False)
        return Output(output.logits.transpose(0, 1), output.representation.transpose(0, 1))
