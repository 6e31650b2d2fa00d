"""The step of a GPU and of a stack, which handles the weights and each gradient as one vector.

A head is so small that a step's time is the number of its kernels, and of its passes over the weights. So the
weights are cast to bfloat16 once for each point, not by every layer, and the gradients stay in bfloat16 until
they are summed. In a stack of trials, every tensor here has a first dimension for the members.
"""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor

from ced.methods.optim.nash_solver import clipped_nash_weights, nash_weights
from ced.methods.optim.sam import Gradient
from ced.training.gradients import GradientFunction, Weights
from ced.training.step import Step, StepRecord


class FlatGradientFunction(GradientFunction):
    def _points(self, weights: Weights, rho: float | Tensor) -> tuple[Weights, Callable[[Gradient], Weights]]:
        theta = _joined((weight.detach() for weight in weights.values()), self.members)

        def leaves(vector: Tensor) -> Weights:
            parts = _split(vector, list(weights.values()), self.members)
            return {name: part.detach().requires_grad_() for name, part in zip(weights, parts, strict=True)}

        def perturb(ascent: Gradient) -> Weights:
            direction = _joined(ascent, self.members)
            length = torch.linalg.vector_norm(direction, dim=-1, keepdim=True, dtype=torch.float32) + 1e-12
            return leaves(torch.addcmul(theta, direction, rho / length, out=torch.empty_like(direction)))

        is_bfloat16 = self._accelerator.mixed_precision == "bf16"
        return leaves(theta.bfloat16() if is_bfloat16 else theta), perturb

    def _writable(self, gradient: Gradient, point: Weights) -> Gradient:
        """These stages have no parameters of their own, and the step makes each part contiguous."""
        return gradient


class FlatStep(Step):
    """It reads no tensor's value, so the host never waits for a GPU."""

    gradient_function = FlatGradientFunction

    def _set_gradients(self, gradients: dict[str, Gradient], record: StepRecord) -> None:
        if not self._combiner:
            super()._set_gradients(
                {name: [part.float().contiguous() for part in parts] for name, parts in gradients.items()},
                record,
            )
            return
        trunk, rest = (self._matrix(gradients, in_trunk) for in_trunk in (True, False))
        alpha, clipped, record.fell_back = self._nash_weights(trunk)
        record.weights = dict(zip(gradients, alpha.unbind(dim=-1), strict=True))
        for in_trunk, total in (
            (True, self._weighted_sum(clipped, trunk)),
            (False, self._weighted_sum(alpha, rest)),
        ):
            parameters = self._among(list(self._theta.values()), in_trunk)
            parts = _split(total, parameters, self._gradients.members)
            for parameter, part in zip(parameters, parts, strict=True):
                parameter.grad = part.contiguous()

    def _nash_weights(self, gradients: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """As `clipped_nash_weights`, from a matrix with a row for each objective."""
        gradients = gradients.float()
        solve = torch.vmap(clipped_nash_weights) if self._gradients.members else clipped_nash_weights
        return solve(gradients @ gradients.mT)

    def _weighted_sum(self, weights: Tensor, gradients: Tensor) -> Tensor:
        return (weights.unsqueeze(-2) @ gradients.float()).squeeze(-2)

    def _matrix(self, gradients: dict[str, Gradient], in_trunk: bool) -> Tensor:
        parts = (part for gradient in gradients.values() for part in self._among(gradient, in_trunk))
        return _joined(parts, self._gradients.members).unflatten(-1, (len(gradients), -1))


class HostStep(FlatStep):
    """For a stack on a CPU, where NumPy solves for the weights faster, and a cache holds one member."""

    def _nash_weights(self, gradients: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        gram = torch.stack([matrix @ matrix.T for matrix in map(Tensor.float, gradients)])
        alpha, clipped, solved = (torch.from_numpy(part).float() for part in nash_weights(gram.numpy()))
        return alpha, clipped, 1 - solved

    def _weighted_sum(self, weights: Tensor, gradients: Tensor) -> Tensor:
        sums = weights.new_empty(len(weights), gradients.shape[-1])
        for own, matrix, total in zip(weights, gradients, sums, strict=True):
            torch.mv(matrix.float().T, own, out=total)
        return sums


def _joined(parts: Iterable[Tensor], members: tuple[int, ...]) -> Tensor:
    return torch.cat([part.reshape(*members, -1) for part in parts], dim=-1)


def _split(vector: Tensor, like: list[Tensor], members: tuple[int, ...]) -> list[Tensor]:
    parts = vector.split([tensor.shape[len(members) :].numel() for tensor in like], dim=-1)
    return [part.view_as(tensor) for part, tensor in zip(parts, like, strict=True)]
