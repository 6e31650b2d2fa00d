"""A corpus that is given as objects, written to files for the length of one call.

So records are read just as a file is, with the same checks, and a run stores a path as it always does.
"""

import json
import os
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any

from ced.config.entries import require_shallow
from ced.data.readers.arrow import records_of
from ced.data.readers.flaws import STAGED_NAME
from ced.data.readers.split_names import ROLE_OF_WORD
from ced.errors import UserError, is_collection, short_repr
from ced.files import absolute, digest

_WHAT_FITS = "Give a path, a list of records, a Dataset, or a dict with one of those for train, dev and test."


class StagedCorpora(ExitStack):
    """Gives each corpus a path. The scratch files last until the `with` block ends."""

    @cached_property
    def _folder(self) -> str:
        return self.enter_context(tempfile.TemporaryDirectory(prefix="ced-"))

    def path(self, corpus: Any) -> Path:
        if isinstance(corpus, str | os.PathLike):
            return absolute(corpus)
        if isinstance(corpus, Mapping) and corpus and all(map(_names_split, corpus)):
            files = {f"{name.lower()}.jsonl": _json_lines(records) for name, records in corpus.items()}
        else:
            files = {"": _json_lines(_rows(corpus) if isinstance(corpus, Mapping) else corpus)}
        root = Path(self._folder, f"records-{digest(files)}" + ".jsonl" * ("" in files)).resolve()
        for file, lines in files.items():
            (root / file).parent.mkdir(exist_ok=True)
            (root / file).write_text(lines)
        return root

    def settings(self, given: Any, prefix: str = "") -> Any:
        """Copy a config, a sweep or overrides, with a path in place of a corpus given as data.path."""
        if prefix.rstrip(".").split(".")[-2:] == ["data", "path"] and given is not None:
            if prefix.startswith("grid.") and isinstance(given, list | tuple):
                return [self.settings(own, "data.path") for own in given]
            return given if isinstance(given, str | os.PathLike) else self.path(given)
        if isinstance(given, Mapping):
            require_shallow(prefix.count("."), f"the setting '{prefix.partition('.')[0]}'")
            return {key: self.settings(value, f"{prefix}{key}.") for key, value in given.items()}
        return given


def corpus_id(path: Path) -> str:
    """Return the hash by which a model knows its training corpus. Staged records are known by content."""
    return digest(path.name if STAGED_NAME.fullmatch(path.name) else str(path))


def _names_split(key: object) -> bool:
    return isinstance(key, str) and key.lower() in ROLE_OF_WORD


def _rows(columns: Mapping[Any, Any]) -> list[dict[Any, Any]]:
    """Turn a dict of columns, such as a Dataset's slice, into records."""
    lengths = {len(column) if isinstance(column, list) else None for column in columns.values()}
    if len(lengths) != 1 or None in lengths:
        raise UserError(f"a dict with the keys {short_repr(list(columns))} is no corpus. {_WHAT_FITS}")
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _json_lines(records: Any) -> str:
    if isinstance(records, Mapping) or not is_collection(records):
        raise UserError(f"{short_repr(records)} holds no records. {_WHAT_FITS}")
    lines = []
    for number, record in enumerate(records_of(records), start=1):
        try:
            if not isinstance(record, Mapping):
                raise TypeError("it is no dict")
            lines.append(json.dumps(dict(record), default=_plain) + "\n")
        except (TypeError, ValueError, RecursionError) as error:
            raise UserError(
                f"record {number} is {short_repr(record)}, which cannot be read ({error}). Give each text "
                'as a dict, such as {"text": "Steam scalded him.", "label": [[6, 13, "Injure"]]}.'
            ) from None
    return "".join(lines)


def _plain(value: Any) -> Any:
    """Convert a value for JSON: NumPy's become Python's, and any other, such as a date, a string."""
    return value.tolist() if hasattr(value, "tolist") else str(value)
