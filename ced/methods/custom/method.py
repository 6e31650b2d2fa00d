"""A method as one class with hooks."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, TypeVar

from ced.methods.custom.views import Rows, Task

if TYPE_CHECKING:
    from torch import Tensor

# In the settings, a method that was given as a class has this before its name.
CLASS_PREFIX = "class "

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

    def end_task(self, task: Task) -> None:
        """The detector has been trained on this task, and the new types have their exemplars."""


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


def names_file(method: str) -> bool:
    return method.endswith(".py")


def is_own_method(method: str) -> bool:
    return names_file(method) or method.startswith(CLASS_PREFIX)
