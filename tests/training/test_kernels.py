"""Triton's kernels against torch. Without a GPU, TRITON_INTERPRET=1 runs them on the CPU."""

import os
from copy import deepcopy

import numpy as np
import pytest
import torch

from ced.methods.optim.nash_solver import clipped_nash_weights
from ced.models.source import VectorSource
from ced.training.accelerator import accelerated
from ced.training.flat_step import FlatStep
from ced.training.gpu.step_check import undone
from ced.training.optimizer import build_optimizer
from ced.training.stack import stack
from ced.training.stack.sizing import synthetic_state
from ced.training.step import Step
from ced.training.synthetic import (
    Sizes,
    authors_settings,
    composed_stage,
    fifth_task,
    fill_with_noise,
    trained_learner,
)
from tests.support import python

DEVICE = "cpu" if os.environ.get("TRITON_INTERPRET") else "cuda"
pytestmark = pytest.mark.skipif(
    DEVICE == "cuda" and not torch.cuda.is_available(), reason="needs a CUDA device"
)


@pytest.fixture(scope="module")
def kernels():
    return pytest.importorskip("ced.training.gpu.kernels")


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(shape[-1])).to(DEVICE)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("shape", [(2, 7), (3, 2048), (4, 9001), (3, 4, 5000)])
def test_the_cuda_gram_matrix_and_weighted_sum_are_the_matrix_products(kernels, shape, dtype):
    gradients, weights = noise(*shape).to(dtype), noise(*shape[:-1])
    exact = gradients.double()
    torch.testing.assert_close(
        kernels.gram_matrix(gradients), (exact @ exact.mT).float(), rtol=1e-5, atol=1e-3
    )
    expected = (weights.double()[..., None] * exact).sum(dim=-2).float()
    torch.testing.assert_close(kernels.weighted_sum(weights, gradients), expected)


def test_the_cuda_nash_kernel_finds_what_the_tensors_do(kernels):
    rng = np.random.default_rng(0)
    cases = [
        (rng.normal(size=(count, 12)) + shared * rng.normal(size=12)) * 10 ** rng.uniform(-4, 4, (count, 1))
        for count in (2, 3, 4)
        for shared in (0, 1, 10)
    ]
    cases += [[[1, 0], [cosine, np.sqrt(1 - cosine**2)]] for cosine in (-0.999, -0.99999)]
    cases += [[[2, 0], [0, 0], [0, 4]], [[0, 0], [0, 0]], [[3, 4], [-6, -8]], [[1, 0], [0, 1], [-1, -1]]]
    for case in cases:
        gradients = torch.tensor(np.array(case), dtype=torch.float32, device=DEVICE)
        gram = gradients @ gradients.T
        torch.testing.assert_close(kernels.nash_weights(gram), clipped_nash_weights(gram), rtol=1e-4, atol=0)
    alpha, _, fell_back = kernels.nash_weights(torch.tensor([[torch.nan, 0], [0, 1]], device=DEVICE))
    assert (alpha.tolist(), fell_back) == ([0, 0], 1)


def test_the_cuda_nash_kernel_solves_each_member_of_a_stack_by_itself(kernels):
    gradients = noise(4, 3, 12)
    gradients[1, 0, 0] = torch.nan
    grams = gradients @ gradients.mT
    expected = [torch.stack(parts) for parts in zip(*map(kernels.nash_weights, grams), strict=True)]
    torch.testing.assert_close(list(kernels.nash_weights(grams)), expected, rtol=0, atol=0)
    assert expected[2].tolist() == [0, 1, 0, 0]


def test_the_cuda_adamw_kernel_follows_torchs(kernels):
    ours, theirs = noise(3, 1001), noise(3, 1001).requires_grad_()
    optimizer = torch.optim.AdamW([theirs], lr=0.01, eps=1e-3, weight_decay=0.1)
    mean, square = torch.zeros_like(ours), torch.zeros_like(ours)
    for step, gradient in enumerate(noise(5, 3, 1001), start=1):
        theirs.grad = gradient
        optimizer.step()
        scalars = torch.tensor([step, 0.01], device=DEVICE)
        kernels.adamw_(ours, gradient, mean, square, *scalars, [0.9, 0.999], 1e-3, 0.1)
    torch.testing.assert_close(ours, theirs.detach(), rtol=0, atol=1e-6)
    torch.testing.assert_close(square, optimizer.state[theirs]["exp_avg_sq"], rtol=1e-5, atol=0)


@pytest.mark.parametrize("combiner", ["nash", "fixed"])
def test_a_cuda_step_with_these_kernels_is_the_plain_step(kernels, combiner):
    from ced.training.gpu.kernels import TritonStep

    sizes, own = Sizes(12, 3, 2), {"head.width": 8, "train.device": DEVICE, "train.precision": "float32"}
    settings = authors_settings(**own | {"combiner.kind": combiner, "train.learning_rate": 0.01})
    learner, task = trained_learner(settings, sizes), fifth_task(400, sizes)
    with accelerated(settings.train) as accelerator:
        detector = learner.detector.to(accelerator.device)
        source = VectorSource(fill_with_noise(np.empty((400, 12), np.float16)), accelerator.device)
        stage = composed_stage(learner, task, source, settings)
        optimizer = build_optimizer(detector.train(), settings, {})
        optimizer.param_groups[0]["lr"] = torch.tensor(0.01, device=DEVICE)
        plain, fast = (kind(detector, stage, optimizer, settings, accelerator) for kind in (Step, TritonStep))
        first, second, *_ = stage.sampler.draw_each(stage.sampler.epoch(torch.Generator()))
        plain(first)
        with undone(optimizer):
            fast(second)
            found = deepcopy(detector.state_dict())
        plain(second)
    torch.testing.assert_close(found, detector.state_dict(), rtol=0, atol=1e-5)


def test_a_cuda_stack_with_these_kernels_takes_the_plain_stacks_step(kernels, monkeypatch):
    own = {"method": "esco-sharpseq", "head.width": 8, "train.device": DEVICE, "train.precision": "float32"}
    settings = authors_settings(**own | {"train.learning_rate": 0.01, "train.epsilon": 1e-4})
    monkeypatch.setattr(stack, "build_step", lambda *parts: (FlatStep(*parts), kernels.TritonStep(*parts)))
    with accelerated(settings.train) as accelerator:
        members = [settings.replace({"sam.rho": rho, "loss.nu": 1 - rho}) for rho in (0.05, 0.2, 0.4)]
        state = stack.Stack([synthetic_state(own, Sizes(12, 3, 2), accelerator) for own in members]).state
        state.optimizer.param_groups[0]["lr"] = torch.tensor(0.01, device=DEVICE)
        (plain, fast), sampler = state.step, state.stage.sampler
        first, second, *_ = sampler.draw_each(sampler.epoch(torch.Generator()))
        plain(first)
        with undone(state.optimizer):
            fast(second)
            found = deepcopy(state.parameters)
        plain(second)
    torch.testing.assert_close(found, state.parameters, rtol=0, atol=1e-5)


COMPILING = """
import triton
from triton.backends.compiler import GPUTarget
from ced.training.gpu import kernels
for kernel, types, constants in [
    (kernels._gram_matrix, ["*bf16", "*fp32", "i32"], [4, 2048]),
    (kernels._weighted_sum, ["*fp32", "*bf16", "*fp32", "i32"], [4, 2048]),
    (kernels._nash_weights, ["*fp32"] * 4, [3, 4, 10, 1e-4, 0.25]),
    (kernels._adamw, ["*fp32"] * 6 + ["i32"] + ["fp32"] * 6, [2048]),
]:
    signature = dict(zip(kernel.arg_names, types + ["constexpr"] * len(constants), strict=True))
    fixed = dict(zip(kernel.arg_names[len(types) :], constants))
    source = triton.compiler.ASTSource(kernel, signature, fixed)
    print(bool(triton.compile(source, GPUTarget("cuda", 90, 32)).asm["cubin"]))
"""


def test_the_kernels_compile_for_a_cuda_card(kernels):
    """The interpreter skips the compiler's checks of types. Compiling needs no card."""
    compiled = python("-c", COMPILING, env=os.environ | {"TRITON_INTERPRET": "0"})
    assert compiled.stdout.split() == ["True"] * 4, compiled.stderr
