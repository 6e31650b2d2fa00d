"""Predicting with a method's `predict_logits`. A model stores no code, only the name of the class."""

from functools import partial

import torch
from torch import Tensor

from ced.config.schema import Settings
from ced.errors import UserError
from ced.methods.custom.hooks import MethodRunner
from ced.methods.custom.method import Method, defines
from ced.methods.custom.views import Rows
from ced.methods.learner import Learner
from ced.models.detector import Output

_HOOK = "predict_logits"
_STORED_AS = "own_logits"


def record_own_logits(learner: Learner, settings: Settings, method: type[Method]) -> None:
    """At a task's end: from now on, the learner predicts with the method's hook, if it has one."""
    if defines(method, _HOOK):
        learner.state[_STORED_AS] = {method.__name__: torch.empty(0)}
        use_own_logits(learner, settings, method)


def refuse_without_code(learner: Learner) -> None:
    """Keep a model that has just been loaded from predicting with logits that its method replaces."""

    def refuse(output: Output) -> Tensor:
        raise UserError("this model predicts with the code of its method. Name that as `method`.")

    if _STORED_AS in learner.state:
        learner.detector.rescore = refuse


def use_own_logits(learner: Learner, settings: Settings, method: type[Method] | None) -> None:
    """Give the detector the hook, if the learner predicts with one. It must be on its device by now."""
    for name in learner.state.get(_STORED_AS, ()):
        if not (method and method.__name__ == name and defines(method, _HOOK)):
            raise UserError(
                f"this model predicts with {name}.{_HOOK}, which the method given lacks. "
                f"Name the one that trained it, {settings.method}."
            )
        runner = MethodRunner(method, learner, settings, learner.detector.classifier.device)
        weights = {name: weight.detach() for name, weight in learner.detector.named_parameters()}
        learner.detector.rescore = partial(_own_logits, runner, weights, tuple(learner.types))


def _own_logits(
    method: MethodRunner, weights: dict[str, Tensor], types: tuple[str, ...], output: Output
) -> Tensor:
    assert output.vectors is not None
    rows = Rows(
        logits=output.logits,
        representation=output.representation,
        labels=torch.zeros_like(output.logits[:, 0], dtype=torch.long),
        teacher_logits=None,
        parameters=weights,
        inputs=output.vectors,
        types=types,
    )
    logits = method.call(_HOOK, rows)
    if not (isinstance(logits, Tensor) and logits.shape == output.logits.shape):
        raise method.error(f"{_HOOK} must return a tensor in the shape of rows.logits.")
    # An export traces this with no values at hand.
    if not (torch.compiler.is_exporting() or logits.amax(dim=1).isfinite().all()):
        raise method.error(f"{_HOOK} returned NaN, inf, or a row that is all -inf.")
    return logits.to(output.logits)
