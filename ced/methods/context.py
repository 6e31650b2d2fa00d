"""What every part of a method may look at during one task."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ced.config.schema import Settings
from ced.data.tasks import TaskData
from ced.methods.backbones import Backbone
from ced.methods.contract import Batch, Objective, Stage
from ced.methods.custom.hooks import MethodRunner
from ced.methods.learner import Learner
from ced.methods.samplers import TableSampler
from ced.models.detector import Output
from ced.models.hardware import computing_in, uses_bfloat16
from ced.models.source import ROWS_PER_PASS, Source, infer
from ced.randomness import Randomness


@dataclass(frozen=True)
class TaskContext:
    learner: Learner
    task: TaskData
    backbone: Backbone
    settings: Settings
    randomness: Randomness
    # None for a preset that is settings alone.
    method: MethodRunner | None = None

    @property
    def source(self) -> Source:
        return self.backbone.source(self.learner)

    @property
    def old_types(self) -> list[str]:
        return self.learner.types[: self.task.first_class - 1]

    @cached_property
    def class_of(self) -> dict[str, int]:
        return {name: label for label, name in enumerate([*self.old_types, *self.task.new_types], start=1)}

    @property
    def exemplars(self) -> dict[str, Tensor]:
        """The known types' exemplars, in the order of the classes."""
        return {
            name: self.learner.exemplars[name] for name in self.class_of if name in self.learner.exemplars
        }

    @property
    def dtype(self) -> torch.dtype:
        """The type of the training's matrix products."""
        is_halved = uses_bfloat16(self.settings.train.precision, self.backbone.device)
        return torch.bfloat16 if is_halved else torch.float32

    def autocast(self) -> AbstractContextManager[object]:
        """Run the detector in the precision in which it trains, as the teacher and each epoch's score do."""
        return computing_in(self.dtype, self.backbone.device)

    @property
    def input_dtype(self) -> torch.dtype:
        """The type for span vectors that only the steps read, which would otherwise cast them each time."""
        is_cast = self.learner.detector.reads_inputs_as_is and not self.method
        return self.dtype if is_cast else torch.float32

    def mention_rows(self, name: str) -> np.ndarray:
        return self.task.train.rows[self.task.train.labels == self.class_of[name]]

    def labelled(self, inputs: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        """Several types' inputs as one table on the device, with its labels."""
        class_of, device = self.class_of, self.backbone.device
        labels = [torch.full([len(rows)], class_of[name]) for name, rows in inputs.items()]
        return torch.cat([rows.to(device) for rows in inputs.values()]), torch.cat(labels).to(device)

    @torch.no_grad()
    def observe(self, inputs: Tensor) -> Output:
        """The detector's present output, without dropout."""
        detector = self.learner.detector.eval()
        if not len(inputs):
            (types, width), empty = detector.classifier.shape, detector.classifier.new_empty
            return Output(empty(0, 1 + types), empty(0, width), empty(0, detector.vector_width))
        return detector(inputs.to(self.backbone.device))

    def observe_each(self, tables: Sequence[Tensor]) -> list[Output]:
        """The logits and representations for each of these tables, in as few passes as for one."""
        if not tables:
            return []
        detector, source = self.learner.detector, self.source
        inputs = torch.cat(list(tables)).to(source.device)
        both = infer(
            detector, inputs.split(source.rows_per_pass), len(inputs), lambda out: torch.cat(out[:2], dim=1)
        )
        columns = [1 + len(detector.classifier)]
        return [Output(*own.tensor_split(columns, dim=1)) for own in both.split(list(map(len, tables)))]

    def logits(self, inputs: Tensor) -> Tensor:
        """The detector's present logits, for any number of rows."""
        return infer(self.learner.detector, inputs.split(ROWS_PER_PASS), len(inputs), lambda out: out.logits)

    def stage_on(self, table: Batch, objectives: Sequence[Objective], epochs: int) -> Stage:
        """A stage that trains on these rows alone."""
        sampler = TableSampler(table, self.backbone.batch_size(self.settings))
        return Stage(sampler, objectives, epochs, is_static=self.settings.backbone.has_fixed_features)
