"""The tables of a search: what each axis does, and what a paper's appendix says of the tuning."""

from collections.abc import Iterator, Sequence

from ced.console import show_value
from ced.reports.comparison import Comparison, RunGroup
from ced.reports.document import Number, Row, Table, counted
from ced.reports.row_names import ENCODER, common_changes
from ced.reports.run_info import Sweep
from ced.reports.score_tables import hardware, interval_cells, number, value_cell
from ced.reports.swept import Swept, effects_of, levels, swept_methods

_SPACINGS = {"uniform": "uniform", "loguniform": "log-uniform", "int": "whole numbers"}
# An appendix gives these even where they are the preset's.
_ALWAYS_GIVEN = (ENCODER, "train.epochs", "train.batch_size", "train.learning_rate")


def effects(comparison: Comparison) -> Iterator[Table]:
    methods = swept_methods(comparison)
    rows: list[Row] = [
        {"method": swept.name if len(methods) > 1 else None, "axis": effect.axis}
        | {"change": number(effect.change, ".2f"), **interval_cells(effect.interval, ".2f")}
        | {"best value": value_cell(effect.best), "best region": effect.shown_region}
        | {"finding": effect.finding, "settings": effect.settings}
        for swept in methods
        for effect in effects_of(comparison, swept)
    ]
    column_notes = {
        "change": "The change is final dev F1 at an axis's best value minus that at its worst, on average "
        "over the other axes. Low and high are the ends of its 95% interval, on these dev documents. The "
        "estimate uses every score, also those of runs that were stopped early.",
        "best region": "The best region holds the values around the best that cannot be told from it.",
    }
    remarks = ["Widen an axis whose best value is at its edge."] * any(
        "edge" in str(r["finding"]) for r in rows
    )
    if rows:
        yield Table("What each axis does to dev F1", rows, column_notes=column_notes, remarks=remarks)


def hyperparameters(comparison: Comparison) -> Iterator[Table]:
    for swept in swept_methods(comparison):
        best = swept.settings[0]
        sweeps = [s for s in comparison.sweeps if any(s in run.sweeps for t in swept.tried for run in t.runs)]
        rows = [
            _searched(key, swept, sweeps) | {"chosen": value_cell(best.values.get(key))}
            for key in swept.tried_keys
        ]
        changed = common_changes([setting.values for setting in swept.tried])[swept.method]
        rows += [
            {
                "hyperparameter": key,
                "searched": None,
                "drawn": "fixed",
                "chosen": value_cell(best.values[key]),
            }
            for key in dict.fromkeys([*_ALWAYS_GIVEN, *changed])
            if key in best.values and key not in swept.tried_keys
        ]
        note, totals = _cost(swept.tried, comparison)
        choice = f"The chosen setting has the best final dev F1, over {counted(len(best.finished), 'run')}."
        yield Table(f"Hyperparameters of {swept.name}", rows, [choice, note], totals=totals)


def _searched(key: str, swept: Swept, sweeps: Sequence[Sweep]) -> Row:
    ranges = [own for sweep in sweeps if (own := sweep.manifest.ranges.get(key))]
    spans = dict.fromkeys(f"{show_value(own.low)} to {show_value(own.high)}" for own in ranges)
    # Later overrides can change a sweep's range, and a grid may lie beside it.
    values = levels(swept.tried, key)
    is_ranged = all(any(own.holds(value) for own in ranges) for value in values)
    how = [" and ".join(dict.fromkeys(_SPACINGS[own.kind] for own in ranges))] * is_ranged
    how.append(" and ".join(dict.fromkeys(map(_search_name, sweeps))) or "by hand")
    searched = "; ".join(spans) if is_ranged else ", ".join(map(show_value, values))
    return {"hyperparameter": key, "searched": searched, "drawn": ", ".join(how)}


def _search_name(sweep: Sweep) -> str:
    if sweep.manifest.search == "random":
        return "Sobol" if sweep.manifest.draws == "sobol" else "random"
    return "TPE" if sweep.is_search else "grid"


def _cost(settings: Sequence[RunGroup], comparison: Comparison) -> tuple[str, Row]:
    runs = [run for setting in settings for run in setting.runs if run.dev_f1 or run.seconds]
    finished, hours = sum(run.status == "finished" for run in runs), sum(run.seconds for run in runs) / 3600
    time = Number(hours, ".2f" if hours >= 0.1 else ".2g")
    # On S3, an unfinished trial's times are inside its checkpoint.
    about = "" if all(run.seconds for run in runs) else "at least "
    note = (
        f"The search tried {counted(len(settings), 'setting')} in {counted(len(runs), 'trial')}"
        + f", of which {finished:,} ran to the end" * (finished < len(runs))
        + f". The trials' times add up to {about}{time} hours, without encoding, on {hardware(comparison)}."
    )
    return note, {"settings": len(settings), "trials": len(runs), "finished trials": finished, "hours": time}
