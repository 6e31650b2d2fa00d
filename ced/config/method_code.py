"""Looking into a method's class: which hooks it has, and which of its names nothing uses."""

import difflib
import logging
from collections.abc import Mapping
from inspect import isabstract
from types import FunctionType
from typing import Any

from ced.config.class_code import ClassCode, is_automatic
from ced.errors import UserError
from ced.methods.component import OWN
from ced.methods.custom.method import Method, objectives_of
from ced.methods.custom.parts import Combiner, Generator, Selection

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


def has_hooks(method: type[Method]) -> bool:
    overrides = any(getattr(method, hook) is not getattr(Method, hook) for hook in _HOOKS)
    return overrides or bool(objectives_of(method)) or issubclass(method, tuple(PARTS))


def own_parts(method: type[Method]) -> dict[str, str]:
    return {key: OWN for part, key in PARTS.items() if issubclass(method, part)}


def parts_in_use(settings: Mapping[str, Any]) -> dict[type, str]:
    """The parts that these flat settings take from the method's own class, each with its key."""
    return {part: key for part, key in PARTS.items() if settings[key] == OWN}


def hooks_of(part: type) -> frozenset[str]:
    return vars(part)["__abstractmethods__"]


def require_complete(method: type[Method], source: str) -> None:
    if isabstract(method):
        raise UserError(f"{source}: the class lacks {' and '.join(sorted(hooks_of(method)))}.")
    for name in objectives_of(method).keys() & {*_BUILT_IN_OBJECTIVES, *_HOOKS}:
        raise UserError(f"{source}: an objective cannot be called '{name}'. Rename its function.")


def misnamed_hook(method: type[Method], source: str) -> str | None:
    """A message if its author surely meant a hook. Any other function that never runs gets a warning."""
    members, codes = _members(method), ClassCode(method).codes
    used = {name for code in codes for name in code.co_names}
    if "getattr" in used:
        used |= {name for code in codes for name in code.co_consts if isinstance(name, str)}
    part_of = {hook: part for part in PARTS for hook in hooks_of(part)}
    used |= {*_HOOKS, *_DECLARATIONS, *objectives_of(method)}
    used |= {hook for hook, part in part_of.items() if issubclass(method, part)}
    undefined = [name for name in (*_HOOKS, *_DECLARATIONS, *part_of) if name not in members]

    for name, member in members.items():
        if name.startswith("_") or name in used:
            continue
        if name in part_of:
            return f"{source}: {name} is never called. Let the class inherit ced.{part_of[name].__name__}."
        of_its_kind = [known for known in undefined if callable(member) != (known in _DECLARATIONS)]
        if nearest := difflib.get_close_matches(name.lower(), of_its_kind, n=1, cutoff=0.7):
            return f"{source}: nothing uses '{name}'. Did you mean '{nearest[0]}'?"
        if isinstance(member, FunctionType):
            logger.warning("%s: nothing calls '%s'. The hooks are %s.", source, name, ", ".join(_HOOKS))
    return None


def _members(method: type[Method]) -> dict[str, Any]:
    own = [base for base in reversed(method.__mro__) if base not in (Method, *PARTS, *Selection.__mro__)]
    return {
        name: value for base in own for name, value in vars(base).items() if not is_automatic(name, value)
    }
