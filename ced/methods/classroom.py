"""What every part of a method may look at during one task."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ced.data.tasks import Task
from ced.methods.learner import Learner
from ced.model.detector import Output
from ced.model.source import Source
from ced.randomness import Randomness
from ced.settings.schema import Settings


@dataclass(frozen=True)
class Classroom:
    learner: Learner
    task: Task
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
