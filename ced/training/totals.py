"""From an epoch's steps to the figures that are logged for it."""

import torch

from ced.errors import TrainingError
from ced.model.detector import Detector
from ced.training.step import StepRecord

Metrics = dict[str, float]


class EpochTotals:
    """An epoch's losses and weights. Losses stay on the device until the epoch is over."""

    def __init__(self, steps: int):
        self._steps, self._taken, self._fallbacks = steps, 0, 0
        self._names: list[str] = []
        self._terms = torch.empty(0)
        self._weights: dict[str, float] = {}

    def add(self, record: StepRecord) -> None:
        values = torch.stack(list(record.terms.values()))
        if not self._taken:
            self._names, self._terms = list(record.terms), values.new_empty(self._steps, len(values))
        self._terms[self._taken] = values
        self._taken += 1
        self._fallbacks += record.fell_back
        for name, weight in record.weights.items():
            self._weights[name] = self._weights.get(name, 0) + weight

    def means(self, detector: Detector, where: str) -> Metrics:
        terms = self._terms.cpu()
        advice = "Lower train.learning_rate or sam.rho."
        # One bad step spoils every loss after it, so it is the first that names the cause.
        if len(broken := (~terms.isfinite()).nonzero()):
            step, term = broken[0].tolist()
            raise TrainingError(
                f"{self._names[term]} is {terms[step, term]} at {where}, step {step + 1}. {advice}"
            )
        if not all(parameter.isfinite().all() for parameter in detector.parameters()):
            raise TrainingError(f"the weights are not finite after {where}. {advice}")
        return {
            **dict(zip(self._names, terms.mean(dim=0).tolist(), strict=True)),
            **{f"weight/{name}": total / self._steps for name, total in self._weights.items()},
            "train/nash_fallbacks": self._fallbacks,
        }
