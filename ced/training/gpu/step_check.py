"""Taking one step in two ways from the same state, to see whether they agree."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from ced.training.step import StepRecord

# A share of the step's own change. Rounding in bfloat16 stays far below it, and a stale input far above.
_TOLERANCE = 0.1
_ROUNDING = 1e-6


@contextmanager
def undone(optimizer: torch.optim.Optimizer) -> Iterator[dict[str, Tensor]]:
    """Put back the weights, the optimizer's state and dropout's generator. Yields copies of the tensors."""
    state = _state(optimizer)
    before, device = _copies(state), optimizer.param_groups[0]["params"][0].device
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        yield before
    for name, tensor in state.items():
        tensor.copy_(before[name])


def compare_steps(
    fast: Callable[[], StepRecord], plain: Callable[[], StepRecord], optimizer: torch.optim.Optimizer
) -> tuple[StepRecord, str | None]:
    """Take the plain step. Returns its record, and what the fast one would have done differently."""
    state = _state(optimizer)
    with undone(optimizer) as before:
        fast_terms, after_fast = _copies(fast().terms), _copies(state)
    record = plain()

    for name, value in record.terms.items():
        if _differs(fast_terms[name], value, allowed=_TOLERANCE * value.norm() + _ROUNDING):
            return record, f"{name} is {fast_terms[name].mean():.4g} in place of {value.mean():.4g}"
    for name, tensor in state.items():
        allowed = _TOLERANCE * (tensor - before[name]).norm() + _ROUNDING * tensor.norm()
        if _differs(after_fast[name], tensor, allowed):
            return record, f"it changes {name} in another way"
    return record, None


def _differs(fast: Tensor, plain: Tensor, allowed: Tensor) -> bool:
    """A plain step that is not finite is the run's own fault, which the epoch's totals name."""
    return bool(plain.isfinite().all() and not (fast - plain).norm() <= allowed)


def _state(optimizer: torch.optim.Optimizer) -> dict[str, Tensor]:
    state = {}
    for number, parameter in enumerate(p for group in optimizer.param_groups for p in group["params"]):
        state[f"parameter {number}"] = parameter.detach()
        state |= {f"the {key} of parameter {number}": t for key, t in optimizer.state[parameter].items()}
    return state


def _copies(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name: tensor.clone() for name, tensor in tensors.items()}
