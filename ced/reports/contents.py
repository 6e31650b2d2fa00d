"""The parts that a report can have, and the sections that they make."""

import logging
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial

from ced.errors import UserError, short_repr
from ced.reports import case_study, score_tables, search_tables, summary
from ced.reports.comparison import Comparison, compare, without_copies
from ced.reports.document import Figure, ReportSection, Table, counted
from ced.reports.figures import diagnostics, hyperparameters, parallel, progress, searches
from ced.reports.published import published
from ced.reports.row_labels import Label
from ced.reports.run_info import Run

logger = logging.getLogger(__name__)

Builder = Callable[[Comparison], Iterator[Table | Figure]]

# In the order shown.
_PARTS: Mapping[str, Builder] = {
    "ranking": score_tables.ranking,
    "effects": search_tables.effects,
    "parallel": parallel.coordinates,
    "f1-by-task": progress.f1_by_task,
    "scores": score_tables.scores,
    "orders": score_tables.orders,
    "new-and-old": score_tables.new_and_old,
    "tests": score_tables.paired,
    "hyperparameters": search_tables.hyperparameters,
    "published": published,
    "forgetting": progress.forgetting,
    "search": searches.curve,
    "importance": searches.importance,
    "axes": hyperparameters.axes,
    "pairs": hyperparameters.pairs,
    "losses": diagnostics.losses,
    "types": diagnostics.types,
    "features": diagnostics.features,
    "disagreements": case_study.disagreements,
    "confusions": case_study.confusions,
}
FIGURES = (
    "parallel",
    "f1-by-task",
    "forgetting",
    "search",
    "importance",
    "axes",
    "pairs",
    "losses",
    "types",
    "features",
)
TABLES = (*(name for name in _PARTS if name not in FIGURES), "unfinished")


def sections(
    runs: Sequence[Run],
    names: Collection[str],
    labels: Sequence[Label] = (),
    rare_below: int | None = None,
    against: str | None = None,
) -> list[ReportSection]:
    """A section for each comparison, and one that accounts for every run."""
    runs = without_copies(runs)
    comparisons = compare(runs, labels, rare_below)
    families = list(dict.fromkeys(setting.family for own in comparisons for setting in own.rivals))
    if against is not None and against not in families:
        raise UserError(f"--against takes one of {', '.join(families)}, and not {short_repr(against)}.")
    parts: dict[str, Builder] = {**_PARTS, "tests": partial(score_tables.paired, against=against)}
    found = [
        ReportSection(
            (f"{number}. " if len(comparisons) > 1 else "") + summary.title(comparison),
            [summary.verdict(comparison), *summary.warnings(comparison), summary.description(comparison)],
            summary.protocol(comparison),
            [
                (name, part)
                for name in parts
                if name in names
                for part in _build(name, parts[name], comparison)
            ],
        )
        for number, comparison in enumerate(comparisons, start=1)
    ]
    account = f"{counted(len(runs), 'run')}: {score_tables.tally(runs)}."
    if unplaced := sum(run.manifest is None for run in runs):
        account += f" {unplaced:,} of them belong to no row yet, so the best setting may change."
    lacking = [("unfinished", table) for table in score_tables.unfinished(runs) if "unfinished" in names]
    return [*found, ReportSection("Runs", [account], parts=lacking)]


def _build(name: str, builder: Builder, comparison: Comparison) -> list[Table | Figure]:
    """Build one part, or a note in its place if a file that it needs is lost."""
    try:
        return list(builder(comparison))
    except UserError as error:
        logger.warning("The part '%s' is left out: %s", name, error)
        return [Table(f"Left out: {name}", [], [str(error)])]
