"""The finished runs as flat, unrounded records, for pandas."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from ced.reports import summary
from ced.reports.comparison import Comparison, RunGroup, compare, without_copies
from ced.reports.row_labels import Label
from ced.reports.run_info import FinishedRun, Run, RunResult, macro_f1, micro_f1, rare_f1, rare_types

_Record = dict[str, Any]
_PROTOCOL = ("tasks.negatives", "tasks.joint", "tasks.first_shots", "tasks.shots")


def records(runs: Sequence[Run], by: str, labels: Sequence[Label], rare_below: int | None) -> list[_Record]:
    """One record for each run, task or type, all with the same keys.

    A setting that a run's method ignores is None.
    """
    comparisons = compare(without_copies(runs), labels, rare_below)
    keys = sorted({key for c in comparisons for s in c.settings for key in s.values} - {"method", *_PROTOCOL})
    found, seen = [], set()
    for comparison in comparisons:
        for setting in comparison.settings:
            for run in setting.finished.values():
                if run.folder in seen:  # A joint run can bound several comparisons.
                    continue
                seen.add(run.folder)
                heading, config = _heading(comparison, setting, run), run.result.config.flat()
                values = {key: config[key] for key in _PROTOCOL} | {k: setting.values.get(k) for k in keys}
                rare = rare_types(run.result, rare_below)
                found += [heading | scores | values for scores in LEVELS[by](run.result, rare)]
    return found


def _heading(comparison: Comparison, setting: RunGroup, run: FinishedRun) -> _Record:
    config = run.result.config
    return {
        "name": setting.name,
        "method": setting.method,
        "order": config.tasks.order if isinstance(config.tasks.order, int) else str(list(config.tasks.order)),
        "seed": config.seed,
        "corpus": summary.corpus_name(comparison),
        "data_hash": run.result.data_hash,
        "candidates": run.result.candidates,
        "folder": str(run.folder),
    }


def _scores(result: RunResult, rare: Mapping[str, int], task: int) -> _Record:
    return {
        "dev_f1": result.dev_f1[task],
        "test_f1": result.test_f1[task],
        "test_precision": result.tasks[task].test.precision,
        "test_recall": result.tasks[task].test.recall,
        "macro_f1": macro_f1(result, task),
        "rare_f1": rare_f1(result, rare, task),
    }


def _by_run(result: RunResult, rare: Mapping[str, int]) -> Iterator[_Record]:
    rest = result.model_dump(include={"backward_transfer", "forward_transfer", "seconds"})
    yield {"tasks": len(result.task_types), **_scores(result, rare, -1), **rest}


def _by_task(result: RunResult, rare: Mapping[str, int]) -> Iterator[_Record]:
    for task in range(len(result.task_types)):
        yield {"task": task + 1, **_scores(result, rare, task)}


def _by_type(result: RunResult, rare: Mapping[str, int]) -> Iterator[_Record]:
    learnt = {name: task for task, names in enumerate(result.task_types, start=1) for name in names}
    for name, counts in result.tasks[-1].test_by_type.items():
        yield {
            "type": name,
            "learnt_in_task": learnt.get(name),
            "training_mentions": result.training_mentions.get(name, 0),
            "rare": name in rare,
            "test_f1": micro_f1([counts]),
            "test_precision": 100 * counts.correct / max(1, counts.predicted),
            "test_recall": 100 * counts.correct / max(1, counts.gold),
            **asdict(counts),
        }


LEVELS = {"run": _by_run, "task": _by_task, "type": _by_type}
