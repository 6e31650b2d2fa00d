"""The tables of a comparison's scores, and of the runs that have none."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from ced.console import show_value
from ced.data.groups import Groups
from ced.reports.comparison import Comparison, RunGroup, best_of_each_family, in_row_order
from ced.reports.document import Cell, Number, Row, SettingValue, Table, counted, mark_best
from ced.reports.row_names import Value, common_changes
from ced.reports.run_info import Run, macro_f1, rare_f1, rare_types
from ced.sweeps.intervals import LEVEL, MIN_RUNS, Estimate, Measurement, paired_tests
from ced.training.run_folder import UNLEARNT_F1

# With more keys than this, as in an ablation, names are shorter than a column for each.
_MAX_KEY_COLUMNS = 8
_LONGEST_NAME = 50
_UNLEARNT = f"A task is unlearnt if a run had under {UNLEARNT_F1} F1 on its new types, which inflates BWT."


def ranking(comparison: Comparison) -> Iterator[Table]:
    if len(settings := comparison.ranked) < 2:
        return
    order, verdicts = comparison.ranking, {True: "tied", False: "behind", None: None}
    rows: list[Row] = [
        Row({"rank": rank, "dev F1": Number(comparison.dev_f1(setting))})
        | {"on dev": "best" if rank == 1 else verdicts[order.is_tied(setting)]}
        | {"gap": None if rank == 1 else number(order.gaps[setting].mean, "+.2f")}
        | interval_cells(None if rank == 1 else order.gaps[setting].interval, "+.2f")
        | {"test F1": Number.mean_of(result.test_f1[-1] for result in order.compared(setting.results))}
        | _heading_cells(comparison, setting)
        for rank, setting in enumerate(settings, start=1)
    ]
    notes = [
        "The settings are ranked by mean dev F1 after the last task, in the orders and seeds that all have."
    ]
    column_notes = {
        "95% low": "The gap is a row's dev F1 minus the best's, and low and high are the ends of its 95% "
        f"interval. A row is tied unless a paired t-test gives p below {LEVEL} after the Benjamini-Hochberg "
        f"correction. {_coverage(order.gaps.values())}"
    }
    table = Table("The ranking on dev", rows, notes, best=0, column_notes=column_notes, working=["row"])
    yield _with_names(table, comparison, settings)


def scores(comparison: Comparison) -> Iterator[Table]:
    settings, results = comparison.settings, [r for s in comparison.settings for r in s.results]
    rare = next(filter(None, (rare_types(result, comparison.rare_below) for result in results)), {})
    rows = [
        _heading_cells(comparison, setting)
        | {"runs": len(setting.finished), "dev F1": Number.mean_of(r.dev_f1[-1] for r in setting.results)}
        | task_cells(setting, comparison.task_count)
        | {
            "macro F1": _mean_of_all([macro_f1(result) for result in setting.results]),
            "rare F1": _mean_of_all([rare_f1(result, rare) for result in setting.results]),
            **transfer_cells(setting),
            "seconds": _mean_seconds(setting),
            "unlearnt": _unlearnt_cell(setting),
            "lacks": tally(setting.lacking) or None,
        }
        for setting in settings
    ]
    ranked = [rows[setting.row - 1] for setting in comparison.ranked]
    tasks = in_task_columns([], comparison.task_count)
    mark_best(ranked, [*tasks, "macro F1", "rare F1", "dev F1", "BWT", "FWT"], lowest=["seconds"])

    counts = {len(setting.finished) for setting in comparison.scored}
    notes = [f"Scores are in percent, {_averaging(counts)}."]
    if comparison.bounds:
        notes.append("Joint training learns all types at once. It is shown for reference, and not ranked.")
    if counts - {1} and any(len(setting.finished) == 1 for setting in settings):
        notes.append("A score without a deviation is from one run.")
    column_notes = {
        "macro F1": "Macro F1 is the mean over types after the last task.",
        "rare F1": f"Rare F1 is the final micro-F1 on the {counted(len(rare), 'type')} with at most "
        f"{counted(max(rare.values(), default=0), 'training mention')}.",
        "BWT": "BWT (backward transfer) is the mean change in F1 on a task's types after they were learnt.",
        "FWT": "FWT (forward transfer) is the mean gain on a new task over learning that task alone.",
        "seconds": f"Seconds are the mean time of a run, without encoding, on {hardware(comparison)}.",
        "unlearnt": _UNLEARNT,
        "lacks": "A row that lacks runs shows the mean of those that finished, and is not ranked.",
    }
    table = Table(
        "Test micro-F1 after each task",
        rows,
        notes,
        csv_title="Test F1 after each task",
        best=comparison.ranked[0].row - 1 if len(ranked) > 1 else None,
        column_notes=column_notes,
        remarks=list(_remarks(comparison, rows)),
        working=["row", "dev F1", "seconds", *["runs"] * (len(counts) == 1)],
    )
    yield _with_names(table, comparison, settings)


def _averaging(counts: set[int]) -> str:
    if counts == {1}:
        return "from one run of each method"
    runs = f"{min(counts)} runs" if len(counts) == 1 else "runs"
    return f"as mean ± standard deviation over {runs} that differ in task order or seed"


def _remarks(comparison: Comparison, rows: Sequence[Row]) -> Iterator[str]:
    which = "Rows without a given name" if comparison.is_named else "Rows"
    if not all(setting.label for setting in comparison.settings):
        yield f"{which} are sorted by dev F1 after the last task. Test F1 is never used to choose."
    shown = [] if comparison.is_named else _columns(comparison)
    methods_with: dict[str, list[str]] = {}
    for method, changes in common_changes([setting.values for setting in comparison.settings]).items():
        if unseen := [f"{k}={show_value(v)}" for k, v in changes.items() if k not in shown]:
            methods_with.setdefault(", ".join(unseen), []).append(str(method))
    for changed, (*others, last) in methods_with.items():
        if others:
            yield f"Unlike their presets, {', '.join(others)} and {last} have {changed}."
        else:
            yield f"Unlike its preset, {last} has {changed}."
    if comparison.scored and comparison.task_count > 1 and not any(row["FWT"] for row in rows):
        yield "Forward transfer was not measured. To measure it, set scores.forward_transfer=true."


def orders(comparison: Comparison) -> Iterator[Table]:
    if all(len(setting.finished) < 2 for setting in comparison.scored):
        return
    headings: dict[Groups, str] = {}
    for result in (result for setting in comparison.scored for result in setting.results):
        if result.task_types not in headings:
            order = result.config.tasks.order
            heading = f"order {order if isinstance(order, int) else list(order)}"
            while heading in headings.values():  # The same groups may have been listed another way.
                heading += "'"
            headings[result.task_types] = heading
    rows, settings = [], in_row_order(comparison.scored)
    for setting in settings:
        finals = [result.test_f1[-1] for result in setting.results]
        by_order = {
            heading: Number.mean_of(r.test_f1[-1] for r in setting.results if r.task_types == tasks)
            for tasks, heading in sorted(headings.items(), key=lambda item: item[1])
        }
        rows.append(
            _heading_cells(comparison, setting)
            | by_order
            | {"mean": Number.mean_of(finals), **interval_cells(setting.test_f1.interval, ".2f")}
        )
    ranked = [row for row, setting in zip(rows, settings, strict=True) if not setting.lacking]
    mark_best(ranked, [*headings.values(), "mean"])
    table = Table(
        "Final test F1 in each task order",
        rows,
        ["Scores are micro-F1 in percent, averaged over seeds. ± gives the standard deviation."],
        column_notes={
            "95% low": "Low and high are the ends of the mean's 95% confidence interval. "
            + _coverage(setting.test_f1 for setting in settings)
        },
        working=["row"],
        csv_title="Final test F1 by order",
    )
    yield _with_names(table, comparison, settings)


def new_and_old(comparison: Comparison) -> Iterator[Table]:
    if comparison.task_count < 2 or not (settings := in_row_order(comparison.scored)):
        return
    rows = []
    for setting in settings:
        row = _heading_cells(comparison, setting)
        by_task = [
            [run.new_and_old(task) for run in setting.results] for task in range(comparison.task_count)
        ]
        for part, kind in enumerate(("new", "old")):
            for task in range(part, comparison.task_count):
                scores = (both[part] for both in by_task[task])
                row[f"{kind} {task + 1}"] = Number.mean_of(score.f1 for score in scores if score.gold)
        rows.append(row | {"unlearnt": _unlearnt_cell(setting)})
    notes = [
        "New N is test micro-F1 after task N on the types that it brought, and old N on the earlier types."
    ]
    table = Table(
        "F1 on new and old types", rows, notes, column_notes={"unlearnt": _UNLEARNT}, working=["row"]
    )
    yield _with_names(table, comparison, settings)


def paired(comparison: Comparison, against: str | None = None) -> Iterator[Table]:
    """Compare methods on test F1. Each enters with its best setting on dev, so that test chooses none.

    They are compared with the family `against` if it has a result here, and otherwise with the best on dev.
    """
    if not comparison.ranked or len(comparison.scored) < 2:
        return
    if len(entrants := best_of_each_family(comparison.scored)) < 2:
        note = "One method's settings are compared on dev, in the ranking. To test some, give each a --name."
        yield Table("Paired tests", [], [note])
        return
    reference = next((setting for setting in entrants if setting.family == against), entrants[0])
    others = in_row_order([setting for setting in entrants if setting is not reference])
    outcomes = paired_tests([_differences(setting, reference) for setting in others])
    title = f"Paired tests against {reference.name}" + ", the best on dev" * (reference is entrants[0])
    if (most := max(test.runs for test in outcomes)) < MIN_RUNS:
        note = (
            f"Too few runs to tell the settings apart: a test needs {MIN_RUNS} runs in matching orders "
            f"and seeds, and there are at most {most}. Add tasks.order or seed to the grid."
        )
        yield Table(title, [], [note])
        return
    rows = [
        _heading_cells(comparison, setting)
        | {"pairs": test.runs, "difference": number(test.mean, "+.2f")}
        | interval_cells(test.interval, "+.2f")
        | {"p": number(test.p, ".2g"), "corrected p": number(test.corrected_p, ".2g")}
        | {"verdict": _verdict(test)}
        for setting, test in zip(others, outcomes, strict=True)
    ]
    made = counted(sum(test.p is not None for test in outcomes), "test")
    notes = [
        f"The difference is a row's final test F1 minus that of {reference.name}. Two-sided t-tests pair the "
        f"runs that have the same task order and seed. A difference counts as clear if p is below {LEVEL} "
        f"after the Benjamini-Hochberg correction for {made}.",
        f"Each method enters with its best setting on dev. {_coverage(outcomes)}",
    ]
    column_notes = {"95% low": "Low and high are the ends of the uncorrected 95% confidence interval."}
    csv_title = f"Paired tests against row {reference.row}, {reference.name}"
    table = Table(title, rows, notes, column_notes=column_notes, working=["row"], csv_title=csv_title)
    yield _with_names(table, comparison, others)


def unfinished(runs: Sequence[Run]) -> Iterator[Table]:
    # A race drops most of its trials before they begin.
    begun = [run for run in runs if run.status != "stopped" or run.dev_f1 or run.folder.exists()]
    rows: list[Row] = [
        {"status": run.status, "trial": run.trial or None, "detail": run.detail, "folder": str(run.folder)}
        for run in sorted(begun, key=lambda run: run.status)
        if run.status != "finished"
    ]
    notes = ["These runs count in no mean, ranking or test. The scores of stopped ones count in the effects."]
    notes += [f"Not listed: {counted(len(runs) - len(begun), 'run')} stopped before task 1."] * (
        len(begun) < len(runs)
    )
    if rows or len(begun) < len(runs):
        yield Table("Runs without a result", rows, notes)


def tally(runs: Iterable[Run]) -> str:
    return ", ".join(f"{count:,} {status}" for status, count in Counter(r.status for r in runs).items())


def task_cells(setting: RunGroup, task_count: int) -> Row:
    by_task = zip(*(result.test_f1 for result in setting.results), strict=True)
    return in_task_columns([Number.mean_of(scores) for scores in by_task], task_count)


def in_task_columns(cells: Sequence[Cell], task_count: int) -> Row:
    """Put the cells under the last tasks, which is where a joint run's one score belongs."""
    padded = [*[None] * (task_count - len(cells)), *cells]
    return {f"task {number}": cell for number, cell in enumerate(padded, start=1)}


def transfer_cells(setting: RunGroup) -> Row:
    return {
        "BWT": Number.mean_of((result.backward_transfer for result in setting.results), "+z.2f"),
        "FWT": Number.mean_of((result.forward_transfer for result in setting.results), "+z.2f"),
    }


def _columns(comparison: Comparison) -> list[str]:
    return comparison.keys if len(comparison.keys) <= _MAX_KEY_COLUMNS else []


def _with_names(table: Table, comparison: Comparison, settings: Sequence[RunGroup]) -> Table:
    names = [setting.name for setting in settings]
    is_crowded = comparison.is_named and max(map(len, names)) > _LONGEST_NAME and _columns(comparison)
    labels = [setting.family for setting in settings] if is_crowded else []
    return replace(table, names=names, keys=_columns(comparison), is_named=comparison.is_named, labels=labels)


def _heading_cells(comparison: Comparison, setting: RunGroup) -> Row:
    if len(comparison.keys) > _MAX_KEY_COLUMNS:
        return {"row": setting.row, "method": setting.method if setting.label else setting.name}
    method = setting.method + " (joint)" * (setting in comparison.bounds and "joint" not in setting.method)
    cells = {key: value_cell(setting.values.get(key)) for key in comparison.keys}
    return {"row": setting.row, "method": method, **cells}


def value_cell(value: Value) -> Cell:
    if isinstance(value, bool | str):
        return show_value(value)
    return SettingValue(value, "g") if isinstance(value, float) else value


def _mean_of_all(values: Sequence[float | None]) -> Cell:
    """The mean, or None if a run has no value: a mean of the rest would not match the row's other cells."""
    return None if None in values else Number.mean_of(values)


def _mean_seconds(setting: RunGroup) -> Cell:
    mean = Number.mean_of(result.seconds for result in setting.results)
    return mean and Number(mean.value, ".1f")


def hardware(comparison: Comparison) -> str:
    tasks = (task for setting in comparison.settings for result in setting.results for task in result.tasks)
    kinds = (sorted(task.hardware.items()) for task in tasks)
    return "; or ".join(sorted({", ".join(f"{key} {value}" for key, value in kind) for kind in kinds}))


def _differences(setting: RunGroup, reference: RunGroup) -> list[Measurement]:
    return [
        own - reference.finals[repeat] for repeat, own in setting.finals.items() if repeat in reference.finals
    ]


def _coverage(estimates: Iterable[Estimate]) -> str:
    if all(own.covers_documents for own in estimates if own.interval):
        return "The intervals cover task orders, seeds and the sampling of documents."
    return "Some runs lack scores by document, and their intervals cover task orders and seeds only."


def _unlearnt_cell(setting: RunGroup) -> Cell:
    return f"task {', '.join(map(str, tasks))}" if (tasks := setting.unlearnt_tasks) else None


def _verdict(test: Estimate) -> str:
    if test.runs < MIN_RUNS or test.mean is None:
        return "too few runs to tell"
    if test.corrected_p is None:
        return "no spread to test"
    if not test.is_clear:
        return "no clear difference"
    return "better" if test.mean > 0 else "worse"


def interval_cells(interval: tuple[float, float] | None, style: str) -> Row:
    low, high = interval or (None, None)
    return {"95% low": number(low, style), "95% high": number(high, style)}


def number(value: float | None, style: str) -> Cell:
    return None if value is None else Number(value, style)
