"""What a learner keeps of a task's types: exemplars, and any generators."""

import torch
from torch import Tensor

from ced.methods.autoencoder import fit_autoencoder
from ced.methods.classroom import Classroom
from ced.methods.herding import herd
from ced.methods.influence import most_helpful
from ced.methods.mixture import FEWEST_MENTIONS, Mixture, fit_mixture, pooled_variance
from ced.settings.relevance import replays_by_frequency


def choose_exemplars(room: Classroom) -> dict[str, Tensor]:
    """For each new type that has a training mention."""
    size = room.settings.memory.size
    mentions = {name: inputs for name, inputs in room.mentions() if len(inputs)}
    if mentions and room.settings.memory.selection == "influence":
        picks = most_helpful(room, mentions)
    else:
        picks = {name: herd(room.observe(inputs).hidden, size) for name, inputs in mentions.items()}
    return {name: inputs.cpu()[picks[name]] for name, inputs in mentions.items()}


def remember(room: Classroom) -> None:
    learner, generator = room.learner, room.settings.generator
    if replays_by_frequency(room.settings):
        counts = {name: len(room.mention_rows(name)) for name in room.task.new_types}
        learner.mentions |= {name: count for name, count in counts.items() if count}
        if generator.kind == "gmm" and not room.settings.memory.size:
            _keep_statistics(room)
    if not room.settings.memory.size:
        return
    learner.exemplars |= choose_exemplars(room)
    if generator.kind == "none":
        return
    mentions = {name: rows for name, rows in room.mentions() if len(rows) >= FEWEST_MENTIONS}
    if generator.kind == "gmm":
        learner.mixtures |= {name: fit_mixture(rows, generator.components) for name, rows in mentions.items()}
    elif mentions:
        with room.randomness.as_default("autoencoder", room.source.device):
            for names in [(name,) for name in mentions] if generator.kind == "vae" else [tuple(mentions)]:
                learner.decoders[names] = fit_autoencoder(
                    [mentions[name] for name in names], generator.epochs
                )


def _keep_statistics(room: Classroom) -> None:
    """With no exemplar to stand in for it, a rare type gets its mean and the other types' variance."""
    learner, rare = room.learner, {}
    for name, rows in room.mentions():
        if len(rows) >= FEWEST_MENTIONS:
            learner.mixtures[name] = fit_mixture(rows, room.settings.generator.components, summarises=True)
        elif len(rows):
            rare[name] = rows.cpu().mean(dim=0, keepdim=True)
    common = [name for name in learner.types if learner.mentions.get(name, 0) >= FEWEST_MENTIONS]
    variance = pooled_variance(learner.mixtures[name] for name in common)
    for name, mean in rare.items():
        variances = torch.zeros_like(mean) if variance is None else variance[None].clone()
        learner.mixtures[name] = Mixture(torch.ones(1), mean, variances)
