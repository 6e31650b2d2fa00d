"""The tables of a comparison's scores, and of the runs that have none."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from ced.console import show_value
from ced.data.groups import Groups
from ced.reporting.comparison import Comparison, RunGroup
from ced.reporting.document import Cell, Number, Row, Table, counted
from ced.reporting.naming import Value, common_changes
from ced.reporting.records import Run
from ced.reporting.significance import LEVEL, MIN_RUNS, PairedTest, confidence_interval, paired_tests

# With more keys than this, as in an ablation, names are shorter than a column for each.
_MAX_KEY_COLUMNS = 8


def scores(comparison: Comparison) -> Iterator[Table]:
    rows = [
        _heading_cells(comparison, setting)
        | {"runs": len(setting.finished)}
        | task_cells(setting, comparison.task_count)
        | {
            "dev F1": Number.mean_of(result.dev_f1[-1] for result in setting.results),
            **transfer_cells(setting),
            "seconds": _mean_seconds(setting),
            "lacks": tally(setting.lacking) or None,
        }
        for setting in comparison.settings
    ]
    notes = [
        "Test micro-F1 in percent: mean ± standard deviation over orders and seeds. Rows are in order of dev "
        "F1 after the last task, and test F1 decides nothing."
    ]
    for method, changes in common_changes([setting.values for setting in comparison.settings]).items():
        if unseen := [f"{k}={show_value(v)}" for k, v in changes.items() if k not in _columns(comparison)]:
            notes.append(f"Unlike its preset, {method} has {', '.join(unseen)}.")
    if comparison.bounds:
        notes.append("A joint row learns all types at once. It is a bound, and is not ranked.")
    if any(row["lacks"] for row in rows):
        notes.append("A row that lacks runs shows the mean of those that finished, and is not ranked.")
    if comparison.scored and comparison.task_count > 1:
        notes.append("BWT is the mean change in F1 on a task's types from when they were learnt to the end.")
        notes.append(
            "FWT is the mean gain on a new task's types over a fresh model that learns that task alone."
            if any(row["FWT"] for row in rows)
            else "Forward transfer was not measured: set scores.forward_transfer=true."
        )
    if hardware := _hardware(comparison):
        notes.append(f"Seconds are a mean run's, without encoding, on {'; or '.join(hardware)}.")
    yield Table("Test F1 after each task", rows, notes, best=0 if len(comparison.ranked) > 1 else None)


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
    rows = []
    for setting in comparison.scored:
        finals = [result.test_f1[-1] for result in setting.results]
        by_order = {
            heading: Number.mean_of(r.test_f1[-1] for r in setting.results if r.task_types == tasks)
            for tasks, heading in sorted(headings.items(), key=lambda item: item[1])
        }
        rows.append(
            _heading_cells(comparison, setting)
            | by_order
            | {"mean": Number.mean_of(finals), **_interval_cells(confidence_interval(finals), ".2f")}
        )
    note = f"Seeds are averaged within an order. The interval is Student's, and needs {MIN_RUNS} runs."
    yield Table("Final test F1 by order", rows, [note])


def tests(comparison: Comparison) -> Iterator[Table]:
    if not comparison.ranked or len(comparison.scored) < 2:
        return
    best, *others = comparison.scored
    outcomes = paired_tests([_differences(setting, best) for setting in others])
    title = f"Paired tests against row 1, {best.name}"
    if (most := max(test.pairs for test in outcomes)) < MIN_RUNS:
        note = (
            f"Too few runs to tell the settings apart: a test needs {MIN_RUNS} runs in matching orders "
            f"and seeds, and there are at most {most}. Add tasks.order or seed to the grid."
        )
        yield Table(title, [], [note])
        return
    rows = [
        _heading_cells(comparison, setting)
        | {"pairs": test.pairs, "difference": _number(test.difference, "+.2f")}
        | _interval_cells(test.interval, "+.2f")
        | {"p": _number(test.p, ".2g"), "corrected p": _number(test.corrected_p, ".2g")}
        | {"verdict": _verdict(test)}
        for setting, test in zip(others, outcomes, strict=True)
    ]
    made = counted(sum(test.p is not None for test in outcomes), "test")
    notes = [
        "Each row's final test F1 minus row 1's, in two-sided t-tests over matching orders and seeds. A "
        f"verdict needs p below {LEVEL} after Benjamini and Hochberg's correction for {made}; the intervals "
        "are not corrected.",
        "All runs share one test set, so this measures the noise of orders and seeds, not that of the text.",
    ]
    yield Table(title, rows, notes)


def unfinished(runs: Sequence[Run]) -> Iterator[Table]:
    rows: list[Row] = [
        {"status": run.status, "trial": run.trial or None, "detail": run.detail, "folder": str(run.folder)}
        for run in sorted(runs, key=lambda run: run.status)
        if run.status != "finished"
    ]
    if rows:
        yield Table("Runs without a result", rows, ["These are in no mean, ranking or test."])


def tally(runs: Iterable[Run]) -> str:
    return ", ".join(f"{count:,} {status}" for status, count in Counter(r.status for r in runs).items())


def task_cells(setting: RunGroup, task_count: int) -> Row:
    by_task = zip(*(result.test_f1 for result in setting.results), strict=True)
    return in_task_columns([Number.mean_of(scores) for scores in by_task], task_count)


def in_task_columns(cells: Sequence[Cell], task_count: int) -> Row:
    """A joint run's one score belongs under the last task."""
    padded = [*[None] * (task_count - len(cells)), *cells]
    return {f"task {number}": cell for number, cell in enumerate(padded, start=1)}


def transfer_cells(setting: RunGroup) -> Row:
    return {
        "BWT": Number.mean_of((result.backward_transfer for result in setting.results), "+z.2f"),
        "FWT": Number.mean_of((result.forward_transfer for result in setting.results), "+z.2f"),
    }


def _columns(comparison: Comparison) -> list[str]:
    return comparison.keys if len(comparison.keys) <= _MAX_KEY_COLUMNS else []


def _heading_cells(comparison: Comparison, setting: RunGroup) -> Row:
    if len(comparison.keys) > _MAX_KEY_COLUMNS:
        return {"row": setting.row, "method": setting.name}
    method = setting.method + " (joint)" * setting.name.endswith(" (joint)")
    cells = {key: _value_cell(setting.values.get(key)) for key in comparison.keys}
    return {"row": setting.row, "method": method, **cells}


def _value_cell(value: Value) -> Cell:
    if isinstance(value, bool | str):
        return show_value(value)
    return Number(value, "g") if isinstance(value, float) else value


def _mean_seconds(setting: RunGroup) -> Cell:
    mean = Number.mean_of(result.seconds for result in setting.results)
    return mean and Number(mean.value, ".1f")


def _hardware(comparison: Comparison) -> list[str]:
    tasks = (task for setting in comparison.settings for result in setting.results for task in result.tasks)
    kinds = (sorted(task.hardware.items()) for task in tasks)
    return sorted({", ".join(f"{key} {value}" for key, value in kind) for kind in kinds})


def _differences(setting: RunGroup, reference: RunGroup) -> list[float]:
    return [
        run.result.test_f1[-1] - reference.finished[repeat].result.test_f1[-1]
        for repeat, run in setting.finished.items()
        if repeat in reference.finished
    ]


def _verdict(test: PairedTest) -> str:
    if test.pairs < MIN_RUNS or test.difference is None:
        return "too few runs to tell"
    if test.corrected_p is None:
        return "no spread to test"
    if test.corrected_p >= LEVEL:
        return "no clear difference"
    return "better" if test.difference > 0 else "worse"


def _interval_cells(interval: tuple[float, float] | None, style: str) -> Row:
    low, high = interval or (None, None)
    return {"95% low": _number(low, style), "95% high": _number(high, style)}


def _number(value: float | None, style: str) -> Cell:
    return None if value is None else Number(value, style)
