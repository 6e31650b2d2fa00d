"""Bringing what earlier releases stored up to date as it is read. No stored file is changed.

Stored settings are migrated by `config/stored.py`, which lies beside their schema.

Two old ways of computing stay beside today's, as stored weights depend on them: feature version 1 in
`models/recipe.py`, and reader version 1, which is each test of `version` in `ced.data`.

Importing this file loads no torch, because exports and reports use it.
"""

import logging
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ced.console import logging_at
from ced.data.corpus import Corpus
from ced.data.loading import load_corpus
from ced.data.readers.flaws import Findings, ReadOptions
from ced.data.readers.in_memory import corpus_id
from ced.data.sentence import READER_VERSION
from ced.errors import UserError
from ced.files import Json

if TYPE_CHECKING:
    from torch import Tensor

    from ced.methods.learner import Learner

logger = logging.getLogger(__name__)


def run_manifest(stored: Json) -> Json:
    """Migrate a run.json or a result.json."""
    return {"feature_version": 1, "reader_version": 1} | stored


def model_manifest(stored: Json) -> Json:
    """Migrate a model.json. Format 1 may lack the feature version, the conventions and the checksums."""
    return {"feature_version": 1, "conventions": {}, "sha256": {}} | stored


def export_manifest(stored: Json) -> Json:
    """Migrate an export.json. Format 1 has the training corpus's path in place of its id."""
    if stored["format"] == 1 and isinstance(path := stored.get("trained_on"), str):
        return stored | {"trained_on": corpus_id(Path(path))}
    return stored


def model_weights(format: int, stored: "dict[str, Tensor]") -> "dict[str, Tensor]":
    """Migrate a model's weights. Format 3 describes the kernel's terms with other columns."""
    from ced.methods.retain.migration import with_powers

    if format == 3 and "kernel.layout" in stored:
        return stored | {"kernel.layout": with_powers(stored["kernel.layout"])}
    return stored


def model_state(format: int, stored_weights: "dict[str, Tensor]", learner: "Learner") -> None:
    """Migrate a loaded learner. Format 3 kept no labels, so they are recovered from its kernel."""
    from ced.methods.retain.migration import recover_labels

    if format == 3:
        recover_labels(learner, stored_weights.get("kernel.layout"))


def reader_version(runs: Iterable[Json]) -> int:
    """Return the version for a folder with these run.json. Its runs share it, so they stay comparable."""
    return min((run_manifest(run)["reader_version"] for run in runs), default=READER_VERSION)


def load_run_corpus(
    path: Path | None, rule: str, unlisted: str, options: ReadOptions, version: int
) -> Corpus:
    """Read the corpus as reader `version` did, because a run resumes only on the rows that it began with."""

    def load(chosen: ReadOptions) -> Corpus:
        return load_corpus(path, rule, Findings(options=chosen), unlisted=unlisted)

    old = None
    if version < READER_VERSION and options.format == "auto":
        # If the old reader refuses the corpus, no run in the folder can have begun with it.
        with logging_at(logging.ERROR), suppress(UserError):
            old = load(replace(options, types=None, version=version))
    if old is None:
        return load(options)
    with suppress(UserError):
        if (corpus := load(options)).data_hash == old.data_hash:
            return corpus
    logger.warning(
        "This folder was begun by an earlier release, which read the corpus in another way and may have "
        "misread it. The folder keeps that reading. For today's, use a new --out."
    )
    return old
