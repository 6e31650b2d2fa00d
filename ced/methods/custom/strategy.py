"""The strategy of a method with code: that of its base, with its hooks and losses added."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from torch import Tensor

from ced.methods.composed import ComposedStrategy
from ced.methods.context import TaskContext
from ced.methods.contract import NEW, REPLAY, Objective, Stage, Term, Terms, View
from ced.methods.custom.hooks import MethodRunner
from ced.methods.custom.method import defines, objectives_of
from ced.methods.custom.prediction import record_own_logits
from ced.methods.custom.viewing import Views
from ced.methods.losses import Loss

# The hook whose losses each objective gains.
_HOOKS = {"ed": "losses", "r": "replay_losses"}
_STATE = "state."


class CustomStrategy:
    def __init__(self, context: TaskContext, method: MethodRunner):
        self._context, self._method, self._views = context, method, Views(context)
        marks = objectives_of(method.kind)
        on_replay = [name for name, mark in marks.items() if mark.rows == REPLAY]
        on_replay += ["replay_losses"] * defines(method.kind, "replay_losses")
        if on_replay and not context.settings.replays:
            raise method.error(f"it has {on_replay[0]}, but memory.size is 0. Keep some exemplars.")
        if defines(method.kind, "predict_logits") and context.settings.rebalance.kind == "class_means":
            raise method.error("predict_logits and iCaRL's means would both decide. Set rebalance.kind=none.")
        context.learner.detector.rescore = None
        self._call("begin_task")
        self._base = ComposedStrategy(context, for_hooks=True)
        self._parameters = method.parameters()

        stage = self._base.stage
        batches = {objective.batch for objective in stage.objectives}
        objectives = [
            replace(o, terms=partial(self._extended, o)) if o.name in _HOOKS else o for o in stage.objectives
        ]
        for name, mark in marks.items():
            if (batch := REPLAY if mark.rows == "replay" else NEW) in batches:
                terms = partial(self._own, name, batch)
                objectives.append(Objective(name, batch, terms, mark.sharpness_aware, may_skip_trunk=True))
        parameters = {_STATE + name: parameter for name, parameter in self._parameters.items()}
        self.stage = self._hooked(
            replace(stage, objectives=objectives, parameters=parameters, is_static=False)
        )

    def prepare_to_predict(self) -> None:
        self._base.prepare_to_predict()

    def remember(self) -> Stage | None:
        further = self._base.remember()
        return further and self._hooked(further)

    def end(self) -> None:
        self._base.end()
        self._call("end_task")
        self._method.store()
        record_own_logits(self._context.learner, self._context.settings, self._method.kind)
        if self._context.old_types:
            self._method.warn_of_idle_parts()

    def _hooked(self, stage: Stage) -> Stage:
        return (
            replace(stage, after_step=self._after_step) if defines(self._method.kind, "after_step") else stage
        )

    def _after_step(self) -> None:
        self._method.call("after_step", self._views.task())
        self._context.learner.detector.train()  # Rows that the hook asked for were without dropout.

    def _call(self, hook: str) -> None:
        with self._context.randomness.as_default(hook, self._context.backbone.device):
            self._method.call(hook, self._views.task())

    def _extended(self, objective: Objective, view: View) -> Terms:
        hook = _HOOKS[objective.name]
        found, own = objective.terms(view), self._in_step(hook, objective.batch, view)
        if not isinstance(own, Mapping):
            raise self._method.error(f"{hook} must return a dict of named losses, or an empty one.")
        for name, value in own.items():
            # A loss with the name of one in its objective takes that one's place and scale.
            scale = found[f"loss/{name}"].scale if f"loss/{name}" in found else 1.0
            found[f"loss/{name}"] = Term(self._loss(name, value, view.batches[objective.batch].labels), scale)
        return found

    def _own(self, name: str, batch: str, view: View) -> Terms:
        loss = self._loss(name, self._in_step(name, batch, view), view.batches[batch].labels)
        if not loss.totals.requires_grad:  # As when it is a constant 0 in the first task.
            loss = Loss(loss.totals + 0 * view[batch][0].logits[:, -1])
        return {f"loss/{name}": Term(loss)}

    def _in_step(self, hook: str, batch: str, view: View) -> Any:
        detector = {name: weight for name, weight in view.parameters.items() if not name.startswith(_STATE)}
        rows = self._views.in_step(*view[batch], detector, view.forward)
        with self._method.at({name: view.parameters[_STATE + name] for name in self._parameters}):
            return self._method.call(hook, rows)

    def _loss(self, name: str, value: Any, labels: Tensor) -> Loss:
        if not (isinstance(value, Tensor) and value.shape in ((), labels.shape)):
            raise self._method.error(f"the loss '{name}' must be a tensor: a scalar, or one value per row.")
        return Loss(value.to(labels.device).expand(labels.shape))
