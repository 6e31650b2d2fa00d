"""Which settings a sweep runs: a whole grid, a sample of it, or those that TPE proposes as it goes."""

import logging
from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import chain, product
from statistics import fmean
from typing import NamedTuple

from ced.config.entries import Entries
from ced.data.loading import without_collection
from ced.errors import UserError
from ced.files import Json
from ced.sweeps import tpe
from ced.sweeps.space import Draws, Point, SearchSpace, Trial
from ced.sweeps.spec import SweepSpec
from ced.training.plan import Planner, RunPlan

logger = logging.getLogger(__name__)

MAX_TRIALS = 10_000
# After this many draws in a row that bring no new run, the space counts as exhausted.
_MAX_MISSES = 2000

# Gives each trial the identity under which the sweep's folder holds it.
Restore = Callable[[list[Trial]], list[Trial]]


class _Setting(NamedTuple):
    point: Point
    # Keys of `Search._trials`.
    runs: list[str]


class Search:
    """A sweep's trials so far, and its next setting. Points that come to the same runs are one setting.

    `stored` has the values of each trial that the folder holds, and a random or TPE search goes on from those
    that lie in its space. It keeps no other state, so a proposal depends only on the seed and the scores.
    """

    @without_collection()
    def __init__(
        self,
        spec: SweepSpec,
        planner: Planner,
        stored: Mapping[str, Json] = {},
        restore: Restore = list,
        draws: Draws = "sobol",
    ):
        self._scheduling, self._space = spec.scheduling, SearchSpace(spec, planner)
        self._trials: dict[str, Trial] = {}
        self._settings: list[_Setting] = []
        self._draws = self._space.draws(self._scheduling.search_seed, draws)
        self._wanted = (self._scheduling.samples or 0) if spec.grid else 0
        self._require_few_enough(len(spec.include), len(spec.chosen) or 1)
        probes = self._space.probes()

        included = [trial for cell in spec.include for trial in self._space.trials(cell, is_included=True)]
        self._included = {trial.identity for trial in included}
        if self._scheduling.search != "grid":
            self._add_stored(stored, restore)
        if spec.grid or spec.chosen:
            self._plan_ahead(spec.chosen)
            self._space.refuse_idle_axes([trial.plan for trial in self.trials] + probes)
        # The baselines run first, so that a report on the running sweep has them.
        self._trials = {trial.identity: trial for trial in included} | self._trials
        self._trials = dict(zip(self._trials, restore(self.trials), strict=True))

    @property
    def trials(self) -> list[Trial]:
        return list(self._trials.values())

    @property
    def settings(self) -> list[list[Trial]]:
        """The trials of each setting that is not also under `include`, with all orders of one seed first."""
        own = (runs for _, runs in self._settings if self._included.isdisjoint(runs))
        return [_seed_by_seed([self._trials[run] for run in runs]) for runs in own]

    @property
    def unproposed_settings(self) -> int:
        return max(0, self._wanted - len(self._settings)) if self._scheduling.search == "tpe" else 0

    @property
    def unproposed(self) -> int:
        """How many trials the search has yet to choose."""
        return self.unproposed_settings * len(self._space.repeats)

    def corpus_plans(self) -> list[RunPlan]:
        """Plans that between them read every corpus that a trial may need."""
        cells = self._space.corpus_cells() if self.unproposed else []
        return [*(trial.plan for trial in self.trials), *map(self._space.plan, cells)]

    def propose(self, dev_f1: Mapping[str, float | None], ignored: Collection[str] = ()) -> list[Trial]:
        """Add one more setting and return its trials, or none if the search is over.

        `dev_f1` has the final score of each trial that has ended, or None if it did not finish. The settings
        of the `ignored` trials count as tried, but their scores do not guide the search.
        """
        if not self.unproposed:
            return []
        has_streams = any(trial.task_count > 1 for trial in self._trials.values())
        history: list[tuple[Point, float | None]] = []
        for point, runs in self._settings:
            trials = [self._trials[run] for run in runs]
            if any(trial.identity in ignored for trial in trials):
                continue
            scores = [score for trial in trials if (score := dev_f1.get(trial.identity)) is not None]
            if not all(trial.identity in dev_f1 for trial in trials):
                history.append((point, None))
            elif len(scores) < len(trials) or (has_streams and trials[0].task_count == 1):
                history.append((point, -1))  # It will not be ranked, so it is worse than any that will.
            else:
                history.append((point, fmean(scores)))
        proposals = tpe.proposals(self._space.axes, history, self._scheduling.search_seed)
        count = len(self._trials)
        self._fill(chain(proposals, self._draws), len(self._settings) + 1, self._add_if_valid)
        return self.trials[count:]

    def _require_few_enough(self, included: int, copies: int) -> None:
        space = self._space
        count = len(space.single_changes()) if self._scheduling.one_at_a_time else space.size
        if (
            cells := (min(count, self._wanted or count) * copies + included) * len(space.repeats)
        ) > MAX_TRIALS:
            raise UserError(
                f"the grid has {cells:,} cells, and the limit is {MAX_TRIALS:,}. "
                "Shorten its axes, or draw fewer settings with 'samples'."
            )

    def _add_stored(self, stored: Mapping[str, Json], restore: Restore) -> None:
        found = list(self._space.locate(stored.values()))
        restored = iter(restore([trial for _, trials in found for trial in trials]))
        for point, trials in found:
            identities = {next(restored).identity for _ in trials}
            if identities & stored.keys() and self._included.isdisjoint(t.identity for t in trials):
                self._add(point, trials)
        if self._settings:
            logger.info(
                "The search goes on from %d setting(s) in the folder, of the %d that 'samples' asks for.",
                *(len(self._settings), self._wanted),
            )

    def _plan_ahead(self, chosen: list[Entries]) -> None:
        """Add the settings that are known before any score is."""
        space, scheduling = self._space, self._scheduling
        if chosen:
            for cell, point in product(chosen, space.every_point()):
                self._add(point, space.trials(cell | space.cell(point)))
        elif scheduling.search == "tpe":
            self._fill(self._draws, min(self._wanted, tpe.RANDOM_STARTS), self._add)
        elif scheduling.search == "random" or (
            0 < self._wanted < space.size and not scheduling.one_at_a_time
        ):
            self._fill(self._draws, self._wanted, self._add)
        else:
            for point in space.single_changes() if scheduling.one_at_a_time else space.every_point():
                if len(self._settings) < (self._wanted or MAX_TRIALS):
                    self._add(point)

    def _fill(self, points: Iterable[Point], count: int, add: Callable[[Point], bool]) -> None:
        """Add points until there are `count` settings."""
        points, misses = iter(points), 0
        while len(self._settings) < count:
            if misses > _MAX_MISSES or (point := next(points, None)) is None:
                logger.info("The axes have only %d distinct setting(s).", len(self._settings))
                self._wanted = len(self._settings)
                return
            misses = 0 if add(point) else misses + 1

    def _add(self, point: Point, trials: list[Trial] | None = None) -> bool:
        """Add the point's trials, and return whether it is a new setting."""
        runs = {trial.identity: trial for trial in trials or self._space.trials(self._space.cell(point))}
        if is_new := runs.keys().isdisjoint(self._trials):
            self._settings.append(_Setting(point, list(runs)))
        self._trials |= {identity: trial for identity, trial in runs.items() if identity not in self._trials}
        return is_new

    def _add_if_valid(self, point: Point) -> bool:
        """Skip a point whose values are each valid but conflict, so that it cannot end a running search."""
        try:
            return self._add(point)
        except UserError as error:
            logger.warning("A proposed setting is left out. %s", error)
            return False


def _seed_by_seed(trials: list[Trial]) -> list[Trial]:
    seeds = [trial.plan.settings.seed for trial in trials]
    return sorted(trials, key=lambda trial: seeds.index(trial.plan.settings.seed))
