"""What a method of the user's own is written against. This is public, and imports no torch."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True, kw_only=True)
class Rows:
    """Spans as the detector sees them. Class 0 is no event, and types count from 1 as they were learnt."""

    # [rows, classes].
    logits: "Tensor"
    # [rows, head.width], before the last ReLU.
    representation: "Tensor"
    # [rows].
    labels: "Tensor"
    # [rows, old classes], from the detector as it was before the task. In training, from the second task.
    teacher_logits: "Tensor | None"
    # The trainable weights that gave these outputs: under SAM, the perturbed ones.
    parameters: "Mapping[str, Tensor]"


@dataclass(frozen=True, kw_only=True)
class Task:
    """A task that begins or ends."""

    old_types: tuple[str, ...]
    new_types: tuple[str, ...]
    # The detector's present view, without dropout or gradients, of a new type's training mentions, or of
    # a known type's exemplars. A type with no training mention has no rows.
    mentions: Callable[[str], Rows]
    exemplars: Callable[[str], Rows]
    # Copies of the trainable weights.
    parameters: "Mapping[str, Tensor]"


class Method:
    """Subclass this once in a file, and give the file's path as `method`.

    Each task gets a new instance, so whatever must outlast a task goes into `state`.
    """

    # The preset to build on, and the settings to change in it.
    base: ClassVar[str] = "finetune"
    settings: ClassVar[Mapping[str, Any]] = {}
    # The method's own settings with their defaults. Users set `options.NAME`; an instance has the values.
    options: Mapping[str, Any] = {}
    # Tensors that are saved with every checkpoint.
    state: "dict[str, Tensor]"

    def begin_task(self, task: Task) -> None:
        """The detector does not know the new types yet."""

    def losses(self, rows: Rows) -> "Mapping[str, Tensor]":
        """Named losses on the task's rows, each a scalar or one per row. They join the objective `ed`."""
        return {}

    def replay_losses(self, rows: Rows) -> "Mapping[str, Tensor]":
        """The same on replayed rows. They join the objective `r`."""
        return {}

    def end_task(self, task: Task) -> None:
        """The detector has its final weights for this task, and the new types have their exemplars."""
