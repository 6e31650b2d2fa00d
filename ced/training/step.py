"""One update: the objectives' gradients, taken where SAM says and weighed as the combiner says."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import torch
from accelerate import Accelerator
from torch import Tensor

from ced.methods.contract import Batches, Lesson, Objective
from ced.model.detector import Detector, Output
from ced.optim.gradients import Gradient, combine_, gram_matrix
from ced.optim.nash import nash_weights
from ced.optim.sam import perturbed
from ced.settings.schema import Settings

Point = Mapping[str, Tensor]


@dataclass
class StepRecord:
    # Each term's value at the point where its gradient was taken. Tensors, so as not to wait for a GPU.
    terms: dict[str, Tensor] = field(default_factory=dict)
    weights: dict[str, float] = field(default_factory=dict)
    fell_back: bool = False


class Step:
    def __init__(
        self,
        detector: Detector,
        lesson: Lesson,
        optimizer: torch.optim.Optimizer,
        settings: Settings,
        accelerator: Accelerator,
    ):
        self._detector, self._lesson, self._optimizer = detector, lesson, optimizer
        self._sam, self._accelerator = settings.sam, accelerator
        self._theta: Point = dict(detector.named_parameters())
        self._in_trunk = [name.startswith("trunk.") for name in self._theta]
        self._bargains = settings.combiner.kind == "nash" and len(lesson.objectives) > 1

    def __call__(self, batches: Batches) -> StepRecord:
        record = StepRecord()
        if not self._bargains:
            fixed = self._lesson.fixed_weights(batches)
            record.weights = {objective.name: fixed[objective.name] for objective in self._lesson.objectives}
        gradients = self._objective_gradients(batches, record)

        trunk_weights = weights = [1.0] * len(gradients)
        if self._bargains:
            trunk_weights, weights = self._bargain(gradients, record)
        by_parameter = zip(*gradients.values(), strict=True)
        for parameter, parts, in_trunk in zip(
            self._theta.values(), by_parameter, self._in_trunk, strict=True
        ):
            parameter.grad = combine_(parts, trunk_weights if in_trunk else weights)
        self._optimizer.step()
        self._optimizer.zero_grad()
        return record

    def _objective_gradients(self, batches: Batches, record: StepRecord) -> dict[str, Gradient]:
        def gradients(point: Point, objectives: Sequence[Objective], summed: bool) -> dict[str, Gradient]:
            losses = self._losses(point, objectives, batches, record)
            if summed and losses:
                losses = {"+".join(losses): torch.stack(list(losses.values())).sum()}
            leaves = list(point.values())
            return {
                name: torch.autograd.grad(loss, leaves, retain_graph=True) for name, loss in losses.items()
            }

        theta, everything, rho = self._theta, self._lesson.objectives, self._sam.rho
        # With weights known beforehand, one backward pass serves all the objectives at a point.
        summed = not self._bargains
        if self._sam.mode == "none":
            return gradients(theta, everything, summed)

        sharp = [objective for objective in everything if objective.sharpness_aware]
        if self._sam.mode == "shared":
            (ascent,) = gradients(theta, sharp, summed=True).values()
            return gradients(perturbed(theta, ascent, rho), everything, summed)

        found: dict[str, Gradient] = {}
        for objective, ascent in zip(sharp, gradients(theta, sharp, summed=False).values(), strict=True):
            found |= gradients(perturbed(theta, ascent, rho), [objective], summed)
        return found | gradients(theta, [o for o in everything if not o.sharpness_aware], summed)

    def _losses(
        self, point: Point, objectives: Sequence[Objective], batches: Batches, record: StepRecord
    ) -> dict[str, Tensor]:
        """One forward pass per batch. Batches are not joined, or each backward would cross all their rows."""
        outputs: dict[str, Output] = {}
        losses = {}
        for objective in objectives:
            batch = batches[objective.batch]
            if objective.batch not in outputs:
                with self._accelerator.autocast():
                    outputs[objective.batch] = self._forward(point, batch.inputs)
            scaled = []
            for term in objective.terms:
                value = term.compute(outputs[objective.batch], batch).mean
                record.terms[term.name] = value.detach()
                if term.scale:
                    scaled.append(term.scale * record.weights.get(objective.name, 1.0) * value)
            losses[objective.name] = sum(scaled[1:], start=scaled[0])
        return losses

    def _forward(self, point: Point, inputs: Tensor) -> Output:
        if point is self._theta:
            return self._detector(inputs)
        return torch.func.functional_call(self._detector, dict(point), (inputs,), tie_weights=False)

    def _bargain(self, gradients: dict[str, Gradient], record: StepRecord) -> tuple[list[float], list[float]]:
        """Nash weights from the trunk's gradients: scaled to clip the trunk's to norm 1, and as they are."""
        trunks = [
            [part for part, in_trunk in zip(gradient, self._in_trunk, strict=True) if in_trunk]
            for gradient in gradients.values()
        ]
        gram = gram_matrix(trunks).cpu().double().numpy()
        alpha, solved = nash_weights(gram)
        record.weights, record.fell_back = dict(zip(gradients, alpha.tolist(), strict=True)), not solved
        squared_norm = alpha @ gram @ alpha if alpha.any() else 0
        return (alpha / math.sqrt(max(1, squared_norm))).tolist(), alpha.tolist()
