"""Settings by their dotted keys, such as `sam.rho`, or nested by section."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

# As a user gives them: key=value strings or a dict, and a file or a dict.
Overrides = Iterable[str] | Mapping[str, Any]
Config = str | os.PathLike[str] | Mapping[str, Any]


def flatten(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in nested.items():
        if isinstance(value, dict):
            flat |= flatten(value, f"{prefix}{name}.")
        else:
            flat[prefix + name] = value
    return flat


def nest(flat: Mapping[str, Any]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for key, value in flat.items():
        section, _, name = key.rpartition(".")
        (nested.setdefault(section, {}) if section else nested)[name] = value
    return nested
