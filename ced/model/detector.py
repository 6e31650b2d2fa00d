"""The trainable part: from a batch of span vectors to logits and span representations."""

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


class _Dropout(nn.Dropout):
    """On a CPU, thresholding uniform noise takes a third of the time of torch's Bernoulli sampler."""

    def forward(self, inputs: Tensor) -> Tensor:
        if not (self.training and inputs.is_cpu):
            return super().forward(inputs)
        return inputs * torch.rand(inputs.shape).ge_(self.p).div_(1 - self.p).to(inputs.dtype)


class Detector(nn.Module):
    def __init__(self, inputs: int, width: int, dropout: float, types: int = 0):
        super().__init__()
        self.trunk = nn.Sequential(
            nn.Linear(inputs, width), nn.ReLU(inplace=True), _Dropout(dropout), nn.Linear(width, width)
        )
        self.classifier = nn.Parameter(torch.zeros(types, width))

    def forward(self, inputs: Tensor) -> Output:
        representation = self.trunk(inputs)
        type_logits = functional.linear(representation.relu(), self.classifier)
        return Output(functional.pad(type_logits.float(), (1, 0)), representation.float())

    def decide(self, output: Output) -> Tensor:
        """The class of each row: an event exactly when some type's logit is above 0."""
        return output.logits.argmax(dim=1)

    def grow(self, new_rows: Tensor) -> None:
        """Open a class for each new row. An optimizer built before this does not know the new weights."""
        self.classifier = nn.Parameter(torch.cat([self.classifier.detach(), new_rows.to(self.classifier)]))
