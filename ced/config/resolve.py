"""From what the user wrote to checked settings. Later wins: defaults, preset, demo, file, overrides."""

import difflib
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ced.config.conflicts import conflicts
from ced.config.entries import Entries, Entry, under
from ced.config.keys import nest
from ced.config.method_definition import MethodDefinition, from_class, from_file, from_preset
from ced.config.presets import DEMO, PRESET_VERSION, PRESETS, preset
from ced.config.relevance import OPTIONS
from ced.config.schema import DESCRIPTIONS, Settings
from ced.errors import UserError, suggestion
from ced.files import absolute
from ced.methods.custom.method import names_file

# What the papers and the field call some keys; an unknown key is matched against these too.
_OTHER_NAMES = {
    "lambda": "separation.weight",
    "separation.lambda": "separation.weight",
    "λ": "separation.weight",
    "ρ": "sam.rho",
    "ν": "loss.nu",
    "lr": "train.learning_rate",
    "train.lr": "train.learning_rate",
    "data": "data.path",
    "encoder": "encoder.name",
}
_SECTIONS = {key.partition(".")[0] for key in DESCRIPTIONS if "." in key} | {"options"}


def resolve(
    entries: Entries, method: MethodDefinition | None = None, preset_version: int = PRESET_VERSION
) -> Settings:
    """`method` spares reading the method's code again."""
    entries = {key: entry for key, entry in entries.items() if key not in _SECTIONS or entry.content}
    for key, entry in entries.items():
        require_known(key, entry)
    values = {key: _value(key, entry) for key, entry in entries.items() if not key.startswith(OPTIONS)}
    if definition := method or find_method(entries):
        base = preset(definition.base, preset_version) | definition.changes
        options = definition.resolve_options(under(entries, "options"))
    else:
        base, options = preset(values.get("method", Settings().method), preset_version), {}
    demo = DEMO if values.get("data.path") is None else {}
    try:
        settings = Settings.model_validate(nest(base | demo | values) | {"options": options})
    except ValidationError as error:
        location = [str(part) for part in error.errors()[0]["loc"]]
        key = location[0] if location[0] in entries else ".".join(location[:2])
        raise UserError(
            f"{entries[key].origin}: {key} cannot be '{entries[key]}'. It takes {DESCRIPTIONS[key]}."
        ) from None

    for keys, reason in conflicts(settings):
        with blaming(entries, *keys, "method"):
            raise UserError(reason)
    return settings


def given_format(overrides: Entries) -> str:
    """The data.format of one command. A model's own holds only for the corpus that trained it."""
    return resolve({key: entry for key, entry in overrides.items() if key == "data.format"}).data.format


def find_method(
    entries: Entries, read_method: Callable[[Path], MethodDefinition] = from_file
) -> MethodDefinition | None:
    """The method's code, or None for a preset that is settings alone."""
    if not (entry := entries.get("method")):
        return None
    name = _value("method", entry)
    with blaming(entries, "method"):
        if entry.method:
            return from_class(entry.method)
        if isinstance(name, str) and names_file(name):
            return read_method(Path(name))
        if isinstance(name, str) and name in PRESETS:
            return from_preset(name)
        raise UserError(
            f"there is no method '{entry}'.{suggestion(str(name), PRESETS)} "
            f"The methods are {', '.join(PRESETS)}, or a .py file."
        )


def require_known(key: str, entry: Entry) -> None:
    if key in _SECTIONS and re.match(r"\w+(:\S|\s*=)", str(entry)):
        raise UserError(f"{entry.origin}: '{entry}' is not a setting. Write 'key: value', with the space.")
    if key not in DESCRIPTIONS and not re.fullmatch(r"options\.\w+", key):
        raise UserError(f"{entry.origin}: there is no setting '{key}'. Did you mean '{_nearest_key(key)}'?")


@contextmanager
def blaming(entries: Entries, *keys: str) -> Iterator[None]:
    """Open any error's message with the place where the user set the first of these keys."""
    try:
        yield
    except (UserError, OSError) as error:
        origins = [entries[key].origin for key in keys if key in entries]
        raise UserError(": ".join([*origins[:1], str(error)])) from None


def _nearest_key(key: str) -> str:
    names = {full.rpartition(".")[2]: full for full in reversed(DESCRIPTIONS)}
    names |= {full: full for full in DESCRIPTIONS} | _OTHER_NAMES
    in_section = [full for full in DESCRIPTIONS if full.startswith(f"{key}.")]
    if in_section and key not in names:
        return in_section[0]
    return names[difflib.get_close_matches(key.lower(), list(names), n=1, cutoff=0)[0]]


def _value(key: str, entry: Entry) -> Any:
    """Paths become absolute here, as a trial runs in another folder than the user's."""
    is_path = key in ("data.path", "encoder.name") or (key == "method" and names_file(str(entry)))
    if not is_path or not isinstance(entry.content, str):
        return entry.value
    if not entry.content:
        raise UserError(f"{entry.origin}: {key} is empty. It takes {DESCRIPTIONS[key]}.")
    path = absolute(entry.content, entry.folder)
    is_hub_name = (
        key == "encoder.name" and not path.is_dir() and not entry.content.startswith((".", "/", "~"))
    )
    return entry.content if is_hub_name else str(path)
