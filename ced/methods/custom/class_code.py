"""The hash of a method that was given as a class, as from a notebook, and so has no file to hash.

Stored runs are recognised by this hash, so any change to it keeps them from resuming.
"""

from argparse import Namespace
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import is_dataclass
from enum import Enum
from pathlib import PurePath
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

from ced.files import digest

_LIBRARIES = {"builtins", "abc", "ced.methods.custom.method"}
_SCALARS = (bool, int, float, complex, str, bytes, PurePath, Enum, range, type(None))


class ClassCode:
    """A class's compiled code, and the values and functions that it reads from its own module.

    Code from other modules counts by its name alone, as it does for a method in a file.
    """

    def __init__(self, kind: type):
        self._modules = {base.__module__ for base in kind.__mro__} - _LIBRARIES | {kind.__module__}
        # Keeps each value alive, so that no other gets its id.
        self._seen: dict[int, Any] = {}
        self.codes: list[CodeType] = []
        self.hash = digest(self._describe(kind))

    def _describe(self, value: Any) -> Any:
        """Turn a value into JSON that is the same in every process."""
        if isinstance(value, _SCALARS):
            return repr(value)
        if isinstance(value, CodeType):
            self.codes.append(value)
            return [value.co_code.hex(), value.co_names, *map(self._describe, value.co_consts)]
        if isinstance(value, tuple):
            return list(map(self._describe, value))
        if id(value) in self._seen:
            return list(self._seen).index(id(value))
        self._seen[id(value)] = value
        if isinstance(value, Mapping):
            return self._describe(tuple(value.items()))
        if isinstance(value, Set):
            return sorted(map(repr, map(self._describe, sorted(value, key=repr))))
        if isinstance(value, Sequence):
            return self._describe(tuple(value))
        if isinstance(value, type | FunctionType | ModuleType):
            return self._definition(value)
        return self._instance(value)

    def _definition(self, value: type | FunctionType | ModuleType) -> Any:
        if isinstance(value, ModuleType) or value.__module__ not in self._modules:
            return [value.__name__, self._describe(vars(value).get("__wrapped__"))]
        if isinstance(value, type):
            members = [pair for pair in sorted(vars(value).items()) if not _is_automatic(*pair)]
            return self._describe((value.__bases__, members))
        parts = (value.__code__, value.__defaults__, value.__kwdefaults__, vars(value), list(_read_by(value)))
        return self._describe(parts)

    def _instance(self, value: Any) -> Any:
        kind = type(value)
        if is_dataclass(value) or isinstance(value, Namespace | SimpleNamespace):
            content = getattr(value, "__dict__", None) or repr(value)
        elif kind.__module__ in self._modules:
            content = getattr(value, "__dict__", None)
        elif hasattr(kind, "tolist"):  # A tensor or an array.
            content = repr(value.tolist())
        else:  # A decorator's or a partial's function. Any other object counts by its class.
            content = [
                getattr(value, part, None) for part in ("__wrapped__", "fget", "func", "args", "keywords")
            ]
        return self._describe((kind, content))


def _is_automatic(name: str, value: Any) -> bool:
    """Whether Python put this member into its class."""
    return name.startswith(("__", "_abc_")) and not isinstance(value, FunctionType)


def _read_by(function: FunctionType) -> Iterator[tuple[str, Any]]:
    """The variables from outside that a function reads."""
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        yield name, cell.cell_contents
    codes = [function.__code__]
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
        yield from ((n, function.__globals__[n]) for n in code.co_names if n in function.__globals__)
