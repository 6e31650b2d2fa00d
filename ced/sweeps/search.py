"""Which settings a sweep runs: a whole grid, a sample of it, or those that a search proposes as it goes."""

import logging
from collections.abc import Callable, Iterable, Mapping
from itertools import chain
from statistics import fmean
from typing import NamedTuple

from ced.errors import UserError
from ced.files import Json
from ced.sweeps import tpe
from ced.sweeps.locating import Locator
from ced.sweeps.space import Point, SearchSpace, Trial
from ced.sweeps.spec import SweepSpec
from ced.training.plan import Planner, RunPlan

logger = logging.getLogger(__name__)

MAX_TRIALS = 10_000
# After so many points in a row that bring no new run, the grid is taken to have none left.
_PATIENCE = 2000

# Gives each trial the identity under which the folder holds it.
Restore = Callable[[list[Trial]], list[Trial]]


class _Setting(NamedTuple):
    point: Point
    # Keys of `Search._trials`.
    runs: list[str]


class Search:
    """Cells that come to the same run make one trial, and count as one setting.

    `begun` has the values of each trial that the folder holds. A search goes on from those that it could
    have proposed. It keeps no other state, so what it proposes next depends only on the seed and the scores.
    """

    def __init__(
        self, sweep: SweepSpec, planner: Planner, begun: Mapping[str, Json] = {}, restore: Restore = list
    ):
        self._scheduling, self._grid = sweep.scheduling, SearchSpace(sweep, planner)
        self._trials: dict[str, Trial] = {}
        self._settings: list[_Setting] = []
        self._dev_f1: dict[str, float | None] = {}
        self._disregarded: set[str] = set()
        self._draws = self._grid.draws(self._scheduling.search_seed)
        self._wanted = (self._scheduling.samples or 0) if sweep.grid else 0
        self._require_few_enough(len(sweep.include))
        probes = self._grid.probes()

        included = [trial for cell in sweep.include for trial in self._grid.trials(cell, is_included=True)]
        if self._scheduling.search != "grid":
            self._adopt(begun, restore, {trial.plan.identity for trial in included})
        if sweep.grid:
            self._plan_ahead()
            self._grid.refuse_idle_axes([trial.plan for trial in self.trials] + probes)
        # The baselines run first, so that a report on the running sweep has them.
        self._trials = {trial.plan.identity: trial for trial in included} | self._trials
        self._trials = dict(zip(self._trials, restore(self.trials), strict=True))

    @property
    def trials(self) -> list[Trial]:
        return list(self._trials.values())

    @property
    def unproposed(self) -> int:
        """How many trials the search has yet to choose."""
        is_open = self._scheduling.search == "tpe"
        return is_open * max(0, self._wanted - len(self._settings)) * len(self._grid.repeats)

    def corpus_plans(self) -> list[RunPlan]:
        """Between them, these read every corpus that a trial may need."""
        plans = [trial.plan for trial in self.trials]
        for cell in self._grid.corpus_cells() if self.unproposed else ():
            plans.append(self._grid.plan(cell))
        return plans

    def record(self, identity: str, dev_f1: float | None) -> None:
        """A trial has ended, with this dev F1 after its last task, or else with no result."""
        self._dev_f1[identity] = dev_f1

    def disregard(self, identities: Iterable[str]) -> None:
        """The settings of these trials count as tried, but their scores do not guide the search."""
        self._disregarded.update(identities)

    def propose(self) -> list[Trial]:
        """The trials of one more setting, or none if the search is over."""
        if not self.unproposed:
            return []
        history = [
            (setting.point, self._score(setting))
            for setting in self._settings
            if self._disregarded.isdisjoint(self._trials[run].plan.identity for run in setting.runs)
        ]
        proposals = tpe.proposals(self._grid.axes, history, self._scheduling.search_seed)
        count = len(self._trials)
        self._fill(chain(proposals, self._draws), len(self._settings) + 1, self._add_if_valid)
        return self.trials[count:]

    def _score(self, setting: _Setting) -> float | None:
        """None while a run is to come. A setting that cannot be ranked counts as worse than any that can."""
        trials = [self._trials[run] for run in setting.runs]
        if any(trial.plan.identity not in self._dev_f1 for trial in trials):
            return None
        scores = [score for t in trials if (score := self._dev_f1[t.plan.identity]) is not None]
        is_bound = len(trials[0].plan.task_types) == 1 and any(
            len(other.plan.task_types) > 1 for other in self._trials.values()
        )
        return -1 if is_bound or len(scores) < len(trials) else fmean(scores)

    def _require_few_enough(self, included: int) -> None:
        grid, scheduling = self._grid, self._scheduling
        count = len(grid.single_changes()) if scheduling.one_at_a_time else grid.size
        if (cells := (min(count, self._wanted or count) + included) * len(grid.repeats)) > MAX_TRIALS:
            raise UserError(
                f"the grid has {cells:,} cells, and the limit is {MAX_TRIALS:,}. "
                "Shorten its axes, or draw fewer settings with 'samples'."
            )

    def _adopt(self, begun: Mapping[str, Json], restore: Restore, included: set[str]) -> None:
        found = list(Locator(self._grid).settings(begun.values()))
        stored = iter(restore([trial for _, trials in found for trial in trials]))
        for point, trials in found:
            identities = {next(stored).plan.identity for _ in trials}
            if identities & begun.keys() and not any(t.plan.identity in included for t in trials):
                self._add(point, trials)
        if self._settings:
            logger.info(
                "The search goes on from %d setting(s) in the folder, of the %d that 'samples' asks for.",
                *(len(self._settings), self._wanted),
            )

    def _plan_ahead(self) -> None:
        grid, scheduling = self._grid, self._scheduling
        if scheduling.search == "tpe":
            self._fill(self._draws, min(self._wanted, tpe.RANDOM_STARTS), self._add)
        elif scheduling.search == "random" or (0 < self._wanted < grid.size and not scheduling.one_at_a_time):
            self._fill(self._draws, self._wanted, self._add)
        else:
            for point in grid.single_changes() if scheduling.one_at_a_time else grid.every_point():
                if len(self._settings) < (self._wanted or MAX_TRIALS):
                    self._add(point)

    def _fill(self, points: Iterable[Point], count: int, add: Callable[[Point], bool]) -> None:
        points, misses = iter(points), 0
        while len(self._settings) < count:
            if misses > _PATIENCE or (point := next(points, None)) is None:
                logger.info("The axes have only %d distinct setting(s).", len(self._settings))
                self._wanted = len(self._settings)
                return
            misses = 0 if add(point) else misses + 1

    def _add(self, point: Point, trials: list[Trial] | None = None) -> bool:
        runs = {trial.plan.identity: trial for trial in trials or self._grid.trials(self._grid.cell(point))}
        if is_new := runs.keys().isdisjoint(self._trials):
            self._settings.append(_Setting(point, list(runs)))
        self._trials |= {identity: trial for identity, trial in runs.items() if identity not in self._trials}
        return is_new

    def _add_if_valid(self, point: Point) -> bool:
        """Two values that each passed the check may conflict. That must not end a search in mid-course."""
        try:
            return self._add(point)
        except UserError as error:
            logger.warning("A proposed setting is left out. %s", error)
            return False
