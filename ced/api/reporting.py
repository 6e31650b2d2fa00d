"""The calls that read finished experiments."""

from collections.abc import Iterable, Mapping
from typing import Any

from ced.api import arguments
from ced.api.arguments import PathLike
from ced.errors import UserError, is_collection
from ced.files import absolute, as_path

# From each name to the settings that select its rows, or strings such as "Ours: method=mine.py".
RowNames = Mapping[str, Mapping[str, Any] | str] | Iterable[str]


def report(
    *folders: PathLike,
    format: str | None = None,
    out: PathLike | None = None,
    only: Iterable[str] = (),
    figures: PathLike | None = None,
    figure_format: str = "svg",
    names: RowNames = (),
    columns: Iterable[str] = (),
    caption: str | None = None,
    label: str | None = None,
    rare_below: int | None = None,
    against: str | None = None,
) -> str:
    """Return the report on all runs and sweeps in these folders, and write it to the file `out` if given.

    `format` is "terminal", "markdown", "latex", "csv" or "html"; by default `out`'s suffix decides. `only`
    names the tables and figures to keep. `figures` is a folder to write each figure to, as "svg", "pdf" or
    "png". `names` names and orders the rows, as in {"Ours": {"method": "mine.py"}}. `columns` chooses a
    table's columns, and `caption` and `label` are a LaTeX table's. A type is rare if it has fewer training
    mentions than `rare_below`; by default the rarest quarter are. The paired tests compare with the best on
    dev, or with `against`: a row's name, or its method if it has none. A run without a result raises nothing,
    and is listed. Raises `UserError` for bad input.
    """
    from ced.reports.build import make_report
    from ced.reports.row_labels import read_labels

    file, folder = (None if path is None else absolute(path) for path in (out, figures))
    _require_report_input(folders, rare_below)
    for argument, text in (("caption", caption), ("label", label), ("against", against)):
        if not isinstance(text, str | None):
            raise UserError(f"`{argument}` must be a string, not {type(text).__name__}.")
    chosen = [word.strip() for text in arguments.names("columns", columns) for word in text.split(",")]
    return make_report(
        folders,
        format,
        file,
        arguments.names("only", only),
        folder,
        figure_format,
        labels=read_labels(names),
        columns=[word for word in chosen if word],
        caption=caption,
        label=label,
        rare_below=rare_below,
        against=against,
    )


def results(
    folders: PathLike | Iterable[PathLike],
    by: str = "run",
    *,
    names: RowNames = (),
    rare_below: int | None = None,
) -> list[dict[str, Any]]:
    """Return the finished runs in these folders as flat, unrounded records for `pandas.DataFrame`.

    `names` and `rare_below` are as in `report`. Raises `UserError` for bad input. Each record has its run's
    `name`, `method`, `order`, `seed`, `folder` and settings. `by` says what gets a record:

    - "task": each `task` of each run, with `dev_f1`, `test_f1`, `test_precision`, `test_recall`, `macro_f1`
      and `rare_f1`.
    - "run": each run, with its last task's scores, `backward_transfer`, `forward_transfer` and `seconds`.
    - "type": each `type` after a run's last task, with `test_f1`, `test_precision`, `test_recall`, `correct`,
      `predicted`, `gold`, `training_mentions`, `rare` and `learnt_in_task`.
    """
    from ced.reports.reading import read_runs
    from ced.reports.results import LEVELS, records
    from ced.reports.row_labels import read_labels

    given: list[Any] = list(folders) if is_collection(folders) else [folders]
    _require_report_input(given, rare_below)
    arguments.require_among("kind of record", by, tuple(LEVELS))
    return records(read_runs(given), by, read_labels(names), rare_below)


def _require_report_input(folders: Iterable[PathLike], rare_below: int | None) -> None:
    for folder in folders:
        as_path(folder)
    if rare_below is not None:
        arguments.require_count("limit for rare types", rare_below)
