"""A method with code: a user's file, a user's class, or a preset such as `ledot`."""

import sys
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError

from ced.config.class_code import ClassCode
from ced.config.entries import Entries, read_overrides
from ced.config.fields import Number
from ced.config.method_code import misnamed_hook, own_parts, require_complete
from ced.config.presets import PRESETS
from ced.config.schema import DESCRIPTIONS, Option, Settings
from ced.errors import UserError, suggestion
from ced.files import digest, read_text
from ced.methods.custom.method import CLASS_PREFIX, Method
from ced.methods.registry import METHODS

_OPTION_KINDS: dict[type, tuple[Any, str]] = {
    bool: (bool, "true or false"),
    int: (int, "a whole number, like its default"),
    float: (Number, "a number"),
    str: (str, "text"),
}


@dataclass(frozen=True)
class MethodDefinition:
    # The file's path, or the name of the class or preset.
    name: str
    # What a run's identity knows a user's method by. A preset is known by its name.
    hash: str | None
    # Gives the class. A file travels to workers as text and is run anew, so no run sees another's globals.
    load: Callable[[], type[Method]]
    base: str
    changes: dict[str, Any]
    options: dict[str, Option]
    # A misspelt hook. It bars a new run, but stored work must be able to go on with the code that began it.
    mistake: str | None = None

    @property
    def preset(self) -> dict[str, Any]:
        return PRESETS[self.base] | self.changes

    def resolve_options(self, given: Entries) -> dict[str, Option]:
        options = dict(self.options)
        for name, entry in given.items():
            if name not in options:
                hint = suggestion(name, options) or f" Its options are: {', '.join(options) or 'none'}."
                raise UserError(f"{entry.origin}: {self.name} has no option '{name}'.{hint}")
            kind, described = _OPTION_KINDS[type(options[name])]
            try:
                adapter = TypeAdapter(kind, config=ConfigDict(allow_inf_nan=False))
                options[name] = adapter.validate_python(entry.value)
            except ValidationError:
                raise UserError(
                    f"{entry.origin}: options.{name} cannot be '{entry}'. It takes {described}."
                ) from None
        return options


def from_file(path: Path) -> MethodDefinition:
    source = read_text(path)
    # Without blank lines and trailing spaces, which editors change unasked.
    lines = [line.rstrip() for line in source.splitlines() if line.strip()]
    return _checked(str(path), digest(lines), partial(_method_in, source, path))


def from_class(method: type[Method]) -> MethodDefinition:
    return _checked(CLASS_PREFIX + method.__name__, ClassCode(method).hash, lambda: method)


def from_preset(name: str) -> MethodDefinition | None:
    """None for a preset that is settings alone."""
    return _checked(name, None, partial(METHODS.__getitem__, name)) if name in METHODS else None


def _checked(source: str, content_hash: str | None, load: Callable[[], type[Method]]) -> MethodDefinition:
    method = load()
    mistake = misnamed_hook(method, source)
    require_complete(method, source)
    if not (isinstance(method.base, str) and method.base in PRESETS):
        raise UserError(
            f"{source}: its base '{method.base}' is no preset.{suggestion(str(method.base), PRESETS)}"
        )
    if method.base in METHODS:
        raise UserError(f"{source}: its base '{method.base}' has code of its own. Change a copy of its file.")
    if not (isinstance(method.settings, Mapping) and isinstance(method.options, Mapping)):
        raise UserError(f"{source}: 'settings' and 'options' are dicts. Write each as {{'name': value}}.")
    for name, default in method.options.items():
        if not (isinstance(name, str) and name.isidentifier() and type(default) in _OPTION_KINDS):
            raise UserError(
                f"{source}: the option {name!r} needs a plain name, and a number, text or bool as default."
            )
    changes = own_parts(method) | _changes(method, source)
    return MethodDefinition(source, content_hash, load, method.base, changes, dict(method.options), mistake)


def _changes(method: type[Method], source: str) -> dict[str, Any]:
    changes = read_overrides(method.settings)
    for key, entry in changes.items():
        if key == "method" or key.startswith(("data.", "encoder.name")):
            raise UserError(f"{source}: a method cannot set {key}. Set it in the config.")
        if key not in DESCRIPTIONS:
            raise UserError(f"{source}: there is no setting '{key}'.{suggestion(key, DESCRIPTIONS)}")
        try:
            Settings().replace({key: entry.value})
        except ValidationError:
            raise UserError(f"{source}: {key} cannot be '{entry}'. It takes {DESCRIPTIONS[key]}.") from None
    return {key: entry.value for key, entry in changes.items()}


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
