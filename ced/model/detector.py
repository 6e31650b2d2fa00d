"""The trainable part: from a batch of inputs, one row per span, to logits and span representations."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional


class Output(NamedTuple):
    # [rows, 1 + types]. Column 0 is NA's, and is always 0.
    logits: Tensor
    # [rows, width], before the last ReLU: after it no cosine is negative, and a margin below 0 does nothing.
    representation: Tensor

    @property
    def hidden(self) -> Tensor:
        return self.representation.relu()


class Dropout(nn.Dropout):
    """On a CPU, thresholding uniform noise takes a third of the time of torch's Bernoulli sampler."""

    def forward(self, inputs: Tensor) -> Tensor:
        if not (self.training and inputs.is_cpu):
            return super().forward(inputs)
        return inputs * torch.rand(inputs.shape).ge_(self.p).div_(1 - self.p).to(inputs.dtype)


def layers(sizes: Sequence[int], dropout: float | None = None) -> nn.Sequential:
    """Linear layers with ReLU, and then any dropout, between them."""
    modules: list[nn.Module] = []
    for fan_in, fan_out in pairwise(sizes):
        if modules:
            modules += [nn.ReLU(inplace=True)] + ([] if dropout is None else [Dropout(dropout)])
        modules.append(nn.Linear(fan_in, fan_out))
    return nn.Sequential(*modules)


class Detector(nn.Module):
    """A head on span vectors."""

    # iCaRL's: [1 + types, width]. With these, the nearest one decides, and the logits do not.
    class_means: Tensor | None
    # BiC's: [2, 1 + types], a scale and a shift for each logit.
    correction: Tensor | None

    def __init__(self, inputs: int, width: int, dropout: float, depth: int = 2):
        super().__init__()
        self.trunk = layers([inputs] + [width] * depth, dropout)
        self.classifier = nn.Parameter(torch.zeros(0, width))
        self.register_buffer("class_means", None)
        self.register_buffer("correction", None)

    def forward(self, inputs: Tensor) -> Output:
        type_logits, representation = self.score(inputs)
        logits = functional.pad(type_logits.float(), (1, 0))
        if self.correction is not None:
            logits = logits * self.correction[0] + self.correction[1]
        return Output(logits, representation.float())

    def score(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The types' logits and the representation."""
        representation = self.trunk(inputs)
        return functional.linear(representation.relu(), self.classifier), representation

    def decide(self, output: Output) -> Tensor:
        """The class of each row. By the logits, it is an event exactly when some type's is above 0."""
        if self.class_means is None:
            return output.logits.argmax(dim=1)
        distances = self.class_means.square().sum(dim=1) - 2 * output.hidden @ self.class_means.T
        # A class with no example has no mean.
        return distances.nan_to_num(nan=torch.inf).argmin(dim=1)

    def grow(self, new_rows: Tensor, tasks: Sequence[Sequence[str]] = ()) -> None:
        """Open a class for each row and type of the last task. An earlier optimizer misses them."""
        self.classifier = nn.Parameter(torch.cat([self.classifier.detach(), new_rows.to(self.classifier)]))
        self.class_means = self.correction = None

    def restore(self, weights: Mapping[str, Tensor]) -> None:
        """Take on stored weights, with as many classes as they have."""
        for name, _ in list(self.named_parameters(recurse=False)):
            setattr(self, name, nn.Parameter(torch.empty_like(weights[name])))
        self.class_means, self.correction = weights.get("class_means"), weights.get("correction")
        self.load_state_dict(weights)
