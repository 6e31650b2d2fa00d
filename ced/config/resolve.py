"""From what the user wrote to checked settings. Later wins: defaults, preset, demo, file, overrides."""

import difflib
import re
from collections.abc import Mapping
from functools import cache
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError

from ced.config.entries import Entries, Entry, blaming
from ced.config.keys import nest
from ced.config.own_code import OPTIONS, is_custom, names_file
from ced.config.presets import CODE, DEMO, PRESETS
from ced.config.schema import DESCRIPTIONS, Option, Settings
from ced.config.section import Number
from ced.config.validation import require_compatible
from ced.errors import UserError, suggestion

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
# By the type of an option's default.
OPTION_KINDS: dict[type, tuple[Any, str]] = {
    bool: (bool, "true or false"),
    int: (int, "a whole number, like its default"),
    float: (Number, "a number"),
    str: (str, "text"),
}


def resolve(entries: Entries, defaults: Settings | None = None) -> Settings:
    """Check the entries, and fill in the other keys from `defaults`, or else from the named preset."""
    entries = {key: entry for key, entry in entries.items() if key not in _SECTIONS or entry.content}
    for key, entry in entries.items():
        require_known(key, entry)
    if defaults is None:
        defaults = Settings().replace(defaults_of(PRESETS[preset_name(entries)], uses_demo(entries)))
    values, method = {}, str(entries.get("method", defaults.method))
    has_code = method in CODE or is_custom(method)
    for key, entry in entries.items():
        if not key.startswith(OPTIONS):
            values[key] = value_of(key, entry)
        elif has_code:  # `ignored_keys` tells of an option that was given to any other method.
            values[key] = _option(key, entry, defaults.options, method)
    try:
        settings = defaults.replace(values)
    except ValidationError as error:
        location = [str(part) for part in error.errors()[0]["loc"]]
        key = location[0] if location[0] in entries else ".".join(location[:2])
        if key not in entries:  # A preset is wrong, and not the user.
            raise
        raise UserError(
            f"{entries[key].origin}: {key} cannot be '{entries[key]}'. It takes {DESCRIPTIONS[key]}."
        ) from None
    require_compatible(entries, settings)
    return settings


def defaults_of(preset: Mapping[str, Any], is_demo: bool) -> dict[str, Any]:
    """The value of every key that the user does not set."""
    return Settings.validate(nest({**preset, **(DEMO if is_demo else {})})).flat()


def uses_demo(entries: Entries) -> bool:
    return "data.path" not in entries or entries["data.path"].content is None


def preset_name(entries: Entries) -> str:
    name = str(entries.get("method", Settings().method))
    if name not in PRESETS:
        with blaming(entries, "method"):
            raise UserError(
                f"there is no method '{name}'.{suggestion(name, PRESETS)} "
                f"The methods are {', '.join(PRESETS)}, or a .py file."
            )
    return name


def given_format(overrides: Entries) -> str:
    """The data.format of one command. A model's own holds only for the corpus that trained it."""
    return resolve({key: entry for key, entry in overrides.items() if key == "data.format"}).data.format


def require_known(key: str, entry: Entry) -> None:
    if key in _SECTIONS and re.match(r"\w+(:\S|\s*=)", str(entry)):
        raise UserError(f"{entry.origin}: '{entry}' is not a setting. Write 'key: value', with the space.")
    if key not in DESCRIPTIONS and not re.fullmatch(r"options\.\w+", key):
        raise UserError(f"{entry.origin}: there is no setting '{key}'. Did you mean '{_nearest_key(key)}'?")


def _nearest_key(key: str) -> str:
    names = {full.rpartition(".")[2]: full for full in reversed(DESCRIPTIONS)}
    names |= {full: full for full in DESCRIPTIONS} | _OTHER_NAMES
    in_section = [full for full in DESCRIPTIONS if full.startswith(f"{key}.")]
    if in_section and key not in names:
        return in_section[0]
    return names[difflib.get_close_matches(key.lower(), list(names), n=1, cutoff=0)[0]]


def value_of(key: str, entry: Entry) -> Any:
    """The entry's value. A path is made absolute, as a trial runs in another folder than the user's."""
    is_path = key in ("data.path", "encoder.name") or (key == "method" and names_file(str(entry)))
    if not is_path or not isinstance(entry.content, str):
        return entry.value
    if not entry.content:
        raise UserError(f"{entry.origin}: {key} is empty. It takes {DESCRIPTIONS[key]}.")
    is_hub_name = (
        key == "encoder.name" and not entry.path.is_dir() and not entry.content.startswith((".", "/", "~"))
    )
    return entry.content if is_hub_name else str(entry.path)


def _option(key: str, entry: Entry, defaults: Mapping[str, Option], method: str) -> Option:
    if (name := key.removeprefix(OPTIONS)) not in defaults:
        known = list(defaults)
        hint = suggestion(name, known) or f" Its options are: {', '.join(known) or 'none'}."
        raise UserError(f"{entry.origin}: {method} has no option '{name}'.{hint}")
    kind, described = OPTION_KINDS[type(defaults[name])]
    try:
        return _validator(kind).validate_python(entry.value)
    except ValidationError:
        raise UserError(f"{entry.origin}: {key} cannot be '{entry}'. It takes {described}.") from None


@cache
def _validator(kind: Any) -> TypeAdapter[Option]:
    return TypeAdapter(kind, config=ConfigDict(allow_inf_nan=False))
