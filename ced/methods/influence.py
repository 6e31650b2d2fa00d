"""Choosing exemplars by example influence (Sun et al., NeurIPS 2022), at the task's best weights."""

import warnings

import numpy as np
import torch
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from torch import Tensor
from torch.autograd import forward_ad
from torch.func import functional_call
from torch.nn import functional

from ced.methods.context import TaskContext
from ced.model.detector import Detector

Labelled = tuple[Tensor, Tensor]

_HELD_SHARE_OF_MEMORY = 0.1


def most_helpful(context: TaskContext, mentions: dict[str, Tensor]) -> dict[str, Tensor]:
    """For each type, indices into its mentions: the one of lowest influence in each cluster of h."""
    candidates, size = context.labelled(mentions), context.settings.memory.size
    found = [
        influence(context.learner.detector, candidates, held) for held in _held_sets(context, len(mentions))
    ]
    by_type = fuse(*found).cpu().split([len(inputs) for inputs in mentions.values()])
    return {
        name: lowest_of_each_cluster(context.observe(inputs).hidden.cpu(), values, size)
        for (name, inputs), values in zip(mentions.items(), by_type, strict=True)
    }


def influence(detector: Detector, candidates: Labelled, held: Labelled) -> Tensor:
    """Iᵢ = −∇ℓᵢ·∇L_held over the head's weights. Negative is helpful.

    That is ℓᵢ's derivative along one direction, so a single forward-mode pass gives it for every i.
    """
    frozen = {name: parameter.detach() for name, parameter in detector.eval().named_parameters()}

    def row_losses(head: dict[str, Tensor], examples: Labelled) -> Tensor:
        logits = functional_call(detector, frozen | head, (examples[0],)).logits
        return functional.cross_entropy(logits, examples[1], reduction="none")

    head = {name: weight.clone().requires_grad_() for name, weight in frozen.items() if "prompt" not in name}
    gradient = torch.autograd.grad(row_losses(head, held).mean(), list(head.values()))
    with torch.no_grad(), forward_ad.dual_level():
        duals = {
            name: forward_ad.make_dual(frozen[name], -part) for name, part in zip(head, gradient, strict=True)
        }
        slopes = forward_ad.unpack_dual(row_losses(duals, candidates)).tangent
    assert slopes is not None
    return slopes


def fuse(new: Tensor, old: Tensor | None = None) -> Tensor:
    """γ·I_old + (1−γ)·I_new for unit vectors, with γ = (I_new − I_old)·I_new / ‖I_new − I_old‖² in [0, 1]."""
    if old is None:
        return new
    new, old = functional.normalize(new, dim=0), functional.normalize(old, dim=0)
    gamma = ((new - old) @ new / (new - old).square().sum().clamp(min=1e-12)).clamp(0, 1)
    return gamma * old + (1 - gamma) * new


def lowest_of_each_cluster(hidden: Tensor, influences: Tensor, count: int) -> Tensor:
    """`count` row indices, the most helpful first. With fewer distinct rows, the picks repeat in a cycle."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # Repeated rows leave clusters empty.
        clusters = KMeans(min(count, len(hidden)), n_init=1, random_state=0).fit_predict(hidden.numpy())
    ranked = influences.argsort(stable=True)
    _, firsts = np.unique(clusters[ranked.numpy()], return_index=True)
    return ranked[np.sort(firsts)][torch.arange(count) % len(firsts)]


def _held_sets(context: TaskContext, new_types: int) -> list[Labelled]:
    """Some of the task's rows, and as many of the memory's: a tenth of it, or of the first memory to come."""
    rng, train, exemplars = context.randomness.rng("influence"), context.task.train, context.learner.exemplars
    count = max(
        1, round(_HELD_SHARE_OF_MEMORY * context.settings.memory.size * (len(exemplars) or new_types))
    )
    chosen = torch.randperm(len(train), generator=rng)[:count].sort().values.numpy()
    held = [
        (
            context.source.inputs(train.rows[chosen]),
            torch.from_numpy(train.labels[chosen]).to(context.source.device),
        )
    ]
    if exemplars:
        inputs, labels = context.labelled(
            {name: exemplars[name] for name in context.old_types if name in exemplars}
        )
        remembered = torch.randperm(len(labels), generator=rng)[:count]
        held.append((inputs[remembered], labels[remembered]))
    return held
