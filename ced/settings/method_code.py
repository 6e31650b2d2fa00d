"""Looking into a method's class: what its code comes to, and which of its names nothing uses."""

import difflib
import logging
from collections.abc import Iterator
from inspect import isabstract
from types import CodeType, FunctionType
from typing import Any

from ced.errors import UserError
from ced.extension.method import Method, objectives_of
from ced.extension.parts import Combiner, Generator, Selection
from ced.files import digest

logger = logging.getLogger(__name__)

# The key that each part takes over.
PARTS: dict[type, str] = {
    Selection: "memory.selection",
    Generator: "generator.kind",
    Combiner: "combiner.kind",
}

_HOOKS = ("begin_task", "losses", "replay_losses", "end_task")
_DECLARATIONS = ("base", "settings", "options")
_BUILT_IN_OBJECTIVES = ("ed", "kt", "r", "d")
_PLAIN = (bool, int, float, str, tuple, list, dict, type(None))


def has_hooks(method: type[Method]) -> bool:
    overrides = any(getattr(method, hook) is not getattr(Method, hook) for hook in _HOOKS)
    return overrides or bool(objectives_of(method)) or issubclass(method, tuple(PARTS))


def code_hash(method: type[Method]) -> str:
    """For a class without a file. It covers the functions and plain values of its module that it uses."""
    functions = _functions(method)
    values = {name: value for name, value in _members(method).items() if isinstance(value, _PLAIN)}
    values |= {
        name: v for function in functions for name, v in _used_by(function) if isinstance(v, _PLAIN[:5])
    }
    code = [
        [part.co_name, part.co_code.hex(), part.co_names, _constants(part), repr(function.__defaults__)]
        for function in functions
        for part in _code_within(function.__code__)
    ]
    parts = [key for part, key in PARTS.items() if issubclass(method, part)]
    return digest([code, repr(sorted(values.items())), objectives_of(method), parts])


def check_names(method: type[Method], source: str) -> None:
    """Refuse a class whose author surely meant a hook. Warn of any other function that would never run."""
    members, objectives = _members(method), objectives_of(method)
    codes = [part for function in _functions(method) for part in _code_within(function.__code__)]
    used = {name for code in codes for name in (*code.co_names, *code.co_consts) if isinstance(name, str)}
    part_of = {hook: part for part in PARTS for hook in vars(part)["__abstractmethods__"]}
    called = {*_HOOKS, *_DECLARATIONS, *objectives, *(h for h in part_of if issubclass(method, part_of[h]))}
    undefined = [name for name in (*_HOOKS, *_DECLARATIONS, *part_of) if name not in members]

    for name, member in members.items():
        if name.startswith("_") or name in called | used:
            continue
        if name in part_of:
            raise UserError(
                f"{source}: {name} is never called. Let the class inherit ced.{part_of[name].__name__}."
            )
        of_its_kind = [known for known in undefined if callable(member) != (known in _DECLARATIONS)]
        if nearest := difflib.get_close_matches(name.lower(), of_its_kind, n=1, cutoff=0.7):
            raise UserError(f"{source}: nothing uses '{name}'. Did you mean '{nearest[0]}'?")
        if isinstance(member, FunctionType):
            logger.warning("%s: nothing calls '%s'. The hooks are %s.", source, name, ", ".join(_HOOKS))
    if isabstract(method):
        raise UserError(
            f"{source}: the class lacks {' and '.join(sorted(vars(method)['__abstractmethods__']))}."
        )
    for name in objectives.keys() & {*_BUILT_IN_OBJECTIVES, *_HOOKS}:
        raise UserError(f"{source}: an objective cannot be called '{name}'. Rename its function.")


def _members(method: type[Method]) -> dict[str, Any]:
    own = [base for base in reversed(method.__mro__) if base not in (Method, *PARTS, *Selection.__mro__)]
    return {
        name: value for base in own for name, value in vars(base).items() if not _is_automatic(name, value)
    }


def _is_automatic(name: str, value: Any) -> bool:
    return name.startswith(("__", "_abc_")) and not isinstance(value, FunctionType)


def _functions(method: type[Method]) -> list[FunctionType]:
    """The class's own, and those of the same module that they lead to."""
    members = [value for base in method.__mro__ if base is not Method for value in vars(base).values()]
    unwrapped = (
        getattr(m, "__wrapped__", None) or getattr(m, "fget", None) or getattr(m, "func", m) for m in members
    )
    found = [member for member in unwrapped if isinstance(member, FunctionType)]
    found = [function for function in found if function.__module__ != Selection.__module__]
    for function in found:
        for _, value in _used_by(function):
            if (
                isinstance(value, FunctionType)
                and value.__module__ == function.__module__
                and value not in found
            ):
                found.append(value)
    return found


def _used_by(function: FunctionType) -> Iterator[tuple[str, Any]]:
    """The variables from outside that a function reads."""
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        yield name, cell.cell_contents
    for code in _code_within(function.__code__):
        yield from (
            (name, function.__globals__[name]) for name in code.co_names if name in function.__globals__
        )


def _code_within(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _code_within(constant)


def _constants(code: CodeType) -> list[str]:
    """A set's order differs between processes."""
    plain = (constant for constant in code.co_consts if not isinstance(constant, CodeType))
    return [repr(sorted(map(repr, c)) if isinstance(c, frozenset) else c) for c in plain]
