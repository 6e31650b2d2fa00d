"""What every part of a method may look at during one task."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ced.data.tasks import TaskData
from ced.methods.learner import Learner
from ced.model.detector import Output
from ced.model.source import Source
from ced.randomness import Randomness
from ced.settings.schema import Settings


@dataclass(frozen=True)
class TaskContext:
    learner: Learner
    task: TaskData
    source: Source
    settings: Settings
    randomness: Randomness

    @property
    def old_types(self) -> list[str]:
        return self.learner.types[: self.task.first_class - 1]

    @property
    def class_of(self) -> dict[str, int]:
        return {name: label for label, name in enumerate([*self.old_types, *self.task.new_types], start=1)}

    def mention_rows(self, name: str) -> np.ndarray:
        return self.task.train.rows[self.task.train.labels == self.class_of[name]]

    def mentions(self) -> Iterator[tuple[str, Tensor]]:
        """Each new type's name, with the inputs of all its training mentions."""
        for name in self.task.new_types:
            yield name, self.source.inputs(self.mention_rows(name))

    def to_remember(self) -> Iterator[tuple[str, Tensor]]:
        """Each type that the task has mentions of, with their inputs; for an old type, with its past."""
        for name in self.class_of:
            if len(rows := self.mention_rows(name)):
                inputs = self.source.inputs(rows)
                yield name, torch.cat([inputs, *(part.to(inputs) for part in self._past(name, len(rows)))])

    def _past(self, name: str, further: int) -> list[Tensor]:
        """A row for each earlier mention: half exemplars and half samples, where a type has both."""
        learner, exemplars = self.learner, self.learner.exemplars.get(name)
        # Only replay by frequency keeps counts. Without one, the past weighs as much as the present.
        count = learner.mentions.get(name, max(further, self.settings.memory.size))
        drawn = count if exemplars is None else max(1, count // 2)
        samples = learner.generate(name, drawn, self.randomness.rng(f"past of {name}"))
        parts = [] if samples is None else [samples]
        if exemplars is not None:
            parts.append(exemplars[torch.arange(count - sum(map(len, parts))) % len(exemplars)])
        return parts

    def labelled(self, inputs: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        """Several types' inputs as one table on the device, with its labels."""
        class_of, device = self.class_of, self.source.device
        labels = [torch.full([len(rows)], class_of[name]) for name, rows in inputs.items()]
        return torch.cat([rows.to(device) for rows in inputs.values()]), torch.cat(labels).to(device)

    @torch.no_grad()
    def observe(self, inputs: Tensor) -> Output:
        """The detector's present output, without dropout."""
        detector = self.learner.detector.eval()
        if not len(inputs):
            types, width = detector.classifier.shape
            return Output(
                detector.classifier.new_empty(0, 1 + types), detector.classifier.new_empty(0, width)
            )
        return detector(inputs.to(self.source.device))
