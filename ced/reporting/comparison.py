"""Which runs may be averaged, which settings may be compared, and which of them is best on dev."""

import logging
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from ced.reporting.naming import Namer, Values, distinguishing_keys, short_names
from ced.reporting.records import FinishedRun, Repeat, Result, Run, RunManifest

logger = logging.getLogger(__name__)

_LONGEST_LABEL = 40


@dataclass(eq=False)
class RunGroup:
    """Runs that differ in nothing but their order and seed."""

    values: Values
    manifest: RunManifest
    finished: dict[Repeat, FinishedRun] = field(default_factory=dict)
    lacking: list[Run] = field(default_factory=list)
    name: str = ""
    row: int = 0

    @property
    def method(self) -> str:
        return str(self.values["method"])

    @property
    def results(self) -> list[Result]:
        return [run.result for run in self.finished.values()]

    @property
    def label(self) -> str:
        """Short enough for a legend."""
        return self.name if len(self.name) <= _LONGEST_LABEL else f"{self.method} (row {self.row})"


class Comparison:
    """The settings on one corpus with the same tasks and negatives, and the joint runs that bound them."""

    def __init__(self, rivals: list[RunGroup], bounds: list[RunGroup]):
        self.manifest = rivals[0].manifest
        # The mean of a setting that lacks a run would not compare.
        complete = [setting for setting in rivals if not setting.lacking]
        repeats = [set(setting.finished) for setting in complete]
        self.shared_repeats: set[Repeat] = set.intersection(*repeats) if repeats else set()
        self.ranked = sorted(complete, key=self.dev_f1, reverse=True)
        self.rivals = self.ranked + sorted((s for s in rivals if s.lacking), key=_by_dev)
        self.bounds = sorted(bounds, key=_by_dev)
        self.settings = self.rivals + self.bounds

        values = [setting.values for setting in self.settings]
        self.keys = distinguishing_keys(values)
        for row, (setting, name) in enumerate(zip(self.settings, short_names(values), strict=True), start=1):
            setting.row = row
            setting.name = f"{name} (joint)" if setting in bounds and "joint" not in setting.method else name

    @property
    def task_count(self) -> int:
        return len(self.manifest.task_types)

    @property
    def scored(self) -> list[RunGroup]:
        """The rivals that have a result, best first."""
        return [setting for setting in self.rivals if setting.finished]

    def alike(self, setting: RunGroup) -> list[Result]:
        """A ranked setting's results in the orders and seeds that all share, or if there are none, in all."""
        return [r for r in setting.results if r.repeat in self.shared_repeats] or setting.results

    def dev_f1(self, setting: RunGroup) -> float:
        return fmean(result.dev_f1[-1] for result in self.alike(setting))

    def featured(self, most: int) -> list[tuple[RunGroup, FinishedRun]]:
        """The best setting of each method, or the best two of the only one, each with a run to look into.

        The runs have one order and seed where they can, and are not picked by their scores.
        """
        settings = best_of_each_method(self.scored)[:most]
        settings = settings if len(settings) > 1 else self.scored[: min(2, most)]
        leader = settings[0].finished if settings else {}
        shared = [repeat for repeat in leader if all(repeat in setting.finished for setting in settings)]
        return [(s, s.finished[shared[0] if shared else next(iter(s.finished))]) for s in settings]


def best_of_each_method(settings: Sequence[RunGroup]) -> list[RunGroup]:
    """Of settings that are given best first."""
    best: dict[str, RunGroup] = {}
    for setting in settings:
        best.setdefault(setting.method, setting)
    return list(best.values())


def without_copies(runs: Sequence[Run]) -> list[Run]:
    """A run that lies in two folders counts once, and where it is finished."""
    kept: dict[Hashable, Run] = {}
    for run in sorted(runs, key=lambda run: run.status != "finished"):
        first = kept.setdefault(run.identity, run)
        if run.status == "finished" and first.folder.resolve() != run.folder.resolve():
            logger.info("%s is the same run as %s, and is not counted again.", run.folder, first.folder)
    return list(kept.values())


def compare(runs: Sequence[Run]) -> list[Comparison]:
    known = sorted(((run, run.manifest) for run in runs if run.manifest), key=lambda pair: _sequence(pair[1]))
    namer = Namer([manifest for _, manifest in known])
    streams: dict[Hashable, list[tuple[Run, RunManifest]]] = defaultdict(list)
    joint: dict[Hashable, list[tuple[Run, RunManifest]]] = defaultdict(list)
    documents = {m.data_hash: m.documents_hash for _, m in known if m.documents_hash}
    for run, manifest in known:
        if len(manifest.task_types) == 1:
            joint[_test_set(manifest)].append((run, manifest))
        else:
            streams[_protocol(manifest, documents)].append((run, manifest))

    comparisons = []
    for members in streams.values():
        bounds = _settings(joint.get(_test_set(members[0][1]), []), namer)
        comparisons.append(Comparison(_settings(members, namer), bounds))
    bounded = {_test_set(comparison.manifest) for comparison in comparisons}
    return comparisons + [Comparison(_settings(joint[key], namer), []) for key in joint if key not in bounded]


def _settings(members: list[tuple[Run, RunManifest]], namer: Namer) -> list[RunGroup]:
    settings: dict[Hashable, RunGroup] = {}
    for run, manifest in members:
        values = namer.values(manifest)
        setting = settings.setdefault(frozenset(values.items()), RunGroup(values, manifest))
        if run.status == "finished" and isinstance(manifest, Result):
            setting.finished[manifest.repeat] = FinishedRun(run.folder, manifest)
        else:
            setting.lacking.append(run)
    return list(settings.values())


def _protocol(manifest: RunManifest, documents: Mapping[str, str]) -> Hashable:
    """A run of format 1 may not record its documents. It then has those of the other runs."""
    tasks = manifest.config.tasks
    dealt = tasks.negatives == "disjoint" and (manifest.documents_hash or documents.get(manifest.data_hash))
    return (
        manifest.data_hash,
        frozenset(manifest.task_types),
        tasks.negatives,
        dealt,
        tasks.first_shots,
        tasks.shots,
    )


def _test_set(manifest: RunManifest) -> Hashable:
    return manifest.data_hash, frozenset(manifest.types)


def _sequence(manifest: RunManifest) -> tuple[str, int]:
    return str(manifest.config.tasks.order), manifest.config.seed


def _by_dev(setting: RunGroup) -> tuple[bool, float]:
    return bool(setting.lacking), -fmean([result.dev_f1[-1] for result in setting.results] or [-1])
