"""Several members' detectors as one, for rows that they all read: a split to score, or a teacher's batch."""

from collections.abc import Hashable, Sequence

import torch
from torch import Tensor, nn

from ced.models.detector import Output, SpanDetector
from ced.training.stack.linear import StackLinear


def kind_of(detector: SpanDetector) -> Hashable | None:
    """Equal for detectors that can be one ensemble, if their runs have one `stack_key`. None if it cannot."""
    others = (detector.class_means, detector.kernel, detector.silenced, detector.rescore)
    if type(detector) is not SpanDetector or any(part is not None for part in others):
        return None
    return tuple((name, tensor.shape) for name, tensor in detector.state_dict().items())


class Ensemble(nn.Module):
    """It has the weights as they are now, and no dropout. Outputs have the members after the rows."""

    def __init__(self, detectors: Sequence[SpanDetector], dtype: torch.dtype):
        super().__init__()
        self._first, states = detectors[0], [detector.state_dict() for detector in detectors]
        self._weights = {name: torch.stack([state[name] for state in states]) for name in states[0]}
        self._weights |= {name: self._weights[name].to(dtype) for name, _ in self._first.named_parameters()}

    def forward(self, inputs: Tensor) -> Output:
        def of_member(weights: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
            return torch.func.functional_call(self._first.eval(), weights, inputs, tie_weights=False)[:2]

        with StackLinear():
            return Output(*torch.vmap(of_member, out_dims=1)(self._weights))
