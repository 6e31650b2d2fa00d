"""A method as one class with hooks, and the parts that it may bring."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, TypeVar

from ced.config.own_code import OWN
from ced.methods.custom.views import Rows, Task

if TYPE_CHECKING:
    import torch
    from torch import Tensor

HOOKS = ("begin_task", "losses", "replay_losses", "after_step", "end_task", "predict_logits")

Hook = TypeVar("Hook", bound=Callable[..., Any])


class Method:
    """Subclass this, and give the class, or the path of a file that holds it, as `method`.

    Each task gets a new instance, so whatever must outlast a task goes into `state`. To bring a part of your
    own, also inherit from `Selection`, `Generator` or `Combiner`.
    """

    # The preset to build on, and the settings to change in it.
    base: ClassVar[str] = "finetune"
    settings: ClassVar[Mapping[str, Any]] = {}
    # The method's own settings with their defaults. Users set `options.NAME`; an instance has the values.
    options: Mapping[str, Any] = {}
    # Tensors that are saved with every checkpoint. Those that are a `torch.nn.Parameter` are trained.
    state: dict[str, Tensor]

    def begin_task(self, task: Task) -> None:
        """The detector does not know the new types yet."""

    def losses(self, rows: Rows) -> Mapping[str, Tensor]:
        """Named losses on the task's rows, each a scalar or one per row.

        They are added to the detection loss, which is logged as `ed`.
        """
        return {}

    def replay_losses(self, rows: Rows) -> Mapping[str, Tensor]:
        """The same on replayed rows. They are added to the replay loss, which is logged as `r`."""
        return {}

    def after_step(self, task: Task) -> None:
        """The optimizer has taken a step, and `task.parameters` are the weights after it."""

    def end_task(self, task: Task) -> None:
        """The detector has been trained on this task, and the new types have their exemplars."""

    def predict_logits(self, rows: Rows) -> Tensor:
        """The logits to predict with once a task has ended, in the shape of `rows.logits`.

        An instance of its own is asked, which has only `state` and `options`.
        """
        return rows.logits


class ObjectiveMark(NamedTuple):
    rows: str
    sharpness_aware: bool


def objective(rows: Literal["new", "replay"] = "new", sharpness_aware: bool = True) -> Callable[[Hook], Hook]:
    """Make a method's function an objective of its own, whose gradient the combiner weighs separately.

    The function takes `Rows`, and returns a scalar or one loss per row. With `sharpness_aware`, SAM looks for
    a flat minimum of it. It is logged under the function's name.
    """
    if rows not in ("new", "replay"):
        raise ValueError('write @ced.objective() or @ced.objective(rows="replay"), with the brackets')

    def mark(function: Hook) -> Hook:
        vars(function)["ced_objective"] = ObjectiveMark(rows, sharpness_aware)
        return function

    return mark


def objectives_of(method: type[Method]) -> dict[str, ObjectiveMark]:
    marks = {name: getattr(getattr(method, name, None), "ced_objective", None) for name in dir(method)}
    return {name: mark for name, mark in marks.items() if isinstance(mark, ObjectiveMark)}


class Selection(ABC):
    """A rule that chooses exemplars."""

    @abstractmethod
    def choose_exemplars(self, rows: Rows, count: int) -> Tensor | Sequence[int]:
        """The indices of up to `count` of one type's mentions, the best first. Fewer are repeated."""


class Generator(ABC):
    """A model of each type's span vectors, whose samples are replayed in later tasks."""

    @abstractmethod
    def fit_generator(self, name: str, vectors: Tensor) -> None:
        """Learn from the three or more span vectors of one type, and keep the result in `self.state`."""

    @abstractmethod
    def generate(self, name: str, count: int, rng: torch.Generator) -> Tensor:
        """Draw `count` span vectors of a type that was fitted. `rng` is on the CPU."""


class Combiner(ABC):
    """A rule that weighs the objectives' gradients into one update."""

    @abstractmethod
    def weigh_objectives(self, gram: Tensor, names: Sequence[str]) -> Tensor:
        """One weight for each named objective. `gram[i, j]` is gᵢ·gⱼ, in float64 on the CPU. No g is 0."""


# The key that each part takes over.
PARTS: dict[type, str] = {
    Selection: "memory.selection",
    Generator: "generator.kind",
    Combiner: "combiner.kind",
}


def parts_in_use(settings: Mapping[str, Any]) -> dict[type, str]:
    """The parts that these flat settings take from the method's own class, each with its key."""
    return {part: key for part, key in PARTS.items() if settings[key] == OWN}


def hooks_of(part: type) -> frozenset[str]:
    return vars(part)["__abstractmethods__"]


def defines(method: type[Method], hook: str) -> bool:
    return getattr(method, hook) is not getattr(Method, hook, None)


def has_hooks(method: type[Method]) -> bool:
    overrides = any(defines(method, hook) for hook in HOOKS)
    return overrides or bool(objectives_of(method)) or issubclass(method, tuple(PARTS))
