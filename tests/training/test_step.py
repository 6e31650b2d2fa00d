"""The step against the same update written the long way."""

from copy import deepcopy

import numpy as np
import pytest
import torch
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from ced.methods import kt, losses, sharpseq
from ced.methods.composed import ComposedStrategy
from ced.methods.context import TaskContext
from ced.methods.optim.nash_solver import nash_weights
from ced.models.source import VectorSource
from ced.randomness import Randomness
from ced.training.accelerator import accelerated
from ced.training.gradients import GradientFunction, Hyperparameters
from ced.training.loop import begin_stage, train_epoch
from ced.training.pauses import to_the_end
from ced.training.step import Step
from ced.training.synthetic import (
    GivenVectors,
    Sizes,
    authors_settings,
    composed_stage,
    fifth_task,
    fill_with_noise,
    trained_learner,
)

SIZES = Sizes(inputs=12, old_types=3, new_types=2)
ROWS = 200
SMALL = {
    "head.width": 8,
    "head.dropout": 0,
    "train.device": "cpu",
    "train.precision": "float32",
    "sam.rho": 0.5,
}


def begin(**overrides):
    settings = authors_settings(**SMALL | {"method": "esco-sharpseq"} | overrides)
    learner, task = trained_learner(settings, SIZES), fifth_task(ROWS, SIZES)
    teacher = deepcopy(learner.detector)
    source = VectorSource(fill_with_noise(np.empty((ROWS, SIZES.inputs), np.float32)), torch.device("cpu"))
    stage = composed_stage(learner, task, source, settings)
    return settings, learner, teacher, stage, stage.sampler.draw(torch.arange(ROWS))


def plain_objectives(model, teacher, learner, batches):
    new, old = batches["new"], batches["replay"]
    means = [teacher(rows).representation.mean(dim=0) for rows in learner.exemplars.values()]
    cosines = [
        torch.cosine_similarity(
            model(batch.inputs).representation[:, None], torch.stack(means).detach(), dim=2
        )
        for batch in (new, old)
    ]
    omega = (new.labels == 0).sum() / (4 * (new.labels > 0).sum())
    logits, replayed = model(new.inputs).logits, model(old.inputs).logits
    return [
        losses.classification(logits, new.labels, omega).mean
        + 0.1 * (cosines[0] + 0.1).relu().sum(dim=1).mean(),
        kt.knowledge_transfer(logits, teacher(new.inputs).logits.detach()).mean,
        losses.classification(replayed, old.labels).mean
        + torch.nn.functional.cross_entropy(cosines[1], old.labels - 1),
        sharpseq.replay_distillation(replayed, teacher(old.inputs).logits.detach(), 2).mean,
    ]


def plain_direction(settings, learner, teacher, batches):
    model = deepcopy(learner.detector)
    theta = parameters_to_vector(model.parameters()).detach()

    def gradients(ascent=None):
        point = theta if ascent is None else theta + settings.sam.rho * ascent / ascent.norm()
        vector_to_parameters(point, model.parameters())
        objectives = plain_objectives(model, teacher, learner, batches)
        found = [
            torch.autograd.grad(loss, list(model.parameters()), retain_graph=True) for loss in objectives
        ]
        return torch.stack([torch.cat([part.flatten() for part in gradient]) for gradient in found])

    is_nash = settings.combiner.kind == "nash"
    n, m, eta = ROWS, 4 * SIZES.old_types, 4 / 6
    fixed = torch.tensor([n * (1 - eta), n * eta, m * (1 - eta), m * eta]) / (n + m)
    found = gradients()
    if settings.sam.mode == "shared":
        found = gradients(found[0] + found[1] if is_nash else fixed[:2] @ found[:2])
    elif settings.sam.mode == "per_objective":
        found = torch.stack([gradients(found[0])[0], gradients(found[1])[1], found[2], found[3]])
    if not is_nash:
        return fixed @ found

    trunk = slice(model.classifier.numel(), None)
    direction = (
        torch.tensor(nash_weights((found[:, trunk] @ found[:, trunk].T).numpy()).alpha).float() @ found
    )
    assert direction[trunk].norm() == pytest.approx(2, rel=1e-4)
    direction[trunk] /= 2
    return direction


def our_direction(settings, learner, stage, batches):
    """With plain gradient descent at the rate 1, the update is the direction."""
    before = parameters_to_vector(learner.detector.parameters()).detach()
    with accelerated(settings.train) as accelerator:
        optimizer = torch.optim.SGD(learner.detector.parameters(), lr=1)
        record = Step(learner.detector, stage, optimizer, settings, accelerator)(batches)
    return before - parameters_to_vector(learner.detector.parameters()).detach(), record


@pytest.mark.parametrize("combiner", ["nash", "fixed"])
@pytest.mark.parametrize("mode", ["none", "shared", "per_objective"])
def test_the_step_equals_the_plain_one(mode, combiner):
    settings, learner, teacher, stage, batches = begin(**{"sam.mode": mode, "combiner.kind": combiner})
    expected = plain_direction(settings, learner, teacher, batches)
    direction, record = our_direction(settings, learner, stage, batches)
    assert (direction - expected).norm() < 2e-3 * expected.norm()  # The teacher is cached in half precision.
    assert list(record.weights) == ["ed", "kt", "r", "d"]
    assert not record.fell_back


def test_a_step_without_a_nash_solution_is_counted():
    settings, learner, _, stage, batches = begin()
    torch.nn.init.constant_(learner.detector.trunk[3].bias, -100)  # Distillation then has no gradient.
    direction, record = our_direction(settings, learner, stage, batches)
    assert record.fell_back
    assert direction.isfinite().all()


@pytest.mark.parametrize("mode", ["none", "shared", "per_objective"])
def test_the_gradient_function_depends_on_its_arguments_alone(mode):
    settings, learner, _, stage, batches = begin(**{"sam.mode": mode})
    with accelerated(settings.train) as accelerator:
        function = GradientFunction(learner.detector, stage, mode, accelerator)
        weights = {
            name: weight.detach().clone().requires_grad_() for name, weight in function.parameters.items()
        }
        expected, before = (
            function(function.parameters, batches, Hyperparameters(0.5, None)),
            deepcopy(weights),
        )
        for parameter in learner.detector.parameters():
            parameter.detach().zero_()
        torch.testing.assert_close(function(weights, batches, Hyperparameters(0.5, None)), expected)
        torch.testing.assert_close(weights, before, rtol=0, atol=0)
        nearer = function(weights, batches, Hyperparameters(0.1, None)).terms["loss/ed"]
    assert all(weight.grad is None for weight in weights.values())
    assert nearer == expected.terms["loss/ed"] if mode == "none" else nearer < expected.terms["loss/ed"]


def test_training_states_that_take_turns_end_as_they_do_alone():
    def state(accelerator, seed):
        settings = authors_settings(**SMALL | {"head.dropout": 0.3, "train.epochs": 2})
        learner, table = trained_learner(settings, SIZES), np.empty((ROWS, SIZES.inputs), np.float32)
        backbone = GivenVectors(VectorSource(fill_with_noise(table), torch.device("cpu")))
        context = TaskContext(learner, fifth_task(ROWS, SIZES), backbone, settings, Randomness(seed, 2))
        strategy = ComposedStrategy(context)
        return begin_stage(context, strategy, strategy.stage, accelerator)

    with accelerated(authors_settings(**SMALL).train) as accelerator:
        alone, first, second = (state(accelerator, seed) for seed in (0, 0, 1))
        expected = [to_the_end(train_epoch(alone)) for _ in range(2)]
        found = [to_the_end(train_epoch(own)) for own in (first, second, first, second)]
    assert found[::2] == expected != found[1::2]
    assert first.is_finished
    torch.testing.assert_close(first.best.weights, alone.best.weights, rtol=0, atol=0)
