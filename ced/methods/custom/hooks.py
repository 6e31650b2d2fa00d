"""One task's instance of a `ced.Method`: calling its hooks, and keeping its state."""

import logging
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from types import MappingProxyType
from typing import Any

import torch
from torch import Tensor, nn

from ced.config.schema import Settings
from ced.errors import UserError
from ced.methods.custom import Combiner, Generator, Method, Selection
from ced.methods.custom.fingerprint import fingerprint
from ced.methods.custom.method import hooks_of, parts_in_use
from ced.methods.learner import Learner

logger = logging.getLogger(__name__)

_STORED_AS = "own"
_IDLE_BECAUSE: dict[type, str] = {
    Selection: "It needs a memory.size above 0.",
    Generator: "It needs types with three mentions or more.",
    Combiner: "It needs two objectives that reach the shared layers.",
}


class MethodRunner:
    def __init__(self, kind: type[Method], learner: Learner, settings: Settings, device: torch.device):
        self.kind, self._learner, self._name, self._device = kind, learner, settings.method, device
        self._settings, self._called, self._warnings = settings, set[str](), set[str]()
        self._method = self._guarded(kind)
        self._method.options = MappingProxyType(settings.options)
        self._method.state = {}
        self._watched: dict[str, bytes | None] = {}
        for key, tensor in learner.state.get(_STORED_AS, {}).items():
            role, _, name = key.partition("/")
            tensor = tensor.to(device, copy=True)
            self._method.state[name] = nn.Parameter(tensor) if role == "parameter" else tensor

    def call(self, hook: str, *arguments: Any) -> Any:
        self._called.add(hook)
        return self._guarded(getattr(self._method, hook), *arguments)

    def call_for_tensor(self, hook: str, *arguments: Any) -> Tensor:
        """The hook's answer on the CPU. It may also give an array, or a list of numbers."""
        answer = self.call(hook, *arguments)
        try:
            return torch.as_tensor(answer).detach().cpu()
        except (TypeError, ValueError, RuntimeError):
            raise self.error(f"{hook} must return a tensor, and not {type(answer).__name__}.") from None

    def error(self, message: str) -> UserError:
        return UserError(f"{self._name}: {message}")

    def parameters(self) -> dict[str, Tensor]:
        """The tensors of its state that are to be trained. Call this once `begin_task` has made them."""
        state = self._method.state
        for name, value in state.items():
            if isinstance(value, nn.Module):
                raise self.error(f"state[{name!r}] is a module. Keep each of its parameters there instead.")
        self._warn_of_untrained()
        found = self._trained()
        for parameter in found.values():
            if parameter.device != self._device:  # In place, as the method may hold it elsewhere too.
                torch.utils.swap_tensors(parameter, nn.Parameter(parameter.detach().to(self._device)))
        return found

    @contextmanager
    def at(self, parameters: Mapping[str, Tensor]) -> Iterator[None]:
        """Let its state hold these in place of its parameters: under SAM, the perturbed ones."""
        state = self._method.state
        own = {name: state[name] for name in parameters}
        state.update(parameters)
        yield
        state.update(own)
        if late := self._trained().keys() - own.keys():
            raise self.error(
                f"the parameter state[{late.pop()!r}] comes too late to be trained. Make it in begin_task."
            )

    def store(self) -> None:
        for name, value in self._method.state.items():
            if not _is_storable(name, value):
                raise self.error(f"state[{name!r}] cannot be saved. Keep tensors there, under text keys.")
        self._warn_of_untrained()
        trained = self._trained()
        self._learner.state[_STORED_AS] = {
            f"{'parameter' if name in trained else 'state'}/{name}": tensor.detach()
            .to("cpu", copy=True)
            .contiguous()
            for name, tensor in sorted(self._method.state.items())
        }

    def step_state(self) -> dict[str, Tensor]:
        """Its state's tensors that are not trained, for a checkpoint within the task."""
        trained = set(map(id, [*self._trained().values(), *self._learner.detector.parameters()]))
        return {
            f"{'host' if tensor.is_cpu else 'device'}/{name}": tensor
            for name, tensor in self._method.state.items()
            if _is_storable(name, tensor) and id(tensor) not in trained
        }

    def restore_step_state(self, tensors: Mapping[str, Tensor]) -> None:
        state, restored = self._method.state, {}
        for key, tensor in tensors.items():
            place, _, name = key.partition("/")
            restored[name] = tensor.to("cpu" if place == "host" else self._device, copy=True)
        for name in {key.partition("/")[2] for key in self.step_state()} - restored.keys():
            del state[name]
        state.update(restored)

    def watch_attributes(self) -> None:
        self._watched = self._attributes()

    def changed_attribute(self) -> str | None:
        """What it keeps outside its state's tensors, and may have changed since `watch_attributes`."""
        was, now = self._watched, self._attributes()
        return next((name for name in was | now if not now.get(name) or now[name] != was.get(name)), None)

    def warn_of_idle_parts(self) -> None:
        for part in parts_in_use(self._settings.flat()):
            if not self._called & hooks_of(part):
                self._warn(f"its ced.{part.__name__} was not called in this task. {_IDLE_BECAUSE[part]}")

    def _trained(self) -> dict[str, Tensor]:
        """Its parameters, sorted, as a resumed run's state has another order than an unbroken one's."""
        found = {
            n: t for n, t in self._method.state.items() if isinstance(t, nn.Parameter) and t.requires_grad
        }
        detectors = set(map(id, self._learner.detector.parameters())) if found else set()
        return {name: found[name] for name in sorted(found) if id(found[name]) not in detectors}

    def _attributes(self) -> dict[str, bytes | None]:
        places = {f"self.{name}": value for name, value in vars(self._method).items() if name != "state"}
        places |= {f"state[{n!r}]": v for n, v in self._method.state.items() if not _is_storable(n, v)}
        trained = self._trained().values()
        return {place: fingerprint(value, trained) for place, value in places.items()}

    def _warn_of_untrained(self) -> None:
        trained = set(map(id, self._trained().values()))
        places = {f"self.{name}": value for name, value in (vars(self.kind) | vars(self._method)).items()}
        del places["self.state"]
        places |= {f"state[{name!r}]": value for name, value in self._method.state.items()}
        for place, value in places.items():
            if any(t.is_leaf and t.requires_grad and id(t) not in trained for t in _tensors_in(value)):
                self._warn(f"{place} is never trained. Only a torch.nn.Parameter in self.state is.")

    def _warn(self, message: str) -> None:
        if message not in self._warnings:
            self._warnings.add(message)
            logger.warning("%s: %s", self._name, message)

    def _guarded(self, hook: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return hook(*arguments)
        except SystemExit as error:
            *_, (frame, _) = traceback.walk_tb(error.__traceback__)
            if frame.f_globals.get("__name__", "").startswith("ray."):  # Ray's answer to SIGTERM.
                raise
            raise self.error(f"{hook.__name__} called sys.exit(), so the run did not finish.") from None


def _is_storable(name: Any, value: Any) -> bool:
    return isinstance(name, str) and isinstance(value, Tensor)


def _tensors_in(value: Any, depth: int = 3) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, nn.Module):
        yield from value.parameters()
    elif depth and isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _tensors_in(item, depth - 1)
