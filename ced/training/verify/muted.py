"""A method whose code runs, and draws the same random numbers, but has no effect on the weights."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import wraps
from typing import Any

from ced.methods.custom.method import Method, objectives_of
from ced.methods.custom.views import Rows


def muted(method: type[Method]) -> type[Method]:
    """The caller puts the base's parts in place of the method's own."""
    on_rows = ("losses", "replay_losses", *objectives_of(method))
    overridden = [name for name in on_rows if getattr(method, name) is not getattr(Method, name, None)]
    hooks = {name: _without_gradients(getattr(method, name)) for name in overridden}
    hooks |= {name: _without_setting_weights(getattr(method, name)) for name in ("begin_task", "end_task")}
    return type(method.__name__, (method,), hooks)


def _without_gradients(hook: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(hook)
    def call(self: Method, rows: Rows) -> Any:
        found = hook(self, rows)
        return {name: 0 * loss for name, loss in found.items()} if isinstance(found, Mapping) else 0 * found

    return call


def _without_setting_weights(hook: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, task: hook(self, replace(task, set_weights=lambda weights: None))
