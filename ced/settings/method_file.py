"""A user's method: one Python file, read once, which then travels to the workers as text."""

import sys
import traceback
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError

from ced.errors import UserError, suggestion
from ced.extension import Method
from ced.files import digest, read_text
from ced.settings.entries import Entries, read_overrides
from ced.settings.presets import PRESETS
from ced.settings.schema import DESCRIPTIONS, Number, Option, Settings

_OPTION_KINDS: dict[type, tuple[Any, str]] = {
    bool: (bool, "true or false"),
    int: (int, "a whole number, like its default"),
    float: (Number, "a number"),
    str: (str, "text"),
}


@dataclass(frozen=True)
class MethodFile:
    path: Path
    source: str
    # Its base's settings, with its own changes.
    preset: dict[str, Any]
    options: dict[str, Option]

    @property
    def hash(self) -> str:
        """Without blank lines and trailing spaces, which editors change unasked."""
        return digest([line.rstrip() for line in self.source.splitlines() if line.strip()])

    def load(self) -> type[Method]:
        """Run the file anew, so that no run sees what another left in its globals."""
        return _method_in(self.source, self.path)

    def resolve_options(self, given: Entries) -> dict[str, Option]:
        options = dict(self.options)
        for name, entry in given.items():
            if name not in options:
                hint = suggestion(name, options) or f" Its options are: {', '.join(options) or 'none'}."
                raise UserError(f"{entry.origin}: {self.path} has no option '{name}'.{hint}")
            kind, described = _OPTION_KINDS[type(options[name])]
            try:
                adapter = TypeAdapter(kind, config=ConfigDict(allow_inf_nan=False))
                options[name] = adapter.validate_python(entry.value)
            except ValidationError:
                raise UserError(
                    f"{entry.origin}: options.{name} cannot be '{entry}'. It takes {described}."
                ) from None
        return options


def read_method_file(path: Path) -> MethodFile:
    source = read_text(path)
    method = _method_in(source, path)
    if not (isinstance(method.base, str) and method.base in PRESETS):
        raise UserError(
            f"{path}: its base '{method.base}' is no preset.{suggestion(str(method.base), PRESETS)}"
        )
    if not (isinstance(method.settings, Mapping) and isinstance(method.options, Mapping)):
        raise UserError(f"{path}: 'settings' and 'options' are dicts. Write each as {{'name': value}}.")
    for name, default in method.options.items():
        if not (isinstance(name, str) and name.isidentifier() and type(default) in _OPTION_KINDS):
            raise UserError(
                f"{path}: the option {name!r} needs a plain name, and a number, text or bool as its default."
            )
    return MethodFile(path, source, PRESETS[method.base] | _changes(method, path), dict(method.options))


def _changes(method: type[Method], path: Path) -> dict[str, Any]:
    changes = read_overrides(method.settings)
    for key, entry in changes.items():
        if key == "method" or key.startswith(("data.", "encoder.name")):
            raise UserError(f"{path}: a method cannot set {key}. Set it in the config.")
        if key not in DESCRIPTIONS:
            raise UserError(f"{path}: there is no setting '{key}'.{suggestion(key, DESCRIPTIONS)}")
        try:
            Settings().replace({key: entry.value})
        except ValidationError:
            raise UserError(f"{path}: {key} cannot be '{entry}'. It takes {DESCRIPTIONS[key]}.") from None
    return {key: entry.value for key, entry in changes.items()}


def _method_in(source: str, path: Path) -> type[Method]:
    module = ModuleType(f"ced_method_{digest(source)}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # Dataclasses look their module up there.
    try:
        exec(compile(source, path, "exec"), vars(module))
    except Exception as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        line = frames[-1].lineno if frames else getattr(error, "lineno", None) or 1
        raise UserError(f"{path}:{line}: {type(error).__name__}: {error}. Fix the method's file.") from None

    classes = {value for value in vars(module).values() if isinstance(value, type)}
    methods = {c for c in classes if issubclass(c, Method) and c.__module__ == module.__name__}
    final = methods - {base for method in methods for base in method.__mro__[1:]}
    if len(final) != 1:
        raise UserError(f"{path} defines {len(final)} subclasses of ced.Method. Keep one method per file.")
    return final.pop()
