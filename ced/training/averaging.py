"""A moving average of the weights over a stage's steps: `train.ema_decay`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.optim.swa_utils import get_ema_multi_avg_fn


@dataclass
class WeightAverage:
    """After n steps, the weights of step i count in proportion to decay^(n − i).

    The weights before the first step do not count, so a short stage is not held back by its start.
    """

    decay: float
    steps: int = 0
    weights: dict[str, Tensor] = field(default_factory=dict)

    def update(self, parameters: Mapping[str, Tensor]) -> None:
        if not self.steps:
            self.weights = {name: parameter.detach().clone() for name, parameter in parameters.items()}
        self.steps += 1
        newest_share = (1 - self.decay) / (1 - self.decay**self.steps)
        averages = [self.weights[name] for name in parameters]
        get_ema_multi_avg_fn(1 - newest_share)(averages, list(parameters.values()), self.steps)

    @contextmanager
    def swapped_into(self, parameters: Mapping[str, Tensor]) -> Iterator[None]:
        """Let the parameters hold the average for a while. They keep their memory, for a captured step."""
        self._swap(parameters)
        yield
        self._swap(parameters)

    @torch.no_grad()
    def _swap(self, parameters: Mapping[str, Tensor]) -> None:
        for name, average in self.weights.items():
            self.weights[name] = parameters[name].clone()
            parameters[name].copy_(average)
