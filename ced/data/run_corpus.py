"""The corpus of a run. A folder that an earlier release began keeps that release's reading of it."""

import logging
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ced.console import logging_at
from ced.data.corpus import Corpus
from ced.data.loading import load_corpus
from ced.data.readers.flaws import Findings, ReadOptions
from ced.data.sentence import READER_VERSION
from ced.errors import UserError
from ced.files import Json

logger = logging.getLogger(__name__)


def reader_version(runs: Iterable[Json]) -> int:
    """The one for a folder with these run.json. Its runs all share it, so that they stay comparable."""
    return min((run.get("reader_version", 1) for run in runs), default=READER_VERSION)


def load_run_corpus(
    path: Path | None, rule: str, unlisted: str, options: ReadOptions, version: int
) -> Corpus:
    """`version` is the folder's. What that reader cannot read, no run of the folder can have begun with."""

    def load(own: ReadOptions) -> Corpus:
        return load_corpus(path, rule, Findings(options=own), unlisted=unlisted)

    as_begun = None
    if version < READER_VERSION and options.format == "auto":
        with logging_at(logging.ERROR), suppress(UserError):
            as_begun = load(replace(options, types=None, version=version))
    if as_begun is None:
        return load(options)
    with suppress(UserError):
        if (corpus := load(options)).data_hash == as_begun.data_hash:
            return corpus
    logger.warning(
        "This folder was begun by an earlier release, which read the corpus in another way and may have "
        "misread it. The folder keeps that reading. For today's, use a new --out."
    )
    return as_begun
