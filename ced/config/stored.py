"""Settings as they are stored: reading those of any release, and the defaults that a stored run began with.

A run.json holds the run's `config`, and under `replaced_defaults` the default of each key that has another
value there. So a stored run depends on no default or preset of today, and these are free to change.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import BeforeValidator, ValidationError

from ced.config.keys import flatten, nest
from ced.config.schema import Settings
from ced.files import Json

_RELEASED = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_bytes())
# The value of each key that a stored config lacks.
IMPLIED = flatten(_RELEASED["settings"])


def upgrade_settings(config: Any) -> Any:
    """A stored `config` of any release, in today's keys and values. Validation reports any damage."""
    try:
        return nest(IMPLIED | flatten(config))
    except (AttributeError, TypeError):
        return config


StoredSettings = Annotated[Settings, BeforeValidator(upgrade_settings)]


def read_settings(config: Any) -> Settings:
    return Settings.validate(upgrade_settings(config))


def replaced_defaults(settings: Settings, defaults: Mapping[str, Any]) -> Json:
    values = settings.flat()
    return {key: default for key, default in defaults.items() if values[key] != default}


class StoredRuns:
    """What the runs in an output folder began with. `read` gives their run.json, and is called once."""

    def __init__(self, read: Callable[[], Iterable[Json]]):
        self._read = read

    @cached_property
    def runs(self) -> list[Json]:
        """One run for each method, encoder and set of versions. A sweep may have thousands of runs."""
        kinds: dict[str, Json] = {}
        for run in self._read():
            versions = [run.get(f"{kind}_version") for kind in ("preset", "reader", "feature")]
            kind = (_kind(run), _config(run).get("encoder.revision"), _is_released(run), versions)
            kinds.setdefault(repr(kind), run)
        return list(kinds.values())

    @cached_property
    def default_method(self) -> str:
        """The method of a config that names none."""
        for run in self.runs:
            return (IMPLIED | _recorded_defaults(run))["method"]
        return Settings().method

    def defaults(self, method: str, base: str, changes: Json, is_demo: bool) -> Json:
        """The defaults that this method's runs began with, by dotted key, or nothing if it has no runs.

        `method` is a preset's name or the hash of a user's code, which makes `changes` to the preset `base`.
        """
        if (run := next(filter(_is_released, self.runs), None)) is not None and base in _RELEASED["presets"]:
            values = IMPLIED | {"encoder.neighbours": "auto"} | _RELEASED["presets"][base]
            if run.get("preset_version", 1) == 1:
                values |= {"background.size": 0, "data.unlisted": "content_words"}
            return values | changes | (_RELEASED["demo"] if is_demo else {})
        return next((_recorded_defaults(run) for run in self.runs if _kind(run) == (method, is_demo)), {})


def _is_released(run: Json) -> bool:
    """Whether the run is from before run.json had `replaced_defaults`."""
    return "replaced_defaults" not in run


def _config(run: Json) -> Json:
    return flatten(run["config"]) if isinstance(run.get("config"), dict) else {}


def _kind(run: Json) -> tuple[str | None, bool]:
    """What a run's defaults depend on: its method, and whether it is on the demo corpus."""
    config = _config(run)
    return run.get("method_hash") or config.get("method"), config.get("data.path") is None


def _recorded_defaults(run: Json) -> Json:
    """The defaults that a run began with. If they cannot be read, it is reported as different or damaged."""
    try:
        return read_settings(nest(_config(run) | run["replaced_defaults"])).flat()
    except (KeyError, TypeError, ValidationError):
        return {}
