"""The teacher's outputs: recorded before a task begins, or computed by a copy of it as rows are drawn."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from ced.data.tasks import Examples
from ced.methods.contract import Batch
from ced.models.detector import NEVER, Output, SpanDetector
from ced.models.hardware import send
from ced.models.source import infer

# Opens a block in which the detector computes in the precision of its training.
Autocast = Callable[[], AbstractContextManager[object]]


@dataclass(frozen=True)
class Targets:
    # [rows, classes + width]: the logits, and then any h.
    table: Tensor
    classes: int

    def added_to(self, batch: Batch, rows: Tensor) -> Batch:
        chosen = self.table.index_select(0, send(rows, self.table.device)).float()
        hidden = chosen[:, self.classes :] if chosen.shape[1] > self.classes else None
        return batch._replace(teacher=chosen[:, : self.classes], teacher_hidden=hidden)


@dataclass(frozen=True)
class Teacher:
    """It runs a detector, or a stack's ensemble of them, that nothing else may change."""

    detector: nn.Module
    with_hidden: bool
    autocast: Autocast

    @staticmethod
    def copy_of(detector: SpanDetector, with_hidden: bool, autocast: Autocast) -> "Teacher":
        """Call this before the detector grows."""
        return Teacher(deepcopy(detector).eval(), with_hidden, autocast)

    @torch.no_grad()
    def added_to(self, batch: Batch, rows: Tensor | None = None) -> Batch:
        with self.autocast():
            output = self.detector(batch.inputs)
        return batch._replace(
            teacher=output.logits, teacher_hidden=output.hidden if self.with_hidden else None
        )


def record_targets(
    teacher: SpanDetector, passes: Iterable[Tensor], rows: int, with_hidden: bool, dtype: torch.dtype
) -> Targets:
    def keep(output: Output) -> Tensor:
        return (torch.cat([output.logits, output.hidden], dim=1) if with_hidden else output.logits).to(dtype)

    return Targets(infer(teacher, passes, rows, keep), classes=1 + len(teacher.classifier))


def overrule(targets: Targets, examples: Examples, certain: np.ndarray) -> None:
    """Take from the teacher's logits each old type that the labels rule out.

    They rule out all types in the `certain` rows. A type that has half as many labels as the teacher finds
    mentions was labelled throughout, and so is ruled out wherever it is not the label.
    """
    logits = targets.table[:, : targets.classes]
    labelled = torch.from_numpy(examples.labels).bincount(minlength=targets.classes)[1 : targets.classes]
    if not (len(certain) or labelled.any()):
        return
    found = logits.argmax(dim=1).cpu().bincount(minlength=targets.classes)[1:]
    is_certain = torch.from_numpy(np.isin(examples.rows, certain))
    ruled_out = is_certain[:, None] | (2 * labelled > found)
    logits[:, 1:].masked_fill_(ruled_out.to(logits.device), NEVER)
