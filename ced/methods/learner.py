"""All that passes from one task to the next."""

from dataclasses import dataclass, field
from typing import NamedTuple

from torch import Tensor

from ced.data.conventions import Conventions
from ced.models.detector import SpanDetector


class Pools(NamedTuple):
    """The rows that a task has generated for each type, and the state of the generator that made them."""

    rows: dict[str, Tensor]
    state: dict[str, Tensor]


@dataclass
class Learner:
    detector: SpanDetector
    # The types that each task so far brought. In this order they are the classes 1, 2, ...
    tasks: list[tuple[str, ...]] = field(default_factory=list)
    # By type name. A type without a training mention has no entry.
    exemplars: dict[str, Tensor] = field(default_factory=dict)
    # How many training mentions each type had, where replay follows that.
    mentions: dict[str, int] = field(default_factory=dict)
    # The named tensors of each component that keeps any, on the CPU.
    state: dict[str, dict[str, Tensor]] = field(default_factory=dict)
    # AdamW's state by parameter name, if the method carries it on.
    moments: dict[str, dict[str, Tensor]] = field(default_factory=dict)
    conventions: Conventions = field(default_factory=Conventions)
    # The last task's, which spare the next task of a run generating them again. They are never stored.
    pools: Pools | None = None

    @property
    def types(self) -> list[str]:
        return [name for task in self.tasks for name in task]
