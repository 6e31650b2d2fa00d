"""The commands as Python calls. Each imports what it needs only once its input has been checked."""

import logging
import os
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ced.errors import UserError
from ced.extension.method import CLASS_PREFIX, Method
from ced.files import absolute
from ced.settings.entries import Overrides, read_file, read_overrides

logger = logging.getLogger(__name__)

PathLike = str | os.PathLike[str]


def train(
    config: PathLike | None = None, overrides: Overrides = (), *, out: PathLike | None = None
) -> dict[str, Any]:
    """Train one run in this process, and return the content of its result.json.

    `overrides` is a list of "key=value" strings or a mapping, and wins over the config file. The same
    `out` again resumes; without one, the run gets a new folder under runs/. Raises `UserError` for bad
    input and `TrainingError` if a loss stops being finite.
    """
    from ced.runs import RunFolder
    from ced.settings.relevance import ignored_keys
    from ced.training.plan import Planner, as_stored

    entries = (read_file(Path(config)) if config else {}) | read_overrides(overrides)
    planner = Planner() if out is None else Planner(RunFolder(absolute(out)).begun_runs)
    plan = planner.plan(entries)
    for key, reason in ignored_keys(plan.settings, entries).items():
        if key in entries:
            logger.warning("%s: %s has no effect, as %s.", entries[key].origin, key, reason)
    if out is None:
        out = _new_folder(Path(config or plan.settings.method.removeprefix(CLASS_PREFIX)).stem)
    elif os.fspath(out).startswith("s3:/"):
        raise UserError("a single run is stored in a folder, and only a sweep on S3. Give --out a folder.")
    folder = absolute(out)
    (plan,) = as_stored([plan], RunFolder(folder).begun_runs())

    from ced.training.run import execute
    from ced.training.tracking import explain_syncing

    result = execute(plan, planner.corpus(plan.settings), RunFolder(folder), name=folder.name)
    explain_syncing(folder)
    return result


def sweep(
    file: PathLike, overrides: Overrides = (), *, out: PathLike | None = None, dry_run: bool = False
) -> dict[str, Any]:
    """Run the trials of a sweep file that `out` does not yet hold, and return a summary.

    `out` is a folder or s3://BUCKET/FOLDER. The summary has `folder`, `axes`, `trials` and `ranking`, and
    for a dry run `resources`. A failed trial raises nothing: its `status` is "failed", with an `error`.
    Raises `UserError` for bad input or an unfit cluster, and `TrainingError` if a trial fills the disk.
    """
    from ced.sweeping.driver import run_sweep
    from ced.sweeping.folder import SweepFolder
    from ced.sweeping.sweep_file import read_sweep

    content = read_sweep(Path(file), read_overrides(overrides))
    return run_sweep(content, SweepFolder.at(_new_folder(Path(file).stem) if out is None else out), dry_run)


def report(
    *folders: PathLike,
    format: str | None = None,
    out: PathLike | None = None,
    only: Iterable[str] = (),
    figures: PathLike | None = None,
    figure_format: str = "svg",
) -> str:
    """Return the report on all runs and sweeps in these folders, and write it to the file `out` if given.

    `format` is "terminal", "markdown", "latex", "csv" or "html"; by default `out`'s suffix decides. `only`
    names the tables and figures to keep. `figures` is a folder to write each figure to, as "svg", "pdf" or
    "png". A run without a result raises nothing, and is listed. Raises `UserError` for bad input.
    """
    from ced.reporting.driver import make_report

    file, folder = (None if path is None else absolute(path) for path in (out, figures))
    names = [only] if isinstance(only, str) else list(only)
    return make_report(folders, format, file, names, folder, figure_format)


def dashboard(sweep_folder: PathLike) -> str:
    """Save a W&B workspace for the sweep that was, or is being, written to this folder. Returns its URL."""
    from ced.sweeping.folder import SweepFolder

    folder = SweepFolder.at(sweep_folder)
    folder.storage.require_usable("sweep.json")
    if not (manifest := folder.manifest()):
        raise UserError(f"{folder} holds no sweep. Give the folder that `ced sweep` had as --out.")

    from ced.sweeping.dashboard import save_dashboard

    names = {"entity": manifest.get("wandb_entity"), "project": manifest.get("wandb_project", "ced")}
    return save_dashboard(**names, group=manifest["wandb_group"], axes=manifest["axes"])


def check(corpus: PathLike, overrides: Overrides = ()) -> dict[str, Any]:
    """Read a corpus as training would, and return its formats, splits, types, candidates and flaws.

    `usable` is False if a record cannot be read. The one override is `data.candidates`. Raises `UserError`
    if there is no corpus to describe.
    """
    from ced.data.inspection import inspect_corpus
    from ced.settings.resolve import resolve

    entries = read_overrides(overrides)
    for key, entry in entries.items():
        if key != "data.candidates":
            raise UserError(f"{entry.origin}: only data.candidates bears on checking a corpus.")
    return inspect_corpus(absolute(corpus), resolve(entries).data.candidates)


def predict(
    model: PathLike,
    source: Iterable[str] | os.PathLike[str],
    overrides: Overrides = (),
    *,
    threshold: float | None = None,
) -> Iterator[dict[str, Any]]:
    """Yield `text` and `events` for each document, as they are found.

    `source` is an iterable of texts, or the pathlib.Path of a text file or a corpus. An event has `type`,
    `trigger`, `score`, and the character offsets `start` and `end`. With a `threshold`, a span is an event if
    its likeliest type has at least that probability.
    """
    _require_probability(threshold)
    from ced.serving.inputs import read_documents

    documents = read_documents(source)

    from ced.serving.classifier import Classifier
    from ced.serving.events import find_events

    return find_events(Classifier(absolute(model), read_overrides(overrides)), documents, threshold)


def write_submission(
    model: PathLike, test_file: PathLike, overrides: Overrides = (), *, out: PathLike
) -> None:
    """Classify the candidates of MAVEN's unlabelled test file, into the zip that its leaderboard takes."""
    from ced.serving import submission
    from ced.serving.classifier import Classifier

    documents = submission.read_test_file(absolute(test_file), absolute(out))
    submission.write_submission(
        Classifier(absolute(model), read_overrides(overrides)), documents, absolute(out)
    )


def evaluate(
    model: PathLike,
    corpus: PathLike,
    overrides: Overrides = (),
    *,
    mode: str | None = None,
    threshold: float | None = None,
    errors: bool = False,
) -> dict[str, Any]:
    """Score a model on a corpus folder's test split, or on all of one file.

    `mode` is "candidates" or "text". By default it is the first if the corpus lists negatives, and the
    model does not tag words.
    `threshold` is as in `predict`. With `errors`, the result lists each wrong span with its sentence.
    """
    _require_probability(threshold)
    if mode not in (None, "candidates", "text"):
        raise UserError(f"there is no mode '{mode}'. Choose candidates or text.")
    from ced.serving import evaluation
    from ced.serving.classifier import Classifier

    classifier = Classifier(absolute(model), read_overrides(overrides))
    sentences, origin = evaluation.sentences_to_score(absolute(corpus), classifier.trained_on)
    result = {"origin": origin} | evaluation.evaluate(classifier, sentences, mode, threshold)
    return {key: value for key, value in result.items() if errors or key != "errors"}


def learn(
    model: PathLike,
    corpus: PathLike | None = None,
    overrides: Overrides = (),
    *,
    out: PathLike,
    check: PathLike | None = None,
    background: PathLike | None = None,
    fully_labelled: bool = False,
) -> dict[str, Any]:
    """Write to `out` a model that has also learnt the corpus: new types, more of known ones, and corrections.

    Returns the `folder`, all `types`, the `new_types`, the training `mentions` of each type, the number of
    spans stated to be `no_events`, and how the old types' predictions `moved`. With `check`, a corpus that
    labels the old types, it also returns their scores before and after as `check`. `background` is a file of
    unlabelled text for the model to remember. `fully_labelled` says that the corpus labels all its events.
    """
    from ced.serving import learning

    lesson, checked_on, text = (
        None if path is None else absolute(path) for path in (corpus, check, background)
    )
    return learning.learn(
        absolute(model), lesson, read_overrides(overrides), absolute(out), checked_on, text, fully_labelled
    )


def types(
    model: PathLike,
    overrides: Overrides = (),
    *,
    rename: Mapping[str, str] | None = None,
    merge: Mapping[str, str] | None = None,
    remove: Iterable[str] = (),
    out: PathLike | None = None,
) -> dict[str, Any]:
    """Return a model's `folder` and its `types`, each with its `mentions`, `task` and `learnt_as`.

    `rename` maps types to new names, and `merge` maps types to those that they become a part of. With either
    or with `remove`, the changed model is written to `out`, and is the one described.
    """
    from ced.serving.naming import edit_types

    removed = [remove] if isinstance(remove, str) else list(remove)
    folder = None if out is None else absolute(out)
    return edit_types(absolute(model), read_overrides(overrides), rename or {}, merge or {}, removed, folder)


def suggest(
    model: PathLike,
    source: Iterable[str] | os.PathLike[str],
    overrides: Overrides = (),
    *,
    count: int = 20,
    type: str | None = None,
) -> list[dict[str, Any]]:
    """Return up to `count` sentences that are worth labelling, the best first, for one `type` or for all.

    `source` is as in `predict`. Each sentence is a record that `learn` reads. Its `event_mentions` are the
    model's own, for a person to correct, and `in_doubt` has the words to look at first.
    """
    if not (isinstance(count, int) and count > 0):
        raise UserError(f"the count cannot be {count!r:.40}. Ask for 1 sentence or more.")
    from ced.serving.inputs import read_documents

    documents = read_documents(source)

    from ced.serving import suggestion
    from ced.serving.classifier import Classifier

    return suggestion.suggest(Classifier(absolute(model), read_overrides(overrides)), documents, count, type)


def verify(method: PathLike | type[Method], overrides: Overrides = ()) -> dict[str, str | None]:
    """Hold a preset, a method's file or its class to the contract of all methods, on a tiny built-in stream.

    Returns each check's name, with None if it passed and otherwise what went wrong.
    """
    from ced.verification.checks import run_checks

    return run_checks(read_overrides({"method": method}) | read_overrides(overrides))


def doctor(out: PathLike | None = None) -> list[dict[str, str]]:
    """Try this machine, or each node of the cluster that a sweep would join, and return what was found.

    Each finding has `node`, `check`, `detail`, and the `status` "ok", "warning", "failed" or "skipped".
    `out` is the folder, or s3://BUCKET/FOLDER, that a sweep is to write to. Nothing is left there.
    """
    from ced.checkup.driver import run_checkup
    from ced.sweeping.folder import SweepFolder

    return run_checkup(None if out is None else SweepFolder.at(out))


def cache(clear: bool = False) -> dict[str, Any]:
    """Return the feature cache's `folder`, and the `tables` that it holds.

    With `clear`, those that no other process uses are deleted first. They are returned as `removed`, and each
    table that is left says why in `kept_because`.
    """
    from ced.model.cache import cache_folder, list_cache, remove

    summary: dict[str, Any] = {"folder": str(cache_folder()), "tables": [], "removed": []}
    for table in list_cache():
        if not clear:
            summary["tables"].append(table)
        elif reason := remove(Path(table["file"])):
            summary["tables"].append(table | {"kept_because": reason})
        else:
            summary["removed"].append(table)
    return summary


def _require_probability(threshold: float | None) -> None:
    if threshold is not None and not 0 <= threshold <= 1:
        raise UserError(f"the threshold cannot be {threshold}. It is a probability, from 0 to 1.")


def _new_folder(stem: str) -> Path:
    folder = Path("runs") / f"{stem}-{time.strftime('%Y%m%d-%H%M%S')}"
    logger.info("The output folder is %s. To resume, give it as --out.", folder)
    return folder
