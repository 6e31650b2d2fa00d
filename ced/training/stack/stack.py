"""A stack: one training state whose tensors have a first dimension for the members.

It takes its steps in the one loop. After each epoch, every member gets its part back, and is then just as if
it had taken the steps itself. So it is scored, stopped and stored as any run, and can go on in another stack.
"""

import time
from collections.abc import Hashable, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import TypeVar, cast

import torch
from torch import Tensor, nn

from ced.methods.contract import Coefficients, Stackable
from ced.methods.learner import Learner
from ced.methods.samplers import SpanSampler
from ced.training.gpu.capture import build_step
from ced.training.loop import TrainingState, take_steps
from ced.training.optimizer import build_optimizer
from ced.training.stack.batches import StackSampler
from ced.training.stack.gradients import StackGradientFunction
from ced.training.totals import EpochTotals

K = TypeVar("K")


def outline(state: TrainingState) -> Hashable | None:
    """Equal for states that can be stacked, if their runs have one `stack_key`. None if it must run alone."""
    stage, context = state.stage, state.context
    if not (stage.is_static and stage.stackable and isinstance(stage.sampler, SpanSampler)):
        return None
    # AdamW's count of steps differs where moments are carried on from each member's own best epoch.
    steps = [float(own["step"]) for own in state.optimizer.state.values() if own]
    objectives = [objective.name for objective in stage.objectives]
    place = (id(context.backbone), context.randomness.task, context.task.new_types, state.epoch)
    return place, stage.sampler.outline, tuple(objectives), tuple(steps)


class Stack:
    def __init__(self, members: Sequence[TrainingState]):
        """The members must have one `outline`."""
        self.members, first = members, members[0]
        settings, accelerator = first.context.settings, first.ranks.accelerator
        detector = deepcopy(first.context.learner.detector)
        for name, weights in _stacked([member.parameters for member in members]).items():
            owner, _, own_name = name.rpartition(".")
            setattr(detector.get_submodule(owner), own_name, nn.Parameter(weights))
        moments = {name: _stacked([_moments(m, name) for m in members]) for name in first.parameters}
        optimizer = build_optimizer(detector, settings, moments)

        stackables = [cast(Stackable, member.stage.stackable) for member in members]
        by_field = zip(*(own.coefficients for own in stackables), strict=True)
        coefficients = Coefficients._make(_of_each(values, accelerator.device) for values in by_field)
        sampler = StackSampler(
            [cast(SpanSampler, member.stage.sampler) for member in members], first.context.dtype
        )
        stage = replace(
            first.stage, sampler=sampler, stackable=stackables[0]._replace(coefficients=coefficients)
        )
        gradients = StackGradientFunction(detector, stage, settings.sam.mode, accelerator)
        rho = torch.tensor(
            [[member.context.settings.sam.rho] for member in members], device=accelerator.device
        )
        # It draws from the first member's own random streams.
        self.state = replace(
            first,
            context=replace(first.context, learner=Learner(detector)),
            stage=stage,
            optimizer=optimizer,
            step=build_step(detector, stage, optimizer, settings, accelerator, gradients, rho),
            average=replace(first.average, weights=_stacked([member.average.weights for member in members])),
        )

    def take_steps(self) -> list[EpochTotals]:
        """Take an epoch's steps for all the members, and return each one's totals."""
        started, self.state.epoch = time.perf_counter(), self.members[0].epoch
        totals = take_steps(self.state)
        for index, member in enumerate(self.members):
            self._hand_back(index, member)
        return totals.by_member(started)

    @torch.no_grad()
    def _hand_back(self, index: int, member: TrainingState) -> None:
        """What exists is overwritten in place, as the member's own step may have been captured."""
        stack = self.state
        for name, parameter in member.parameters.items():
            parameter.copy_(stack.parameters[name][index])
            own = member.optimizer.state[parameter]
            for key, moment in _moments(stack, name).items():
                part = moment[index] if moment.dim() else moment
                own[key] = own[key].copy_(part) if key in own else part.clone()
        member.average.steps = stack.average.steps
        member.average.weights = {name: own[index].clone() for name, own in stack.average.weights.items()}
        member.shuffling.set_state(stack.shuffling.get_state())
        member.dropout.states = dict(stack.dropout.states)


def _moments(state: TrainingState, name: str) -> dict[str, Tensor]:
    return state.optimizer.state[state.parameters[name]]


def _stacked(members: Sequence[Mapping[K, Tensor]]) -> dict[K, Tensor]:
    """A single number, which is AdamW's count of steps, is the same for all."""
    return {
        key: torch.stack([own[key].detach() for own in members]) if tensor.dim() else tensor
        for key, tensor in members[0].items()
    }


def _of_each(values: Sequence[float | Tensor | None], device: torch.device) -> float | Tensor | None:
    """A tensor with each member's value, or the plain value if they agree on it."""
    if isinstance(values[0], Tensor):
        return torch.stack(cast(list[Tensor], values))
    return values[0] if len(set(values)) == 1 else torch.tensor(values, dtype=torch.float32, device=device)
