"""What a learner keeps of a task's types: exemplars, and any generators."""

import torch
from torch import Tensor

from ced.methods.autoencoder import fit_autoencoder
from ced.methods.context import TaskContext
from ced.methods.herding import herd
from ced.methods.influence import most_helpful
from ced.methods.mixture import MIN_MENTIONS, Mixture, fit_mixture, pooled_variance
from ced.settings.relevance import replays, replays_by_frequency


def choose_exemplars(context: TaskContext, mentions: dict[str, Tensor]) -> dict[str, Tensor]:
    size = context.settings.memory.size
    if mentions and context.settings.memory.selection == "influence":
        picks = most_helpful(context, mentions)
    else:
        picks = {name: herd(context.observe(inputs).hidden, size) for name, inputs in mentions.items()}
    return {name: inputs.cpu()[picks[name]] for name, inputs in mentions.items()}


def remember(context: TaskContext) -> None:
    learner, generator = context.learner, context.settings.generator
    if not replays(context.settings):
        return
    mentions = dict(context.to_remember())
    if replays_by_frequency(context.settings):
        learner.mentions |= {name: len(rows) for name, rows in mentions.items()}
    if not context.settings.memory.size:
        _keep_statistics(context, mentions)
        return
    learner.exemplars |= choose_exemplars(context, mentions)
    mentions = {name: rows for name, rows in mentions.items() if len(rows) >= MIN_MENTIONS}
    if generator.kind == "gmm":
        learner.mixtures |= {name: fit_mixture(rows, generator.components) for name, rows in mentions.items()}
    elif generator.kind != "none":
        # A cVAE belongs to all the types of its task, and is not fitted again for one of them.
        new = tuple(name for name in mentions if name in context.task.new_types)
        with context.randomness.as_default("autoencoder", context.source.device):
            for names in filter(None, [(name,) for name in mentions] if generator.kind == "vae" else [new]):
                learner.decoders[names] = fit_autoencoder(
                    [mentions[name] for name in names], generator.epochs
                )


def _keep_statistics(context: TaskContext, mentions: dict[str, Tensor]) -> None:
    """With no exemplar to stand in for it, a rare type gets its mean and the other types' variance."""
    learner, rare = context.learner, {}
    for name, rows in mentions.items():
        if len(rows) >= MIN_MENTIONS:
            learner.mixtures[name] = fit_mixture(rows, context.settings.generator.components, summarises=True)
        else:
            rare[name] = rows.cpu().mean(dim=0, keepdim=True)
    common = [name for name in learner.types if learner.mentions.get(name, 0) >= MIN_MENTIONS]
    variance = pooled_variance(learner.mixtures[name] for name in common)
    for name, mean in rare.items():
        variances = torch.zeros_like(mean) if variance is None else variance[None].clone()
        learner.mixtures[name] = Mixture(torch.ones(1), mean, variances)
