"""What a learner keeps of a task's types: exemplars, and any generators."""

from torch import Tensor

from ced.methods.autoencoder import fit_autoencoder
from ced.methods.classroom import Classroom
from ced.methods.herding import herd
from ced.methods.influence import most_helpful
from ced.methods.mixture import fit_mixture

_FEWEST_MENTIONS_TO_GENERATE = 3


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
    if not room.settings.memory.size:
        return
    learner.exemplars |= choose_exemplars(room)
    if generator.kind == "none":
        return
    mentions = {name: rows for name, rows in room.mentions() if len(rows) >= _FEWEST_MENTIONS_TO_GENERATE}
    if generator.kind == "gmm":
        learner.mixtures |= {name: fit_mixture(rows, generator.components) for name, rows in mentions.items()}
    elif mentions:
        with room.randomness.as_default("autoencoder", room.source.device):
            for names in [(name,) for name in mentions] if generator.kind == "vae" else [tuple(mentions)]:
                learner.decoders[names] = fit_autoencoder(
                    [mentions[name] for name in names], generator.epochs
                )
