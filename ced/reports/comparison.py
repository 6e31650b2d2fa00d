"""Which runs may be averaged, which settings may be compared, and the order of their rows."""

import logging
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from ced.console import show_value
from ced.errors import UserError
from ced.reports.row_labels import Label, labels_of
from ced.reports.row_names import Namer, Values, distinguishing_keys, short_names
from ced.reports.run_files import final_test_f1
from ced.reports.run_info import FinishedRun, Repeat, Run, RunManifest, RunResult, Sweep
from ced.sweeps.analysis import Ranking
from ced.sweeps.intervals import Estimate, Measurement, estimate_f1
from ced.sweeps.protocol import protocol_hash

logger = logging.getLogger(__name__)


@dataclass(eq=False)
class RunGroup:
    """Runs that differ in nothing but their order and seed."""

    values: Values
    manifest: RunManifest
    runs: list[Run] = field(default_factory=list)
    finished: dict[Repeat, FinishedRun] = field(default_factory=dict)
    lacking: list[Run] = field(default_factory=list)
    label: Label | None = None
    name: str = ""
    row: int = 0

    @property
    def method(self) -> str:
        return str(self.values["method"])

    @property
    def results(self) -> list[RunResult]:
        return [run.result for run in self.finished.values()]

    @cached_property
    def finals(self) -> dict[Repeat, Measurement]:
        return {repeat: final_test_f1(run) for repeat, run in self.finished.items()}

    @property
    def test_f1(self) -> Estimate:
        return estimate_f1(list(self.finals.values()))

    @property
    def unlearnt_tasks(self) -> list[int]:
        return sorted({task for result in self.results for task in result.unlearnt_tasks})

    @property
    def family(self) -> str:
        """The name that it shares with the other settings of its label, or else of its method."""
        return self.label.text if self.label else self.method

    @property
    def is_baseline(self) -> bool:
        return all(run.is_baseline for run in self.runs)

    def fits(self, label: Label) -> bool:
        in_reach = label.sweep is None or any(label.sweep in run.sweeps for run in self.runs)
        return in_reach and label.fits(self.values, self.manifest)


class Comparison:
    """The settings on one corpus with the same tasks and negatives, and the joint runs that bound them."""

    def __init__(
        self,
        rivals: list[RunGroup],
        bounds: list[RunGroup],
        labels: Sequence[Label],
        runs: Mapping[str, Run],
        rare_below: int | None,
    ):
        self.manifest = rivals[0].manifest
        # All the report's runs by identity, as a sweep's trials may lie in several comparisons or in none.
        self.runs = runs
        self.rare_below = rare_below
        self.ranking = _ranking(rivals)
        self.ranked = self.ranking.best_first
        self.rivals, self.bounds = _best_first(rivals), _best_first(bounds)
        self.keys = distinguishing_keys([setting.values for setting in self.rivals + self.bounds])
        self.settings = self._named(self.rivals + self.bounds, labels)

    def _named(self, settings: list[RunGroup], labels: Sequence[Label]) -> list[RunGroup]:
        """Name and number the rows. Those with a label come first, in the labels' order."""
        namesakes = defaultdict(list)
        for setting, name in zip(settings, short_names([s.values for s in settings]), strict=True):
            is_bound = setting in self.bounds and "joint" not in setting.method
            setting.name = f"{name} (joint)" if is_bound else name
            # The caller's labels win over a sweep file's, and then the one with most keys.
            fitting = filter(setting.fits, labels)
            setting.label = max(fitting, key=lambda x: (x.sweep is None, len(x.selector)), default=None)
            if setting.label:
                namesakes[setting.label.text].append(setting)
        for text, group in namesakes.items():
            keys = ["method"] * (len({s.method for s in group}) > 1)
            keys += distinguishing_keys([setting.values for setting in group])
            has_rival = any(setting not in self.bounds for setting in group)
            for setting in group:
                details = [f"{k}={show_value(setting.values[k])}" for k in keys if k in setting.values]
                details += ["joint"] * (has_rival and setting in self.bounds)
                setting.name = f"{text} ({', '.join(details)})" if details else text
        texts = [label.text for label in labels]
        ordered = sorted(settings, key=lambda s: texts.index(s.label.text) if s.label else len(texts))
        for row, setting in enumerate(ordered, start=1):
            setting.row = row
        return ordered

    @cached_property
    def is_named(self) -> bool:
        return any(setting.label for setting in self.settings)

    @cached_property
    def sweeps(self) -> list[Sweep]:
        return _distinct(sweep for setting in self.rivals for run in setting.runs for sweep in run.sweeps)

    @property
    def task_count(self) -> int:
        return len(self.manifest.task_types)

    @property
    def scored(self) -> list[RunGroup]:
        """The rivals that have a result, best first."""
        return [setting for setting in self.rivals if setting.finished]

    def dev_f1(self, setting: RunGroup) -> float:
        return self.ranking.dev_f1(setting.results)

    def featured(self, most: int) -> list[tuple[RunGroup, FinishedRun]]:
        """The best setting of each family, or the best two of the only one, each with a run to look into.

        They are in the rows' order. The runs share an order and seed where they can, whatever they score.
        """
        settings = best_of_each_family(self.scored)[:most]
        settings = settings if len(settings) > 1 else self.scored[: min(2, most)]
        leader = settings[0].finished if settings else {}
        shared = [repeat for repeat in leader if all(repeat in setting.finished for setting in settings)]
        return [
            (s, s.finished[shared[0] if shared else next(iter(s.finished))]) for s in in_row_order(settings)
        ]


def in_row_order(settings: Sequence[RunGroup]) -> list[RunGroup]:
    return sorted(settings, key=lambda setting: setting.row)


def best_of_each_family(settings: Sequence[RunGroup]) -> list[RunGroup]:
    """The first setting of each family, from settings that are given best first."""
    best: dict[str, RunGroup] = {}
    for setting in settings:
        best.setdefault(setting.family, setting)
    return list(best.values())


def without_copies(runs: Sequence[Run]) -> list[Run]:
    """A run that lies in two folders counts once: where it is finished, and has the current features."""
    kept: dict[Hashable, Run] = {}
    for run in sorted(runs, key=lambda run: (run.status != "finished", run.is_outdated)):
        first = kept.setdefault(run.identity, run)
        if first is not run:
            kept[run.identity] = replace(first, sweeps=first.sweeps + run.sweeps)
        if run.status == "finished" and first.folder.resolve() != run.folder.resolve():
            logger.info("%s is the same run as %s, and is not counted again.", run.folder, first.folder)
    return list(kept.values())


def compare(runs: Sequence[Run], labels: Sequence[Label], rare_below: int | None) -> list[Comparison]:
    labels = [*labels, *labels_of(_distinct(sweep for run in runs for sweep in run.sweeps))]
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

    bounded = {_test_set(members[0][1]) for members in streams.values()}
    sections = [(members, joint.get(_test_set(members[0][1]), [])) for members in streams.values()]
    sections += [(members, []) for key, members in joint.items() if key not in bounded]
    by_identity = {run.identity: run for run in runs}
    comparisons = [
        Comparison(_settings(rivals, namer), _settings(bounds, namer), labels, by_identity, rare_below)
        for rivals, bounds in sections
    ]
    _require_rows(labels, [setting for comparison in comparisons for setting in comparison.settings])
    return comparisons


def _distinct(sweeps: Iterable[Sweep]) -> list[Sweep]:
    """Each sweep once, as a folder may have been given twice."""
    by_folder = {sweep.folder.resolve(): sweep for sweep in dict.fromkeys(sweeps)}
    return [by_folder[folder] for folder in sorted(by_folder)]


def _require_rows(labels: Sequence[Label], settings: Sequence[RunGroup]) -> None:
    """Refuse a label that fits no row. One from a sweep file only warns, as its trials may be to come."""
    for label in labels:
        if any(setting.fits(label) for setting in settings):
            continue
        fault = f"name '{label.text}' fits no row, as none has {label.shown_selector}."
        if label.sweep is None:
            raise UserError(f"the {fault} Report without names to see the rows and their settings.")
        logger.warning("%s: the %s", label.sweep.folder, fault)


def _settings(members: list[tuple[Run, RunManifest]], namer: Namer) -> list[RunGroup]:
    settings: dict[Hashable, RunGroup] = {}
    for run, manifest in members:
        values = namer.values(manifest)
        setting = settings.setdefault(frozenset(values.items()), RunGroup(values, manifest))
        setting.runs.append(run)
        if run.status == "finished" and isinstance(manifest, RunResult):
            setting.finished[manifest.repeat] = FinishedRun(run.folder, manifest)
        else:
            setting.lacking.append(run)
    return list(settings.values())


def _protocol(manifest: RunManifest, documents: Mapping[str, str]) -> Hashable:
    """What runs must share to be compared. One that records no documents is given the other runs'."""
    tasks = manifest.config.tasks
    dealt = tasks.negatives == "disjoint" and (manifest.documents_hash or documents.get(manifest.data_hash))
    return protocol_hash(manifest, manifest.config.flat()), dealt, manifest.is_outdated


def _test_set(manifest: RunManifest) -> Hashable:
    return manifest.data_hash, frozenset(manifest.types), manifest.is_outdated


def _sequence(manifest: RunManifest) -> tuple[str, int]:
    return str(manifest.config.tasks.order), manifest.config.seed


def _ranking(settings: Sequence[RunGroup]) -> Ranking[RunGroup, RunResult]:
    return Ranking({setting: setting.results for setting in settings if not setting.lacking})


def _best_first(settings: Sequence[RunGroup]) -> list[RunGroup]:
    """The ranked settings, then those with some of their results, and then those with none."""
    partial = Ranking(
        {setting: setting.results for setting in settings if setting.lacking and setting.finished}
    )
    return _ranking(settings).best_first + partial.best_first + [s for s in settings if not s.finished]
