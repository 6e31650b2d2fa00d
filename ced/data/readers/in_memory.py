"""A corpus that is given as objects, written to files for the length of one call.

So records are read just as a file is, with the same checks, and a run stores a path as it always does.
"""

import hashlib
import json
import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ced.config.entries import require_shallow
from ced.data.readers.arrow import records_of
from ced.data.readers.discovery import ROLE_OF_WORD
from ced.errors import UserError, is_collection, short_repr
from ced.files import absolute, digest

_NAME = re.compile(r"records-[0-9a-f]{16}(\.jsonl)?")
_WHAT_FITS = "Give a path, a list of records, a Dataset, or a dict with one of those for train, dev and test."


class StagedCorpora:
    def __init__(self) -> None:
        self.folder: tempfile.TemporaryDirectory[str] | None = None

    def path(self, corpus: Any) -> Path:
        if isinstance(corpus, str | os.PathLike):
            return absolute(corpus)
        if isinstance(corpus, Mapping) and corpus and all(map(_names_split, corpus)):
            files = {f"{name.lower()}.jsonl": _json_lines(records) for name, records in corpus.items()}
        else:
            files = {"": _json_lines(_rows(corpus) if isinstance(corpus, Mapping) else corpus)}
        self.folder = self.folder or tempfile.TemporaryDirectory(prefix="ced-")
        name = hashlib.sha256(json.dumps(files, sort_keys=True).encode()).hexdigest()[:16]
        root = Path(self.folder.name, f"records-{name}" + ".jsonl" * ("" in files)).resolve()
        for file, lines in files.items():
            (root / file).parent.mkdir(exist_ok=True)
            (root / file).write_text(lines)
        return root

    def settings(self, given: Any, prefix: str = "") -> Any:
        """A config, a sweep or overrides, with a path in place of any corpus that is their data.path."""
        if prefix.rstrip(".").split(".")[-2:] == ["data", "path"] and given is not None:
            if prefix.startswith("grid.") and isinstance(given, list | tuple):
                return [self.settings(own, "data.path") for own in given]
            return given if isinstance(given, str | os.PathLike) else self.path(given)
        if isinstance(given, Mapping):
            require_shallow(prefix.count("."), f"the setting '{prefix.partition('.')[0]}'")
            return {key: self.settings(value, f"{prefix}{key}.") for key, value in given.items()}
        return given


@contextmanager
def staging() -> Iterator[StagedCorpora]:
    stage = StagedCorpora()
    try:
        yield stage
    except UserError as error:
        if not stage.folder:
            raise
        root = re.escape(str(Path(stage.folder.name).resolve())) + "/" + _NAME.pattern
        message = re.sub(r"^\w+ '[\w.]*data.path': ", "", str(error))
        message = re.sub(rf"{root}(?:/(\w+)\.jsonl)?(?::(\d+))?", _place, message)
        raise UserError(message) from None
    finally:
        if stage.folder:
            stage.folder.cleanup()


def corpus_id(path: Path) -> str:
    """A hash by which a model knows its training corpus. Records get another folder in each call."""
    return digest(path.name if _NAME.fullmatch(path.name) else str(path))


def _place(found: re.Match[str]) -> str:
    _, split, line = found.groups()
    if line:
        return f"record {line}" + (f" of {split}" if split else "")
    return f"the {split} split" if split else "the corpus"


def _names_split(key: object) -> bool:
    return isinstance(key, str) and key.lower() in ROLE_OF_WORD


def _rows(columns: Mapping[Any, Any]) -> list[dict[Any, Any]]:
    """A dict of columns, as a Dataset's slice is."""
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
    """NumPy's numbers and arrays become Python's. No reader needs any other object, such as a date."""
    return value.tolist() if hasattr(value, "tolist") else str(value)
