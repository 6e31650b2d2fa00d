"""From an epoch's steps to the figures that are logged for it."""

import time
from copy import copy

import torch
from torch import Tensor

from ced.errors import TrainingError
from ced.models.detector import SpanDetector
from ced.training.step import StepRecord

Metrics = dict[str, float]

_FALLBACKS = "train/combiner_fallbacks"


def show_losses(metrics: Metrics) -> str:
    losses = {key.removeprefix("loss/"): value for key, value in metrics.items() if key.startswith("loss/")}
    return "  ".join(f"{name} {value:.3f}" for name, value in losses.items())


class EpochTotals:
    """An epoch's losses and weights. They stay on the device until the epoch is over."""

    def __init__(self, steps: int):
        self.steps, self._taken = steps, 0
        # For each set of tensors that a step has had: [steps, tensors], with 0 in the other steps.
        self._tables: dict[tuple[str, ...], Tensor] = {}
        self._terms: dict[str, None] = {}
        # Of the weights and the fallbacks, without those that came as tensors.
        self._sums: dict[str, float] = {}
        # For a member of a stack: the stack's size, and the member's share of its time.
        self._members, self.seconds = 1, 0.0

    def add(self, record: StepRecord) -> None:
        """Starts one kernel, as more would make a GPU wait for the host."""
        self._terms |= dict.fromkeys(record.terms)
        tensors = dict(record.terms)
        weights = {f"weight/{name}": weight for name, weight in record.weights.items()}
        for name, value in (weights | {_FALLBACKS: record.fell_back}).items():
            if isinstance(value, Tensor):
                tensors[name], value = value, 0
            self._sums[name] = self._sums.get(name, 0) + value
        names, values = tuple(tensors), list(tensors.values())
        if names not in self._tables:
            shape = (self.steps, len(names), *values[0].shape)
            self._tables[names] = values[0].new_zeros(shape, dtype=torch.float32)
        torch.stack(values, out=self._tables[names][self._taken])
        self._taken += 1

    def by_member(self, started: float) -> list["EpochTotals"]:
        """Split a stack's totals, whose tensors have a value for each member. It began at `started`."""
        tables = {names: table.cpu() for names, table in self._tables.items()}  # This waits for a GPU.
        members = [copy(self) for _ in range(next(iter(tables.values())).shape[-1])]
        seconds = (time.perf_counter() - started) / len(members)
        for index, own in enumerate(members):
            own._tables = {names: table[..., index] for names, table in tables.items()}
            own._members, own.seconds = len(members), seconds
        return members

    def means(self, detector: SpanDetector, where: str) -> Metrics:
        columns = {name: torch.zeros(self.steps) for name in self._terms | self._sums}
        for own_names, table in self._tables.items():
            for name, column in zip(own_names, table.cpu().T, strict=True):
                columns[name] += column
        names = list(self._terms)
        terms = torch.stack([columns[name] for name in names], dim=1)
        sums = {name: total + float(columns[name].double().sum()) for name, total in self._sums.items()}
        fallbacks = int(sums.pop(_FALLBACKS))
        advice = "Lower train.learning_rate or sam.rho."
        # One bad step spoils every loss after it, so it is the first that names the cause.
        if len(broken := (~terms.isfinite()).nonzero()):
            step, term = broken[0].tolist()
            raise TrainingError(f"{names[term]} is {terms[step, term]} at {where}, step {step + 1}. {advice}")
        if not all(parameter.isfinite().all() for parameter in detector.parameters()):
            raise TrainingError(f"the weights are not finite after {where}. {advice}")
        return {
            **dict(zip(names, terms.mean(dim=0).tolist(), strict=True)),
            **{name: total / self.steps for name, total in sums.items()},
            _FALLBACKS: fallbacks,
        } | ({"train/stack": self._members} if self._members > 1 else {})
