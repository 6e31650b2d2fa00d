"""The papers' scores, shown only beside runs on their corpus and protocol, each paper in its own table."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePath
from typing import Any

import yaml

from ced.console import show_value
from ced.data.groups import PUBLISHED_ORDERS, Groups, published_groups
from ced.files import Json
from ced.reports.comparison import Comparison, RunGroup
from ced.reports.document import Number, Row, Table, mark_best
from ced.reports.row_names import ENCODER, Values, preset_values
from ced.reports.run_info import RunResult
from ced.reports.score_tables import in_task_columns, task_cells, transfer_cells

_TASKS = len(PUBLISHED_ORDERS[0])
# A run that differs from a paper's row only in these is still that method, tuned.
_TUNABLE = {
    *("train.epochs", "train.min_steps", "train.patience", "train.early_stopping", "train.batch_size"),
    *("train.learning_rate", "train.rate_schedule", "train.weight_decay", "train.epsilon"),
    *("train.keep_optimizer", "train.precision", "encoder.precision", "scores.forward_transfer"),
    *("sam.rho", "sam.mode", "loss.nu", "prompts.token_budget"),
    *("loss.replay_temperature", "loss.soften_student"),
    *("generator.ratio", "generator.components", "generator.mix", "generator.epochs"),
    *("separation.margin", "separation.weight", "separation.spans"),
}
# But a change to or from these values removes or adds a component. No cosine exceeds a margin of 1.
_OFF = {"sam.mode": "none", "sam.rho": 0, "separation.weight": 0, "separation.margin": 1, "train.epochs": 0}
# A run stores these as they were resolved, so they are compared with the paper and not with the preset.
_RESOLVED = ("method", ENCODER, "encoder.layers")


@cache
def published_scores() -> Json:
    return yaml.safe_load(Path(__file__).with_name("published.yaml").read_text("utf-8"))


def published(comparison: Comparison) -> Iterator[Table]:
    groups = set(_as_published(comparison.manifest.task_types))
    key = next((key for key in published_scores()["corpora"] if groups == set(published_groups(key))), None)
    if key is None or not comparison.scored:
        return
    corpus = published_scores()["corpora"][key]
    eligible = [
        setting for setting in comparison.rivals + comparison.bounds if _follows_protocol(setting, key)
    ]
    faults = list(_mismatches(comparison.scored[0].results[0], corpus))
    if not eligible:
        faults.append(f"no setting has finished the five orders with {published_scores()['encoder']}")
    if faults:
        note = (
            f"None are shown, as these runs do not match the papers' {corpus['name']}: {'; '.join(faults)}."
        )
        yield Table("Published scores", [], [note])
        return
    for paper in published_scores()["papers"]:
        notes = ["Scores are test micro-F1 in percent, averaged over five task orders."]
        notes += [paper["note"], corpus["note"]]
        rows = _rows(paper, key, eligible)
        yield Table(f"{corpus['name']} in {paper['name']}", rows, notes, working=["row"])


def _mismatches(result: RunResult, corpus: Json) -> Iterator[str]:
    if (negatives := result.config.tasks.negatives) != "oracle":
        yield f"the negatives are {negatives}, not oracle"
    if result.config.tasks.first_shots or (result.config.tasks.shots and len(result.task_types) > 1):
        yield "the tasks are few-shot"
    if result.candidates != corpus["candidates"]:
        yield f"the candidates are {result.candidates}, not {corpus['candidates']}"
    for size in corpus["sizes"]:
        found = sum(getattr(result.counts[split], size["of"]) for split in size["splits"])
        if abs(found - size["count"]) > corpus["tolerance"] * size["count"]:
            yield f"there are {found:,} {size['of']} in {' + '.join(size['splits'])}, not {size['count']:,}"


def _follows_protocol(setting: RunGroup, corpus: str) -> bool:
    groups = published_groups(corpus)
    five = {tuple(groups[index] for index in order) for order in PUBLISHED_ORDERS}
    orders = [_as_published(result.task_types) for result in setting.results]
    is_balanced = set(orders) == five and len({orders.count(order) for order in five}) == 1
    return (
        not setting.lacking
        and PurePath(setting.manifest.config.encoder.name).name == published_scores()["encoder"]
        and (is_balanced or len(setting.manifest.task_types) == 1)
    )


def _rows(paper: Json, corpus: str, eligible: list[RunGroup]) -> list[Row]:
    """The paper's rows with the best of the `eligible` reruns. An ablation is shown only if it was rerun."""
    rows: list[Row] = []
    shown, bounds = [], []
    for entry in paper["rows"]:
        start = len(rows)
        rerun = next((setting for setting in eligible if _reruns(setting, entry)), None)
        if rerun or "changes" not in entry:
            rows.append(_paper_row(entry["name"], entry[corpus]))
        if rerun:
            rows.append(_own_row(rerun, rerun.name))
            shown.append(rerun)
        if preset_values(entry["method"])["tasks.joint"]:
            bounds += rows[start:]
    if (best := eligible[0]) not in shown:
        rows.append(_own_row(best, _full_name(best)))
        bounds += rows[-1:] * best.manifest.config.tasks.joint
    mark_best([row for row in rows if row not in bounds], [*in_task_columns([], _TASKS), "BWT", "FWT"])
    return rows


def _reruns(setting: RunGroup, entry: Json) -> bool:
    return setting.method == entry["method"] and not _departures(setting, entry.get("changes", {}))


def _departures(setting: RunGroup, changes: Values) -> Values:
    """The values that make a setting another method than its preset with these changes."""
    config, expected = setting.manifest.config, {**preset_values(setting.method), **changes}

    def departs(key: str, value: Any) -> bool:
        is_switch = key in _OFF and _OFF[key] in (value, expected.get(key))
        is_tuning = key in _TUNABLE and key not in changes and not is_switch
        return key not in _RESOLVED and value != expected.get(key, value) and not is_tuning

    values = {**setting.values, "tasks.joint": config.tasks.joint}
    found = {key: value for key, value in values.items() if departs(key, value)}
    if config.encoder.layers != (published_scores()["layer"],):
        found["encoder.layers"] = str(list(config.encoder.layers))
    return found


def _full_name(setting: RunGroup) -> str:
    """The row's name, with the values that set it apart from the paper's method."""
    if setting.label or not preset_values(setting.method):
        return setting.name
    changes = {
        key: value for key, value in _departures(setting, {}).items() if f" {key}=" not in setting.name
    }
    return " ".join([setting.name, *(f"{key}={show_value(value)}" for key, value in changes.items())])


def _paper_row(name: str, scores: Json) -> Row:
    cells = [Number(f1) for f1 in scores["f1"]]
    if by_order := Number.mean_of(scores.get("by_order", [])):
        cells[-1] = Number(cells[-1].value, spread=by_order.spread)
    transfer = {key: Number(scores[key], "+.1f") if key in scores else None for key in ("BWT", "FWT")}
    return {"method": name, "source": "paper", "row": None, **in_task_columns(cells, _TASKS), **transfer}


def _own_row(setting: RunGroup, name: str) -> Row:
    cells = task_cells(setting, _TASKS) | transfer_cells(setting)
    return {"method": name, "source": "here", "row": setting.row, **cells}


def _as_published(tasks: Groups) -> Groups:
    """Spell types as the papers do: Life:Die, where DyGIE++ writes Life.Die."""
    return tuple(tuple(name.replace(".", ":") for name in task) for task in tasks)
