"""A method whose code runs, and draws the same random numbers, but has no effect on the result."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import wraps
from typing import Any

from ced.methods.custom.method import Method, defines, objectives_of
from ced.methods.custom.views import Rows


def muted(method: type[Method]) -> type[Method]:
    """The caller puts the base's parts in place of the method's own."""
    on_rows = ("losses", "replay_losses", *objectives_of(method))
    mutes = dict.fromkeys(on_rows, _without_gradients)
    mutes |= dict.fromkeys(("begin_task", "after_step", "end_task"), _without_setting_weights)
    hooks = {name: mute(getattr(method, name)) for name, mute in mutes.items() if defines(method, name)}
    return type(method.__name__, (method,), hooks | {"predict_logits": Method.predict_logits})


def _without_gradients(hook: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(hook)
    def call(self: Method, rows: Rows) -> Any:
        found = hook(self, rows)
        return {name: 0 * loss for name, loss in found.items()} if isinstance(found, Mapping) else 0 * found

    return call


def _without_setting_weights(hook: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, task: hook(self, replace(task, set_weights=lambda weights: None))
