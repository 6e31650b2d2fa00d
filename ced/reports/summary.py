"""The sentences that open a comparison: what was run, and what is best."""

from pathlib import PurePath

from ced.data.candidates import scoring_note
from ced.reports.comparison import Comparison
from ced.reports.document import Number, Row, counted
from ced.reports.row_names import ENCODER


def corpus_name(comparison: Comparison) -> str:
    path = comparison.manifest.config.data.path
    return PurePath(path).name if path else "demo corpus"


def protocol(comparison: Comparison) -> Row:
    manifest = comparison.manifest
    is_stream = comparison.task_count > 1
    facts: Row = {
        "corpus": corpus_name(comparison),
        "data hash": manifest.data_hash,
        "tasks": comparison.task_count,
        "negatives": manifest.config.tasks.negatives if is_stream else None,
    }
    tasks = manifest.config.tasks
    if is_stream and (tasks.shots or tasks.first_shots):
        facts["shots"] = f"{tasks.first_shots or 'all'} sentences a type first, then {tasks.shots or 'all'}"
    if manifest.is_outdated:
        facts["features"] = f"version {manifest.feature_version}"
    if ENCODER not in comparison.keys:
        facts[ENCODER] = str(comparison.settings[0].values[ENCODER])
    if comparison.scored:
        is_tagged = comparison.scored[0].results[0].candidates == "tags"
        facts["scored on"] = "raw text" if is_tagged else "given candidates"
    return facts


def title(comparison: Comparison) -> str:
    facts = protocol(comparison)
    how = (
        f"{facts['tasks']} tasks, {facts['negatives']} negatives" if facts["negatives"] else "joint training"
    )
    if "shots" in facts:
        how = f"{facts['tasks']} tasks, {facts['shots']}"
    if "scored on" in facts:
        how += f", scored on {facts['scored on']}"
    if "features" in facts:
        how += f", outdated features of {facts['features']}"
    return f"{facts['corpus']}: {how}"


def description(comparison: Comparison) -> str:
    facts, manifest = protocol(comparison), comparison.manifest
    sentences = [f"{counted(len(manifest.types), 'type')}, data hash {manifest.data_hash}."]
    if manifest.config.data.path is None:
        sentences.append("The demo corpus is model-labelled.")
    if comparison.scored:
        sentences.append(scoring_note(comparison.scored[0].results[0].candidates))
    if ENCODER in facts:
        sentences.append(f"The encoder is {facts[ENCODER]}.")
    return " ".join(sentences)


def warnings(comparison: Comparison) -> list[str]:
    if not (failing := [setting for setting in comparison.scored if setting.unlearnt_tasks]):
        return []
    first, others = failing[0], len(failing) - 1
    return [
        f"Warning: a run of {first.name} did not learn task {', '.join(map(str, first.unlearnt_tasks))}"
        + f", and {counted(others, 'other setting')} left a task unlearnt too" * bool(others)
        + ". The table new-and-old has F1 on each task's new types."
    ]


def verdict(comparison: Comparison) -> str:
    ranked, shared = comparison.ranked, len(comparison.ranking.shared_repeats)
    if not ranked:
        return "No setting has finished all its runs, so none is chosen."
    best = ranked[0]
    scores = [result.test_f1[-1] for result in best.results]
    opening = f"Best on dev of {len(ranked):,} settings" if len(ranked) > 1 else "The only complete setting"
    score = (
        f"{opening}: {best.name}, with test F1 {Number.mean_of(scores)} over {counted(len(scores), 'run')}"
    )
    if (test := best.test_f1).interval:
        over = "orders, seeds and documents" if test.covers_documents else "orders and seeds only"
        low, high = test.interval
        sentences = [f"{score} (95% interval {low:.2f} to {high:.2f}), which covers {over}."]
    else:
        sentences = [f"{score}, too few for a confidence interval."]
    sentences += filter(None, [comparison.ranking.verdict])
    if not shared:
        sentences.append("No order and seed is common to all the settings, so the ranking may mislead.")
    elif any(len(setting.finished) > shared for setting in ranked):
        sentences.append(
            f"The settings differ in their orders or seeds, and are ranked on the {shared} that all have."
        )
    if unranked := len(comparison.rivals) - len(ranked):
        sentences.append(
            f"The ranking leaves out {counted(unranked, 'setting')} whose runs have not all finished."
        )
    return " ".join(sentences)
