"""A stored run's settings as a config: its run.json, or the best.yaml of a sweep."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from pydantic import ValidationError

from ced.config.entries import Entries, read_config, read_overrides
from ced.config.keys import Config
from ced.config.presets import DEMO, PRESETS
from ced.config.relevance import ignored_keys
from ced.config.resolve import defaults_of
from ced.config.schema import Settings
from ced.config.stored import read_settings
from ced.errors import UserError
from ced.files import Json, as_path, read_text

# A sweep sets these for each trial, and they would not suit another machine or sweep.
_SET_BY_SWEEPS = ("train.device", "wandb.group")


def read_config_or_run(config: Config) -> Entries:
    """A config, or the settings in a run's run.json or result.json."""
    if isinstance(config, Mapping) or (path := as_path(config)).suffix != ".json":
        return read_config(config)
    run = None
    with suppress(ValueError, RecursionError):  # `read_config` names the line.
        run = json.loads(read_text(path))
    if not (isinstance(run, dict) and {"identity", "config"} <= run.keys()):
        return read_config(path)
    return as_entries(config_of(run, str(path)), str(path))


def settings_of(run: Json, origin: str) -> Settings:
    try:
        return read_settings(run["config"])
    except ValidationError:
        raise UserError(f"{origin}: its settings are damaged, or from a later release of ced.") from None


def config_of(run: Json, origin: str) -> Json:
    """The fewest dotted keys that give this run again, so that an override acts as it would have on it."""
    settings = settings_of(run, origin)
    values = settings.flat()
    if settings.method in PRESETS:
        defaults = defaults_of(PRESETS[settings.method], is_demo=settings.data.path is None)
        keys = {key for key, value in values.items() if value != defaults.get(key)}
    else:
        keys = set(run.get("replaced_defaults", values))
    if settings.data.path is None:  # Another data.path would otherwise change the encoder under its revision.
        keys |= DEMO.keys()
    keys = keys.difference(ignored_keys(settings), _SET_BY_SWEEPS) | {"method"}
    return {key: value for key, value in values.items() if key in keys}


def as_entries(values: Json, origin: str) -> Entries:
    return {key: replace(entry, origin=origin) for key, entry in read_overrides(values).items()}
