"""The next step after a sweep: best.yaml for `ced train`, and the sweep that `--top` makes of the best."""

import logging
from collections.abc import Iterable
from contextlib import suppress
from itertools import count, islice

import yaml

from ced.config.entries import Entries
from ced.config.reuse import as_entries, config_of, settings_of
from ced.errors import UserError
from ced.files import Json
from ced.models.encoder_spec import find_encoder
from ced.sweeps.axes import Choices
from ced.sweeps.spec import SweepSpec, build_sweep
from ced.sweeps.status import sweep_status
from ced.sweeps.storage.sweep_folder import SweepFolder

logger = logging.getLogger(__name__)

BEST_CONFIG = "best.yaml"
_HEADER = (
    "# The sweep's best setting on dev, with the order and seed of its best run. `ced train` takes it.\n"
)


def write_best_config(folder: SweepFolder, summary: Json) -> str | None:
    """Store the config of the run that made `best_model`. Returns where it is, or None if there is none."""
    run = summary["best_model"] and summary["best_model"].removesuffix("/model")
    if not run:
        return None
    config = config_of(folder.run_at(run), run)
    content = (_HEADER + yaml.safe_dump(config, sort_keys=False, default_flow_style=None)).encode()
    if folder.storage.read(BEST_CONFIG) != content:
        folder.storage.write(BEST_CONFIG, content)
    return folder.storage.location(BEST_CONFIG)


def top_sweep(source: SweepFolder, top: int, overrides: Entries) -> SweepSpec:
    """A sweep of each comparison's best settings in the same orders, by default on as many new seeds."""
    status, origin = sweep_status(source), str(source)
    best = [row for row in status["ranking"] if row["rank"] <= top]
    if (most := max((row["rank"] for row in best), default=0)) < top:
        raise UserError(
            f"--top {top} needs that many settings in one ranking, and {source} has {most}. Lower it, or "
            "finish more of them: run that sweep again, with scheduler=none if it was a race."
        )
    if status["state"] != "ended":
        logger.warning("The sweep in %s has not ended, so its best settings may yet change.", source)
    runs = [source.run_at(row["folders"][0]) for row in best]
    configs, values = [config_of(run, origin) for run in runs], [settings_of(r, origin).flat() for r in runs]
    if overrides.keys() & {"encoder.name", "grid.encoder.name"}:
        for config, own in zip(configs, values, strict=True):
            _unpin_encoder(config, own)
    # The base has what they all set alike. Each setting has its axes' values, and whatever else it sets.
    base = {key: value for key, value in configs[0].items() if all(own.get(key) == value for own in configs)}
    cells = [
        {key: own[key] for key in (*row["values"], *config) if key in row["values"] or key not in base}
        for row, config, own in zip(best, configs, values, strict=True)
    ]

    trials = [trial for trial in status["trials"] if any(trial["folder"] in row["folders"] for row in best)]
    seeds = _distinct(trial["seed"] for trial in trials)
    orders = _distinct(t["values"]["tasks.order"] for t in trials if "tasks.order" in t["values"])
    grid = {"tasks.order": orders} if orders else {}
    grid["seed"] = list(islice((seed for seed in count(1) if seed not in seeds), len(seeds)))
    entries = as_entries({"base": base, "grid": grid, "names": source.manifest().get("names", {})}, origin)
    spec = build_sweep(entries, overrides, origin, [as_entries(cell, origin) for cell in cells])

    axis = spec.grid.get("seed")
    given = axis.values if isinstance(axis, Choices) else [spec.base["seed"]]
    if reused := [str(seed) for seed in given if str(seed) in map(str, seeds)]:
        logger.warning(
            "The settings were chosen on seed %s, so its scores are not free of luck.", ", ".join(reused)
        )
    return spec


def _unpin_encoder(config: Json, values: Json) -> None:
    """Suit a run's config and values to another encoder, which has other revisions and another depth."""
    config.pop("encoder.revision", None)
    with suppress(UserError):  # The encoder has moved, and the override says where to.
        depth = find_encoder(values["encoder.name"], values["encoder.revision"]).depth
        values["encoder.layers"] = [f"{layer}/{depth}" for layer in values["encoder.layers"]]
        if "encoder.layers" in config:
            config["encoder.layers"] = values["encoder.layers"]


def _distinct(values: Iterable[object]) -> list[object]:
    return list({repr(value): value for value in values}.values())
