"""The text that stands for a method which was given as a class, as from a notebook, and so has no file."""

import inspect
import re
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType
from typing import Any


def class_source(method: type) -> list[str]:
    """The source of its functions, and all that they name in its own module. Other code counts by name."""
    modules = {base.__module__ for base in method.__mro__} - {"builtins", "abc", "ced.methods.custom.method"}
    return list(_parts(method, modules | {method.__module__}, []))


def _parts(value: Any, modules: set[str], seen: list[Any]) -> Iterator[str]:
    value = getattr(value, "fget", None) if isinstance(value, property) else inspect.unwrap(value)
    is_own = isinstance(value, type | FunctionType) and value.__module__ in modules
    if not (is_own or isinstance(value, list | tuple | Mapping)):
        yield _text(value)
    elif not any(value is other for other in seen):
        if isinstance(value, FunctionType):
            yield (source := _source(value.__code__))
            named = {
                name: value.__globals__[name]
                for name in re.findall(r"\w+", source)
                if name in value.__globals__
            }
            inner: list[Any] = [named, inspect.getclosurevars(value).nonlocals, value.__defaults__]
        elif isinstance(value, type):
            inner = [*value.__bases__, {k: v for k, v in vars(value).items() if k[:2] != "__" or callable(v)}]
        else:
            inner = list(value.items() if isinstance(value, Mapping) else value)
        for item in inner:
            yield from _parts(item, modules, [*seen, value])


def _text(value: Any) -> str:
    """Its repr, made the same in every process and with no element of a tensor left out."""
    if inspect.ismodule(value):
        return value.__name__
    if isinstance(value, set | frozenset):
        return repr(sorted(map(repr, value)))
    return re.sub(r" at 0x\w+", "", repr(value.tolist() if hasattr(type(value), "tolist") else value))


def _source(code: CodeType) -> str:
    try:
        return inspect.getsource(code)
    except OSError:  # It was typed at Python's prompt, or given to `exec`.
        constants = [_source(c) if isinstance(c, CodeType) else _text(c) for c in code.co_consts]
        return " ".join([code.co_code.hex(), *constants, *(f".{name}" for name in code.co_names)])
