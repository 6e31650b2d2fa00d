"""From an epoch's steps to the figures that are logged for it."""

import torch

from ced.errors import TrainingError
from ced.model.detector import Detector
from ced.training.step import StepRecord

Metrics = dict[str, float]


def show_losses(metrics: Metrics) -> str:
    losses = {key.removeprefix("loss/"): value for key, value in metrics.items() if key.startswith("loss/")}
    return "  ".join(f"{name} {value:.3f}" for name, value in losses.items())


class EpochTotals:
    """An epoch's losses and weights. They stay on the device until the epoch is over."""

    def __init__(self, steps: int):
        self._steps, self._taken = steps, 0
        self._fallbacks: int | torch.Tensor = 0
        # For each set of terms that a step has had: [steps, terms], with 0 in the other steps.
        self._tables: dict[tuple[str, ...], torch.Tensor] = {}
        self._weights: dict[str, float | torch.Tensor] = {}

    def add(self, record: StepRecord) -> None:
        names, values = tuple(record.terms), torch.stack(list(record.terms.values()))
        if names not in self._tables:
            self._tables[names] = values.new_zeros(self._steps, len(values))
        self._tables[names][self._taken] = values
        self._taken += 1
        self._fallbacks = self._fallbacks + record.fell_back
        for name, weight in record.weights.items():
            self._weights[name] = self._weights.get(name, 0) + weight

    def means(self, detector: Detector, where: str) -> Metrics:
        names = list(dict.fromkeys(name for names in self._tables for name in names))
        terms = torch.zeros(self._steps, len(names))
        for own_names, table in self._tables.items():
            terms[:, [names.index(name) for name in own_names]] += table.cpu()
        advice = "Lower train.learning_rate or sam.rho."
        # One bad step spoils every loss after it, so it is the first that names the cause.
        if len(broken := (~terms.isfinite()).nonzero()):
            step, term = broken[0].tolist()
            raise TrainingError(f"{names[term]} is {terms[step, term]} at {where}, step {step + 1}. {advice}")
        if not all(parameter.isfinite().all() for parameter in detector.parameters()):
            raise TrainingError(f"the weights are not finite after {where}. {advice}")
        return {
            **dict(zip(names, terms.mean(dim=0).tolist(), strict=True)),
            **{f"weight/{name}": float(total) / self._steps for name, total in self._weights.items()},
            "train/combiner_fallbacks": int(self._fallbacks),
        }
