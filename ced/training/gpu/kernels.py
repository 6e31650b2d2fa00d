"""`FlatStep` with Triton kernels for Nash-MTL and AdamW. Importing this needs Triton."""

import math

import torch
import triton
import triton.language as tl
from torch import Tensor

from ced.methods.optim import nash_solver as nash
from ced.training.flat_step import FlatStep

_BLOCK = 2048


class TritonStep(FlatStep):
    """AdamW's state must exist already, and its rate must be a tensor."""

    def _nash_weights(self, gradients: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return nash_weights(gram_matrix(gradients))

    def _weighted_sum(self, weights: Tensor, gradients: Tensor) -> Tensor:
        return weighted_sum(weights, gradients)

    @torch.no_grad()
    def _update(self) -> None:
        (group,) = self._optimizer.param_groups
        settings = (group["lr"], group["betas"], group["eps"], group["weight_decay"])
        states = [self._optimizer.state[parameter] for parameter in group["params"]]
        torch._foreach_add_([state["step"] for state in states], 1)
        for parameter, state in zip(group["params"], states, strict=True):
            moments = (state["exp_avg"], state["exp_avg_sq"], state["step"])
            adamw_(parameter, parameter.grad, *moments, *settings)


def gram_matrix(gradients: Tensor) -> Tensor:
    """G·Gᵀ in float32 for the contiguous [count, size] matrix G, or for each of a stack of them."""
    *members, count, size = gradients.shape
    blocks = triton.cdiv(size, _BLOCK)
    partial = gradients.new_empty((*members, blocks, count, count), dtype=torch.float32)
    _gram_matrix[blocks, math.prod(members)](gradients, partial, size, count, _BLOCK)
    return partial.sum(dim=-3)


def weighted_sum(weights: Tensor, gradients: Tensor) -> Tensor:
    """`weights @ gradients` in float32, for one trial or for each member of a stack."""
    *members, count, size = gradients.shape
    total = weights.new_empty((*members, size))
    _weighted_sum[triton.cdiv(size, _BLOCK), math.prod(members)](
        weights, gradients, total, size, count, _BLOCK
    )
    return total


def nash_weights(gram: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """`nash.clipped_nash_weights` as one kernel in place of two hundred, for one trial or for a stack."""
    *members, count, _ = gram.shape
    alpha, clipped = gram.new_empty((*members, count)), gram.new_empty((*members, count))
    fell_back, sizes = gram.new_empty(members), (count, triton.next_power_of_2(count))
    limits = (nash.DEVICE_ITERATIONS, nash.DEVICE_TOLERANCE, nash.MIN_FACTOR)
    _nash_weights[(math.prod(members),)](gram, alpha, clipped, fell_back, *sizes, *limits, num_warps=1)
    return alpha, clipped, fell_back


def adamw_(
    parameter: Tensor,
    gradient: Tensor,
    mean: Tensor,
    square: Tensor,
    step: Tensor,
    rate: Tensor,
    betas: tuple[float, float],
    epsilon: float,
    decay: float,
) -> None:
    """AdamW's update number `step`. torch's fused kernel would split a head into only some twenty blocks."""
    size, tensors = parameter.numel(), (parameter, gradient, mean, square, step, rate)
    # As 1 − β and log β, since float32 keeps too few digits of how far β lies from 1.
    constants = (*(1 - beta for beta in betas), *map(math.log, betas), epsilon, decay)
    _adamw[(triton.cdiv(size, _BLOCK),)](*tensors, size, *constants, _BLOCK, num_warps=8)


@triton.jit
def _gram_matrix(
    gradients: tl.tensor, partial: tl.tensor, size: tl.tensor, count: tl.constexpr, block: tl.constexpr
) -> None:
    columns = tl.program_id(0) * block + tl.arange(0, block)
    member = tl.program_id(1).to(tl.int64)
    gradients += member * count * size
    partial += (member * tl.num_programs(0) + tl.program_id(0)) * count * count
    for i in tl.static_range(count):
        first = tl.load(gradients + i * size + columns, columns < size, 0).to(tl.float32)
        for j in tl.static_range(i + 1):
            second = tl.load(gradients + j * size + columns, columns < size, 0).to(tl.float32)
            product = tl.sum(first * second)
            tl.store(partial + i * count + j, product)
            tl.store(partial + j * count + i, product)


@triton.jit
def _weighted_sum(
    weights: tl.tensor,
    gradients: tl.tensor,
    total: tl.tensor,
    size: tl.tensor,
    count: tl.constexpr,
    block: tl.constexpr,
) -> None:
    columns = tl.program_id(0) * block + tl.arange(0, block)
    member = tl.program_id(1).to(tl.int64)
    weights += member * count
    gradients += member * count * size
    total += member * size
    found = tl.zeros([block], tl.float32)
    for i in tl.static_range(count):
        found += tl.load(weights + i) * tl.load(gradients + i * size + columns, columns < size).to(tl.float32)
    tl.store(total + columns, found, columns < size)


@triton.jit
def _nash_weights(
    gram_in: tl.tensor,
    alpha_out: tl.tensor,
    clipped_out: tl.tensor,
    fell_back_out: tl.tensor,
    count: tl.constexpr,
    padded: tl.constexpr,
    iterations: tl.constexpr,
    tolerance: tl.constexpr,
    min_factor: tl.constexpr,
) -> None:
    member, index = tl.program_id(0), tl.arange(0, padded)
    gram_in += member * count * count
    rows, columns = index[:, None], index[None, :]
    gram = tl.load(gram_in + rows * count + columns, (rows < count) & (columns < count), 0).to(tl.float64)
    gram = tl.where(tl.sum(tl.abs(gram)) < float("inf"), gram, 0)
    squares = tl.sum(tl.where(rows == columns, gram, 0), axis=1)
    scales = tl.where(squares > 0, 1 / tl.sqrt(squares), 0)
    cosines = tl.where(rows == columns, 1, gram * scales[:, None] * scales[None, :])

    beta = tl.full([padded], 1, tl.float64)
    error, taken = _nash_error(cosines, beta), 0
    while (taken < iterations) & (error > tolerance * tolerance):
        system = cosines * beta[:, None] * beta[None, :] + (rows == columns)
        factors = tl.full([padded], 2, tl.float64)
        for pivot in tl.static_range(padded):
            column = tl.sum(tl.where(columns == pivot, system, 0), axis=1)
            multiples = (column - (index == pivot)) / tl.sum(tl.where(index == pivot, column, 0))
            system -= multiples[:, None] * tl.sum(tl.where(rows == pivot, system, 0), axis=0)[None, :]
            factors -= multiples * tl.sum(tl.where(index == pivot, factors, 0))
        beta *= tl.maximum(factors, min_factor)
        error, taken = _nash_error(cosines, beta), taken + 1

    alpha = tl.where(error < tolerance, beta, 1) * scales
    length = tl.sqrt(tl.maximum(tl.sum(gram * alpha[:, None] * alpha[None, :]), 1))
    solved = (error < tolerance) & (tl.sum((squares > 0).to(tl.int32)) == count)
    tl.store(alpha_out + member * count + index, alpha, index < count)
    tl.store(clipped_out + member * count + index, alpha / length, index < count)
    tl.store(fell_back_out + member, tl.where(solved, 0.0, 1.0))


@triton.jit
def _nash_error(cosines: tl.tensor, beta: tl.tensor) -> tl.tensor:
    return tl.max(tl.abs(beta * tl.sum(cosines * beta[None, :], axis=1) - 1))


@triton.jit
def _adamw(
    parameter: tl.tensor,
    gradient: tl.tensor,
    mean: tl.tensor,
    square: tl.tensor,
    step: tl.tensor,
    rate: tl.tensor,
    size: tl.tensor,
    mean_share: tl.tensor,
    square_share: tl.tensor,
    log_beta1: tl.tensor,
    log_beta2: tl.tensor,
    epsilon: tl.tensor,
    decay: tl.tensor,
    block: tl.constexpr,
) -> None:
    places = tl.program_id(0) * block + tl.arange(0, block)
    inside = places < size
    g = tl.load(gradient + places, inside)
    m, v = tl.load(mean + places, inside), tl.load(square + places, inside)
    m += mean_share * (g - m)
    v += square_share * (g * g - v)
    t, lr = tl.load(step).to(tl.float64), tl.load(rate)
    m_bias, v_bias = (1 - tl.exp(t * log_beta1)).to(tl.float32), (1 - tl.exp(t * log_beta2)).to(tl.float32)
    theta = tl.load(parameter + places, inside)
    theta -= lr * (decay * theta + m / m_bias / (tl.sqrt(v / v_bias) + epsilon))
    tl.store(parameter + places, theta, inside)
    tl.store(mean + places, m, inside)
    tl.store(square + places, v, inside)
