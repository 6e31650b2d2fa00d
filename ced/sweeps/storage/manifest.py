"""sweep.json, which lists a sweep's trials."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal

from pydantic import BaseModel, ValidationError, model_validator

from ced.config.relevance import ignored_keys, is_bookkeeping
from ced.config.stored import read_settings
from ced.files import Json
from ced.manifests import Record
from ced.sweeps.space import Draws

SWEEP_FORMAT = 1
MANIFEST = "sweep.json"


class _Range(Record):
    kind: Literal["uniform", "loguniform", "int"]
    low: float | None = None
    high: float | None = None

    def holds(self, value: object) -> bool:
        is_known = self.low is not None and self.high is not None
        return is_known and isinstance(value, int | float) and (self.low or 0) <= value <= (self.high or 0)


class SweepManifest(Record, BaseModel):
    # The values of each identity, in the order in which the trials were proposed.
    trials: dict[str, dict[str, Any]]
    axes: list[str] = []
    tasks: dict[str, int] = {}
    search: str = "grid"
    draws: Draws = "independent"
    unproposed: int = 0
    ranges: dict[str, _Range] = {}
    # The fixed baselines that ran beside the search.
    included: frozenset[str] = frozenset()
    names: dict[str, dict[str, Any]] = {}
    wandb_group: str = ""
    # For each trial of an earlier feature version, whether its features differ from the current version's.
    outdated: dict[str, bool] = {}

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, stored: Json) -> Json:
        return {key: value for key, value in stored.items() if value is not None}


def rebuilt(runs: Mapping[str, Json]) -> Json:
    """What the begun trials' run.json files tell of a lost manifest. Its axes are the keys that vary."""
    values: dict[str, Json] = {identity: {} for identity in runs}
    manifest: Json = {"format": SWEEP_FORMAT}
    for identity, run in runs.items():
        with suppress(KeyError, ValidationError):
            settings = read_settings(run["config"])
            ignored = ignored_keys(settings)
            flat = settings.flat().items()
            values[identity] = {key: own for key, own in flat if not (key in ignored or is_bookkeeping(key))}
            names = settings.wandb
            manifest |= {
                "wandb_group": names.group,
                "wandb_project": names.project,
                "wandb_entity": names.entity,
            }
    # Two presets differ in many keys, which their names already tell.
    seen = defaultdict(set)
    for own in values.values():
        for key, value in own.items():
            seen[key, key == "method" or own["method"]].add(repr(value))
    axes = list(dict.fromkeys(key for (key, _), distinct in seen.items() if len(distinct) > 1))
    trials = {identity: {key: own[key] for key in axes if key in own} for identity, own in values.items()}
    return manifest | {"axes": axes, "trials": trials}
