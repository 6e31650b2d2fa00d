"""A sweep's page under Sweeps in W&B, and the run that holds its ranking and effects.

W&B only shows the sweep, and no agent runs. Each call is made in a new process, as a driver that used W&B
would pass its helper process on to the workers. No failure here is fatal.
"""

import json
import logging
import os
import tempfile
from collections.abc import Callable
from typing import Any, TypeVar

import yaml

from ced.config.schema import WandbSettings
from ced.console import show_value
from ced.files import Json
from ced.isolation import call_in_new_process
from ced.sweeps.effects import Effect
from ced.training.tracking import FINAL_DEV_F1, credentials, end_wandb_service, group_name, harmless

logger = logging.getLogger(__name__)

T = TypeVar("T")

_ANSWER_SECONDS, _CALL_SECONDS = 10, 90
_METHODS = {"grid": "grid", "random": "random", "tpe": "bayes"}
_DISTRIBUTIONS = {"uniform": "uniform", "loguniform": "log_uniform_values", "int": "int_uniform"}
_FIND = """
query FindSweep($entity: String, $project: String, $name: String!) {
  project(name: $project, entityName: $entity) { sweep(sweepName: $name) { id } }
}"""
# `wandb.sweep` sends this too, but cannot update a sweep, prints to standard output, and may ask for a login.
_UPSERT = """
mutation UpsertSweep(
  $id: ID, $entity: String, $project: String, $config: String, $state: String, $priorRuns: JSONString
) {
  upsertSweep(input: {
    id: $id, entityName: $entity, projectName: $project, config: $config, state: $state,
    priorRunsFilters: $priorRuns
  }) { sweep { name project { entity { name } } } }
}"""


def open_page(names: WandbSettings, manifest: Json) -> str | None:
    """Register the sweep, or reopen its page. Returns its id, or None if the sweep does not log online."""
    if names.mode != "online":
        return None
    login = credentials()
    if "WANDB_API_KEY" in login and login.get("WANDB_MODE", "online") == "online":
        with harmless("W&B did not register the sweep, so its runs are only in their group"):
            name, url = call_in_new_process(_with_wandb, _register, manifest, timeout=_CALL_SECONDS)
            logger.info("W&B sweep: %s", url)
            return name
    return None


def close_page(manifest: Json, summary: Json) -> None:
    """Log the ranking and the effects, and mark the sweep as finished."""
    with harmless("W&B missed the sweep's ranking, which `ced status` still gives"):
        call_in_new_process(_with_wandb, _finish, manifest, _tables(summary), timeout=_CALL_SECONDS)


def _tables(summary: Json) -> dict[str, list[Json]]:
    ranked = summary["ranking"]
    axes = [key for key in summary["axes"] if any(key in setting["values"] for setting in ranked)]
    columns = {key: _column([setting["values"].get(key) for setting in ranked]) for key in axes}
    ranking = [
        {key: setting[key] for key in ("comparison", "rank")}
        | {key: column[n] for key, column in columns.items()}
        | {key: setting[key] for key in ("runs", "dev_f1", "tied", "test_f1")}
        | dict(zip(("test_low", "test_high"), setting["test_interval"] or (None, None), strict=True))
        for n, setting in enumerate(ranked)
    ]
    effects = [
        {key: own[key] for key in ("method", "axis", "change")}
        | dict(zip(("low", "high"), own["interval"] or (None, None), strict=True))
        | {"best_region": Effect.of(own).shown_region, "finding": Effect.of(own).finding}
        for own in summary["effects"]
    ]
    return {"ranking": ranking, "effects": effects}


def _column(values: list[Any]) -> list[Any]:
    """A column of a W&B table has one type, so any but a column of numbers becomes text."""
    if all(value is None or type(value) in (int, float) for value in values):
        return values
    return [None if value is None else show_value(value) for value in values]


def _config(manifest: Json) -> Json:
    """The sweep in W&B's terms. Its parameters are nested, as a run's config is."""
    config: Json = {"name": group_name(manifest["wandb_group"]), "method": _METHODS[manifest["search"]]}
    config |= {"metric": {"name": FINAL_DEV_F1, "goal": "maximize"}, "controller": {"type": "local"}}
    for key in manifest["axes"]:
        parameter = config
        for part in key.split("."):
            parameter = parameter.setdefault("parameters", {}).setdefault(part, {})
        if own := manifest["ranges"].get(key):
            parameter |= {"distribution": _DISTRIBUTIONS[own["kind"]], "min": own["low"], "max": own["high"]}
        else:
            values = {repr(trial[key]): trial[key] for trial in manifest["trials"].values() if key in trial}
            parameter["values"] = list(values.values()) or [None]
    return config


def _with_wandb(function: Callable[..., T], *arguments: Any) -> T:
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    os.environ.pop("WANDB_SERVICE", None)  # That is the helper process of a caller who uses W&B too.
    import wandb

    try:
        wandb.setup(wandb.Settings(silent=True))
        wandb.login(prompt=False, verify=False)
        return function(*arguments)
    except Exception as error:  # Some of W&B's errors cannot be pickled.
        raise RuntimeError(str(error)) from None
    finally:
        end_wandb_service()


def _register(manifest: Json) -> tuple[str, str]:
    import wandb

    # Runs that the group had before it was registered join the sweep too.
    earlier_runs = json.dumps({"group": group_name(manifest["wandb_group"])})
    sweep = _upsert(
        manifest, config=yaml.safe_dump(_config(manifest)), state="RUNNING", priorRuns=earlier_runs
    )
    place = f"{sweep['project']['entity']['name']}/{manifest['wandb_project']}/sweeps/{sweep['name']}"
    return sweep["name"], f"{wandb.setup().settings.app_url}/{place}"


def _finish(manifest: Json, tables: dict[str, list[Json]]) -> None:
    import wandb

    _upsert(manifest, config=yaml.safe_dump(_config(manifest)), state="FINISHED")
    if not tables["ranking"]:
        return
    # It is in the group but not in the sweep, whose charts would draw it as a setting without values.
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        wandb.init(
            name="ranking and effects",
            job_type="analysis",
            dir=folder,
            project=manifest["wandb_project"],
            entity=manifest.get("wandb_entity"),
            group=group_name(manifest["wandb_group"]),
            settings=wandb.Settings(console="off", silent=True),
        ) as run,
    ):
        run.log(
            {
                name: wandb.Table(list(rows[0]), [list(row.values()) for row in rows])
                for name, rows in tables.items()
                if rows
            }
        )


def _upsert(manifest: Json, **changes: str) -> Json:
    """Update the stored sweep. If there is none, or it was deleted in W&B, this makes one."""
    import wandb
    from wandb.apis.public.service_api import ServiceApi

    login = wandb.setup().settings
    api = ServiceApi(login, _ANSWER_SECONDS)
    place = {"project": manifest["wandb_project"], "entity": manifest.get("wandb_entity") or login.entity}
    if name := manifest.get("wandb_sweep"):
        place |= (api.execute_graphql(_FIND, place | {"name": name}).get("project") or {}).get("sweep") or {}
    return api.execute_graphql(_UPSERT, place | changes)["upsertSweep"]["sweep"]
