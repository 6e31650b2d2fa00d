"""What a learner keeps of a task's types: exemplars, and any generators."""

import torch
from torch import Tensor

from ced.methods.context import TaskContext
from ced.methods.replay.generators import MIN_MENTIONS, BaseGenerator
from ced.methods.replay.gmm import GaussianMixtures
from ced.methods.replay.selection import BaseSelection


class Memory:
    def __init__(self, context: TaskContext, selection: BaseSelection, generator: BaseGenerator):
        self._context, self._size = context, context.settings.memory.size
        self._selection, self.generator = selection, generator

    def remember(self) -> None:
        context, learner = self._context, self._context.learner
        if not context.settings.replays:
            return
        mentions = self.to_remember()
        if context.settings.replays_by_frequency:
            learner.mentions |= {name: len(rows) for name, rows in mentions.items()}
        if not self._size:
            assert isinstance(self.generator, GaussianMixtures)
            self.generator.summarise(
                mentions, {name: learner.mentions.get(name, 0) for name in learner.types}
            )
            return
        learner.exemplars |= self.choose(mentions)
        common = {name: rows for name, rows in mentions.items() if len(rows) >= MIN_MENTIONS}
        # Every generator uses this purpose. Its name is a part of the seed, so a new name changes results.
        with context.randomness.as_default("autoencoder", context.backbone.device):
            self.generator.fit(common, context.task.new_types)

    def to_remember(self) -> dict[str, Tensor]:
        """The inputs of each type that the task has mentions of. An old type's past follows its mentions."""
        context, found = self._context, {}
        with context.randomness.as_default("past", context.backbone.device):
            for name in context.class_of:
                if len(rows := context.mention_rows(name)):
                    inputs = context.source.inputs(rows)
                    found[name] = torch.cat(
                        [inputs, *(part.to(inputs) for part in self._past(name, len(rows)))]
                    )
        return found

    def choose(self, mentions: dict[str, Tensor]) -> dict[str, Tensor]:
        """Exactly `memory.size` exemplars of each type. If a rule picks fewer, they repeat in a cycle."""
        context = self._context
        with context.randomness.as_default("selection", context.backbone.device):
            picks = self._selection.choose(context, mentions, self._size) if mentions else []
        return {
            name: inputs[own[torch.arange(self._size) % len(own)]].cpu()
            for (name, inputs), own in zip(mentions.items(), picks, strict=True)
        }

    def _past(self, name: str, further: int) -> list[Tensor]:
        """A row for each earlier mention: half exemplars and half samples, where a type has both."""
        learner, parts = self._context.learner, []
        exemplars = learner.exemplars.get(name)
        # Only replay by frequency keeps counts. Without one, the past weighs as much as the present.
        count = learner.mentions.get(name, max(further, self._size))
        if self.generator.knows(name):
            drawn = count if exemplars is None else max(1, count // 2)
            parts.append(
                self.generator.generate(name, drawn, self._context.randomness.rng(f"past of {name}"))
            )
        if exemplars is not None:
            parts.append(exemplars[torch.arange(count - sum(map(len, parts))) % len(exemplars)])
        return parts
