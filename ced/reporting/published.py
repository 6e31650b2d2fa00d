"""The papers' scores, shown only beside runs on their corpus and protocol, each paper in its own table."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePath

import yaml

from ced.data.groups import PUBLISHED_ORDERS, Groups, published_groups
from ced.files import Json
from ced.reporting.comparison import Comparison, RunGroup
from ced.reporting.document import Number, Row, Table
from ced.reporting.naming import preset_values
from ced.reporting.records import Result
from ced.reporting.tables import in_task_columns, task_cells, transfer_cells

# A run that differs from a paper's row only in these is still that method, tuned.
_TUNABLE = (
    *("train.", "encoder.", "scores.", "sam.rho", "sam.mode", "loss.nu", "loss.replay_temperature"),
    *("generator.ratio", "generator.components", "generator.mix", "generator.epochs", "method"),
    *("separation.margin", "separation.weight", "separation.spans", "prompts.token_budget"),
)


@cache
def published_scores() -> Json:
    return yaml.safe_load(Path(__file__).with_name("published.yaml").read_text("utf-8"))


def published(comparison: Comparison) -> Iterator[Table]:
    groups = set(_as_published(comparison.manifest.task_types))
    key = next((key for key in published_scores()["corpora"] if groups == set(published_groups(key))), None)
    if key is None or not comparison.scored:
        return
    corpus = published_scores()["corpora"][key]
    eligible = [setting for setting in comparison.settings if _follows_protocol(setting, key)]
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
        notes = [f"Test micro-F1, the mean of five orders. {paper['note']}", corpus["note"]]
        yield Table(f"{corpus['name']} in {paper['name']}", _rows(paper, key, eligible), notes)


def _mismatches(result: Result, corpus: Json) -> Iterator[str]:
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
    """`eligible` is in order of dev F1. A paper's ablation is shown only if it was rerun."""
    rows, shown = [], []
    for entry in paper["rows"]:
        rerun = next((setting for setting in eligible if _reruns(setting, entry)), None)
        if rerun or "changes" not in entry:
            rows.append(_paper_row(entry["name"], entry[corpus]))
        if rerun:
            rows.append(_own_row(rerun))
            shown.append(rerun)
    return rows if eligible[0] in shown else [*rows, _own_row(eligible[0])]


def _reruns(setting: RunGroup, entry: Json) -> bool:
    changes, config = entry.get("changes", {}), setting.manifest.config
    expected = {**preset_values(entry["method"]), **changes}
    return (
        setting.method == entry["method"]
        and config.encoder.layers == (published_scores()["layer"],)
        and config.tasks.joint == expected["tasks.joint"]
        and all(
            value == expected[key]
            for key, value in setting.values.items()
            if key in changes or not key.startswith(_TUNABLE)
        )
    )


def _paper_row(name: str, scores: Json) -> Row:
    cells = [Number(f1) for f1 in scores["f1"]]
    if by_order := Number.mean_of(scores.get("by_order", [])):
        cells[-1] = Number(cells[-1].value, spread=by_order.spread)
    transfer = {key: Number(scores[key], "+.1f") if key in scores else None for key in ("BWT", "FWT")}
    return {"method": name, "source": "paper", **in_task_columns(cells, len(PUBLISHED_ORDERS[0])), **transfer}


def _own_row(setting: RunGroup) -> Row:
    cells = task_cells(setting, len(PUBLISHED_ORDERS[0])) | transfer_cells(setting)
    return {"method": setting.name, "source": f"here, row {setting.row}", **cells}


def _as_published(tasks: Groups) -> Groups:
    """DyGIE++ writes Life.Die for Life:Die."""
    return tuple(tuple(name.replace(".", ":") for name in task) for task in tasks)
