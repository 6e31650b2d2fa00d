"""The pure part of a step: from weights and batches to each objective's gradient, taken where SAM says."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from ced.methods.contract import Batches, Objective, Stage, View
from ced.methods.optim.sam import Gradient, perturbed
from ced.models.cpu_linear import CpuLinear, may_fold
from ced.models.detector import Output, SpanDetector
from ced.training.accelerator import Accelerator
from ced.training.ranks import Ranks

Weights = Mapping[str, Tensor]


class Hyperparameters(NamedTuple):
    # SAM's radius.
    rho: float | Tensor
    # Each objective's fixed weight. None where a combiner will weigh the gradients, which must stay apart.
    objective_weights: Mapping[str, float] | None


class Gradients(NamedTuple):
    by_objective: dict[str, Gradient]
    # Each loss term's value at the point where its gradient was taken.
    terms: dict[str, Tensor]


class GradientFunction:
    """`gradients(weights, batches, hyperparameters)` for one stage. A call changes none of its arguments.

    The plain step, several ranks, the CUDA graph and a stack of trials all wrap this one function.
    """

    # The dimensions that precede each weight's own: none, or that of a stack's members.
    members: tuple[int, ...] = ()

    def __init__(self, detector: SpanDetector, stage: Stage, sam_mode: str, accelerator: Accelerator):
        self._detector, self._stage, self._sam_mode = detector, stage, sam_mode
        self._accelerator, self._ranks = accelerator, Ranks(accelerator)
        self._term_owners: dict[str, str] = {}
        # Autocast would cast a batch again for each pass.
        self._casts_inputs = (
            accelerator.mixed_precision == "bf16" and stage.is_static and detector.reads_inputs_as_is
        )
        # All that the stage trains.
        self.parameters: Weights = dict(detector.named_parameters()) | dict(stage.parameters)

    def __call__(self, weights: Weights, batches: Batches, hyperparameters: Hyperparameters) -> Gradients:
        batches, terms = self._ranks.share(batches), dict[str, Tensor]()
        if self._casts_inputs:
            batches = {
                name: batch._replace(inputs=batch.inputs.bfloat16()) for name, batch in batches.items()
            }
        scales = hyperparameters.objective_weights

        def at(point: Weights, objectives: Sequence[Objective], summed: bool) -> dict[str, Gradient]:
            losses, values = self._losses(
                View(batches, point, partial(self._forward, point)), objectives, scales or {}
            )
            terms.update(values)
            gradients = _differentiate(losses, point, summed)
            return self._ranks.summed({name: self._writable(g, point) for name, g in gradients.items()})

        theta, perturb = self._points(weights, hyperparameters.rho)
        objectives = [objective for objective in self._stage.objectives if objective.batch in batches]
        sharp = [objective for objective in objectives if objective.sharpness_aware]
        # With fixed weights, one backward pass serves all the objectives at a point.
        summed = scales is not None
        if self._sam_mode == "none":
            return Gradients(at(theta, objectives, summed), terms)
        if self._sam_mode == "shared":
            (ascent,) = at(theta, sharp, summed=True).values()
            return Gradients(at(perturb(ascent), objectives, summed), terms)
        found: dict[str, Gradient] = {}
        for objective, ascent in zip(sharp, at(theta, sharp, summed=False).values(), strict=True):
            found |= at(perturb(ascent), [objective], summed)
        return Gradients(found | at(theta, [o for o in objectives if not o.sharpness_aware], summed), terms)

    def _points(self, weights: Weights, rho: float | Tensor) -> tuple[Weights, Callable[[Gradient], Weights]]:
        """Return the weights as leaves to differentiate at, and SAM's way from them to a nearby point."""
        return weights, partial(perturbed, weights, rho=rho)

    def _losses(
        self, view: View, objectives: Sequence[Objective], scales: Mapping[str, float]
    ) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        """Return each objective's loss, and each term's value.

        Each batch has its own forward pass. If they were joined, every backward pass would cross all rows.
        """
        losses, values = {}, {}
        for objective in objectives:
            batch, terms, scaled = view.batches[objective.batch], objective.terms(view), []
            # Do not scale terms that are only logged.
            factors = [None if term.is_only_logged else batch.loss_scale for term in terms.values()]
            weighted = zip(terms.values(), factors, strict=True)
            means = self._ranks.means(
                [term.loss.reweighted(batch.sample_weight, by) for term, by in weighted]
            )
            for (name, term), mean in zip(terms.items(), means, strict=True):
                values[self._log_key(name, objective)] = mean.detach()
                if not term.is_only_logged:
                    factor = term.scale * scales.get(objective.name, 1.0)
                    scaled.append(mean if isinstance(factor, float) and factor == 1 else factor * mean)
            losses[objective.name] = sum(scaled[1:], start=scaled[0])
        return losses, values

    def _writable(self, gradient: Gradient, point: Weights) -> Gradient:
        """Copy each part that the step could not write over, or that the fused optimizer would misread.

        The gradient of `x.sum()` is one number that is broadcast, that of `x.T` may be transposed, and
        `x + y` gives one tensor to both. The optimizer takes a gradient to be laid out as its weight is.
        """
        return [
            torch.empty_like(weight).copy_(part)
            if name in self._stage.parameters or part.stride() != weight.stride()
            else part
            for (name, weight), part in zip(point.items(), gradient, strict=True)
        ]

    def _log_key(self, term: str, objective: Objective) -> str:
        """If two objectives have a term of one name, the second one's gets a suffix."""
        is_owner = self._term_owners.setdefault(term, objective.name) == objective.name
        return term if is_owner else f"{term}_in_{objective.name}"

    def _forward(self, point: Weights, inputs: Tensor, is_vectors: bool = False) -> Output:
        with self._accelerator.autocast(), self._linear_layers(inputs):
            if point is self.parameters:
                return self._detector(inputs, is_vectors)
            own = {name: weight for name, weight in point.items() if name not in self._stage.parameters}
            return torch.func.functional_call(self._detector, own, (inputs, is_vectors), tie_weights=False)

    def _linear_layers(self, inputs: Tensor) -> AbstractContextManager[object]:
        """Not for a method's own code, which may differentiate in ways that only torch's layers support."""
        return CpuLinear() if self._stage.is_static and may_fold(inputs) else nullcontext()


def _differentiate(losses: dict[str, Tensor], point: Weights, summed: bool) -> dict[str, Gradient]:
    if summed and losses:
        losses = {"+".join(losses): torch.stack(list(losses.values())).sum()}
    leaves, last = list(point.values()), len(losses) - 1
    return {
        name: torch.autograd.grad(loss, leaves, retain_graph=index < last, materialize_grads=True)
        for index, (name, loss) in enumerate(losses.items())
    }
