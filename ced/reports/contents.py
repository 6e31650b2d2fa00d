"""The parts that a report can have, and the sections that they make."""

import logging
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from ced.errors import UserError
from ced.reports import case_study, summary, tables
from ced.reports.comparison import Comparison, compare, without_copies
from ced.reports.document import Figure, Section, Table, counted
from ced.reports.figures import diagnostics, grid, progress, search
from ced.reports.labels import Label
from ced.reports.published import published
from ced.reports.records import Run

logger = logging.getLogger(__name__)

Builder = Callable[[Comparison], Iterator[Table | Figure]]

# In the order shown.
_PARTS: Mapping[str, Builder] = {
    "f1-by-task": progress.f1_by_task,
    "scores": tables.scores,
    "orders": tables.orders,
    "tests": tables.tests,
    "published": published,
    "forgetting": progress.forgetting,
    "search": search.curve,
    "importance": search.importance,
    "axes": grid.axes,
    "pairs": grid.pairs,
    "losses": diagnostics.losses,
    "types": diagnostics.types,
    "features": diagnostics.features,
    "disagreements": case_study.disagreements,
    "confusions": case_study.confusions,
}
FIGURES = ("f1-by-task", "forgetting", "search", "importance", "axes", "pairs", "losses", "types", "features")
TABLES = (*(name for name in _PARTS if name not in FIGURES), "unfinished")


def sections(
    runs: Sequence[Run], names: Collection[str], labels: Sequence[Label] = (), rare_below: int | None = None
) -> list[Section]:
    """A section for each comparison, and one that accounts for every run."""
    runs = without_copies(runs)
    comparisons = compare(runs, labels, rare_below)
    found = [
        Section(
            (f"{number}. " if len(comparisons) > 1 else "") + summary.title(comparison),
            [summary.description(comparison), summary.verdict(comparison)],
            summary.protocol(comparison),
            [(name, part) for name in _PARTS if name in names for part in _build(name, comparison)],
        )
        for number, comparison in enumerate(comparisons, start=1)
    ]
    account = f"{counted(len(runs), 'run')}: {tables.tally(runs)}."
    if unplaced := sum(run.manifest is None for run in runs):
        account += f" {unplaced:,} of them belong to no row yet, so the best setting may change."
    lacking = [("unfinished", table) for table in tables.unfinished(runs) if "unfinished" in names]
    return [*found, Section("Runs", [account], parts=lacking)]


def _build(name: str, comparison: Comparison) -> list[Table | Figure]:
    """A lost file costs only the part that needs it."""
    try:
        return list(_PARTS[name](comparison))
    except UserError as error:
        logger.warning("The part '%s' is left out: %s", name, error)
        return [Table(f"Left out: {name}", [], [str(error)])]
