"""From what the user wrote to checked settings. Later wins: defaults, preset, demo, file, overrides."""

import difflib
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ced.errors import UserError, suggestion
from ced.files import absolute
from ced.settings.conflicts import conflicts
from ced.settings.entries import Entries, Entry, under
from ced.settings.method_file import MethodFile, read_method_file
from ced.settings.presets import DEMO, PRESETS
from ced.settings.relevance import OPTIONS, names_file
from ced.settings.schema import DESCRIPTIONS, Settings, nest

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


def resolve(entries: Entries, read_method: Callable[[Path], MethodFile] = read_method_file) -> Settings:
    entries = {key: entry for key, entry in entries.items() if key not in _SECTIONS or entry.content}
    for key, entry in entries.items():
        require_known(key, entry)
    values = {key: _value(key, entry) for key, entry in entries.items() if not key.startswith(OPTIONS)}
    method, given = values.get("method", Settings().method), under(entries, "options")
    if isinstance(method, str) and names_file(method):
        with blaming(entries, "method"):
            file = read_method(Path(method))
        preset, options = file.preset, file.resolve_options(given)
    elif isinstance(method, str) and method in PRESETS:
        # A preset ignores options, so that one sweep can hold it beside a method that has them.
        preset, options = PRESETS[method], {name: str(entry) for name, entry in given.items()}
    else:
        raise UserError(
            f"{entries['method'].origin}: there is no method '{entries['method']}'."
            f"{suggestion(str(method), PRESETS)} The methods are {', '.join(PRESETS)}, or a .py file."
        )
    demo = DEMO if values.get("data.path") is None else {}
    try:
        settings = Settings.model_validate(nest(preset | demo | values) | {"options": options})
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
