"""A user's method as a lesson: its base's lesson, with its hooks and losses added."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from types import MappingProxyType

import torch
from torch import Tensor

from ced.errors import UserError, suggestion
from ced.extension import Method, Rows, Task
from ced.methods.composed import ComposedStrategy
from ced.methods.context import TaskContext
from ced.methods.contract import Objective, Stage, Term, Terms, View
from ced.methods.losses import Loss
from ced.settings.relevance import replays

LossHook = Callable[[Rows], Mapping[str, Tensor]]


class OwnStrategy:
    def __init__(self, context: TaskContext, kind: type[Method]):
        self._context, self._method = context, kind()
        self._method.options = MappingProxyType(context.settings.options)
        self._method.state = {
            name: tensor.to(context.source.device) for name, tensor in context.learner.own_state.items()
        }
        if kind.replay_losses is not Method.replay_losses and not replays(context.settings):
            raise self._error("it has replay_losses, but memory.size is 0. Keep some exemplars.")
        self._call(self._method.begin_task)
        self._base = ComposedStrategy(context, shows_teacher=True)
        hooks = {"ed": self._method.losses, "r": self._method.replay_losses}
        objectives = [
            self._extended(o, hooks[o.name]) if o.name in hooks else o for o in self._base.stage.objectives
        ]
        self.stage = replace(self._base.stage, objectives=objectives)

    def prepare_to_predict(self) -> None:
        self._base.prepare_to_predict()

    def remember(self) -> Stage | None:
        return self._base.remember()

    def end(self) -> None:
        self._base.end()
        self._call(self._method.end_task)
        for name, value in self._method.state.items():
            if not (isinstance(name, str) and isinstance(value, Tensor)):
                raise self._error(f"state[{name!r}] cannot be saved. Keep tensors there, under text keys.")
        self._context.learner.own_state = {
            name: tensor.detach().to("cpu", copy=True).contiguous()
            for name, tensor in sorted(self._method.state.items())
        }

    def _extended(self, objective: Objective, hook: LossHook) -> Objective:
        def terms(view: View) -> Terms:
            output, batch = view[objective.batch]
            rows = Rows(
                **output._asdict(),
                labels=batch.labels,
                teacher_logits=batch.teacher,
                parameters=view.parameters,
            )
            found, own = objective.terms(view), hook(rows)
            if not isinstance(own, Mapping):
                raise self._error(f"{hook.__name__} must return a dict of named losses, or an empty one.")
            for name, value in own.items():
                if not (isinstance(value, Tensor) and value.shape in ((), batch.labels.shape)):
                    raise self._error(f"the loss '{name}' must be a tensor: a scalar, or one value per row.")
                # A loss with the name of one in its objective takes that one's place and scale.
                scale = found[f"loss/{name}"].scale if f"loss/{name}" in found else 1.0
                found[f"loss/{name}"] = Term(Loss(value.expand(batch.labels.shape)), scale)
            return found

        return replace(objective, terms=terms)

    def _call(self, hook: Callable[[Task], None]) -> None:
        context = self._context
        parameters = {name: p.detach().clone() for name, p in context.learner.detector.named_parameters()}
        nothing = context.task.train.rows[:0]

        def seen(name: str, known: tuple[str, ...], inputs: Callable[[], Tensor]) -> Rows:
            if name not in known:
                raise self._error(f"'{name}' is not among the types to ask for.{suggestion(name, known)}")
            output = context.observe(inputs())
            labels = torch.full([len(output.logits)], context.class_of[name], device=context.source.device)
            return Rows(**output._asdict(), labels=labels, teacher_logits=None, parameters=parameters)

        def mentions(name: str) -> Rows:
            return seen(
                name, context.task.new_types, lambda: context.source.inputs(context.mention_rows(name))
            )

        def exemplars(name: str) -> Rows:
            kept = context.learner.exemplars
            return seen(name, tuple(context.class_of), lambda: kept.get(name, context.source.inputs(nothing)))

        types = {"old_types": tuple(context.old_types), "new_types": context.task.new_types}
        with context.randomness.as_default(hook.__name__, context.source.device):
            hook(Task(**types, mentions=mentions, exemplars=exemplars, parameters=parameters))

    def _error(self, message: str) -> UserError:
        return UserError(f"{self._room.settings.method}: {message}")
