"""Finding and checking a method with code: a user's file or class, or a preset such as `ledot`."""

import difflib
import inspect
import logging
import sys
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from pydantic import ValidationError

from ced.config.entries import Entries, blaming, read_overrides
from ced.config.own_code import CLASS_PREFIX, OPTIONS, OWN, names_file
from ced.config.presets import CODE, PRESETS
from ced.config.resolve import OPTION_KINDS, preset_name, value_of
from ced.config.schema import DESCRIPTIONS, Settings
from ced.errors import UserError, suggestion
from ced.files import digest, read_text
from ced.methods.custom.class_code import ClassCode
from ced.methods.custom.method import HOOKS, PARTS, Method, hooks_of, objectives_of

logger = logging.getLogger(__name__)

_DECLARATIONS = ("base", "settings", "options")
_BUILT_IN_OBJECTIVES = ("ed", "kt", "r", "d")
# A copy of an earlier release's ledot.py or hanet.py has these. If it were edited, its runs could not resume.
_MOVED_IMPORTS = {
    "from ced.extension import": "from ced import",
    "from ced.lazy import functional, torch": "import torch; from torch.nn import functional",
}


@dataclass(frozen=True)
class MethodDefinition:
    # The file's path, or the name of the class or preset.
    name: str
    # The hash of a user's code, which is part of a run's identity. None for a preset.
    hash: str | None
    # Returns the class. A file travels to workers as text and is run anew, so no run sees another's globals.
    load: Callable[[], type[Method]]
    base: str
    # The settings and options that it sets on top of its base, by dotted key.
    changes: dict[str, Any]
    # The message for a misspelt hook. It is an error in a new run, and a warning in one that resumes.
    mistake: str | None = None

    @property
    def preset(self) -> dict[str, Any]:
        return PRESETS[self.base] | self.changes

    @property
    def options(self) -> list[str]:
        return [key.removeprefix(OPTIONS) for key in self.preset if key.startswith(OPTIONS)]

    def brings(self, part: type) -> bool:
        """Whether its class inherits this part. A preset's class is not loaded, as it imports torch."""
        return issubclass(self.load(), part) if self.hash else self.preset.get(PARTS[part]) == OWN


def from_file(path: Path) -> MethodDefinition:
    source = read_text(path)
    # Without blank lines and trailing spaces, which editors change unasked.
    lines = [line.rstrip() for line in source.splitlines() if line.strip()]
    for old, new in _MOVED_IMPORTS.items():
        source = source.replace(old, new)
    return _checked(str(path), digest(lines), partial(_method_in, source, path))


def from_class(method: type) -> MethodDefinition:
    if not issubclass(method, Method):
        raise UserError(f"the class {method.__name__} is no method. Let it inherit ced.Method.")
    return _checked(CLASS_PREFIX + method.__name__, ClassCode(method).hash, lambda: method)


def from_preset(name: str) -> MethodDefinition | None:
    """None for a preset that is settings alone."""
    return MethodDefinition(name, None, partial(_built_in, CODE[name]), name, {}) if name in CODE else None


def find_method(
    entries: Entries, read_file: Callable[[Path], MethodDefinition] = from_file
) -> MethodDefinition | None:
    """The code of the method that the entries name, or None for a preset that is settings alone."""
    if not ((entry := entries.get("method")) and (entry.method or names_file(str(entry)))):
        return from_preset(preset_name(entries))
    with blaming(entries, "method"):
        return from_class(entry.method) if entry.method else read_file(Path(value_of("method", entry)))


def _built_in(code: str) -> type[Method]:
    from ced.methods.registry import METHODS

    return METHODS[code]


def _checked(name: str, code_hash: str, load: Callable[[], type[Method]]) -> MethodDefinition:
    method = load()
    mistake = _misnamed_hook(method, name)
    if inspect.isabstract(method):
        raise UserError(f"{name}: the class lacks {' and '.join(sorted(hooks_of(method)))}.")
    for taken in objectives_of(method).keys() & {*_BUILT_IN_OBJECTIVES, *HOOKS}:
        raise UserError(f"{name}: an objective cannot be called '{taken}'. Rename its function.")
    if not (isinstance(base := method.base, str) and base in PRESETS):
        raise UserError(f"{name}: its base '{base}' is no preset.{suggestion(str(base), PRESETS)}")
    if CODE.get(base, method.__name__) != method.__name__:
        raise UserError(
            f"{name}: its base '{base}' has code of its own. "
            "Change a copy of its file, and keep the class's name."
        )
    return MethodDefinition(name, code_hash, load, base, _changes(method, name), mistake)


def _changes(method: type[Method], name: str) -> dict[str, Any]:
    if not (isinstance(method.settings, Mapping) and isinstance(method.options, Mapping)):
        raise UserError(f"{name}: 'settings' and 'options' are dicts. Write each as {{'name': value}}.")
    changes: dict[str, Any] = {key: OWN for part, key in PARTS.items() if issubclass(method, part)}
    for option, default in method.options.items():
        if not (isinstance(option, str) and option.isidentifier() and type(default) in OPTION_KINDS):
            raise UserError(
                f"{name}: the option {option!r} needs a plain name, and a number, text or bool as default."
            )
        changes[OPTIONS + option] = default
    for key, entry in read_overrides(method.settings).items():
        if key == "method" or key.startswith(("data.", "encoder.name")):
            raise UserError(f"{name}: a method cannot set {key}. Set it in the config.")
        if key not in DESCRIPTIONS:
            raise UserError(f"{name}: there is no setting '{key}'.{suggestion(key, DESCRIPTIONS)}")
        changes[key] = entry.value
        try:
            Settings().replace({key: entry.value})
        except ValidationError:
            raise UserError(f"{name}: {key} cannot be '{entry}'. It takes {DESCRIPTIONS[key]}.") from None
    return changes


def _misnamed_hook(method: type[Method], name: str) -> str | None:
    """A message for an unused member that is surely meant as a hook. Any other unused function is logged."""
    own = [base for base in method.__mro__ if base not in (Method, *PARTS)]
    members = {key: value for base in reversed(own) for key, value in vars(base).items() if key[0] != "_"}
    part_of = {hook: part for part in PARTS for hook in hooks_of(part)}
    used = {*HOOKS, *_DECLARATIONS, *objectives_of(method)}
    used |= {hook for hook, part in part_of.items() if issubclass(method, part)}
    codes = ClassCode(method).codes
    used |= {word for code in codes for word in code.co_names}
    if "getattr" in used:
        used |= {text for code in codes for text in code.co_consts if isinstance(text, str)}
    undefined = [known for known in (*HOOKS, *_DECLARATIONS, *part_of) if known not in members]

    for key, member in members.items():
        if key in used:
            continue
        if key in part_of:
            return f"{name}: {key} is never called. Let the class inherit ced.{part_of[key].__name__}."
        of_its_kind = [known for known in undefined if callable(member) != (known in _DECLARATIONS)]
        if nearest := difflib.get_close_matches(key.lower(), of_its_kind, n=1, cutoff=0.7):
            return f"{name}: nothing uses '{key}'. Did you mean '{nearest[0]}'?"
        if isinstance(member, FunctionType):
            logger.warning("%s: nothing calls '%s'. The hooks are %s.", name, key, ", ".join(HOOKS))
    return None


def _method_in(source: str, path: Path) -> type[Method]:
    module = ModuleType(f"ced_method_{digest(source)}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # Dataclasses look their module up there.
    try:
        exec(compile(source, path, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        line = frames[-1].lineno if frames else getattr(error, "lineno", None) or 1
        raise UserError(f"{path}:{line}: {type(error).__name__}: {error}. Fix the method's file.") from None

    classes = {value for value in vars(module).values() if isinstance(value, type)}
    methods = {c for c in classes if issubclass(c, Method) and c.__module__ == module.__name__}
    final = methods - {base for method in methods for base in method.__mro__[1:]}
    if len(final) != 1:
        raise UserError(f"{path} defines {len(final)} subclasses of ced.Method. Keep one method per file.")
    return final.pop()
