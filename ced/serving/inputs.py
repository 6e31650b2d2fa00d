"""What there is to predict on: texts, records, a stream, a table, a folder, or a corpus's text."""

import io
import json
import logging
import os
import reprlib
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, groupby
from pathlib import Path
from typing import Any

from ced.data.brat import BRAT_SUFFIXES, annotation_files
from ced.data.conll import has_tags
from ced.data.datasets import read_parquet, records_of
from ced.data.fields import plain_name
from ced.data.findings import Findings
from ced.data.lines import decode_lines, read_lines, records_in
from ced.data.reader import JSON_SUFFIXES, TAGGED_SUFFIXES, UNREAD_SUFFIXES, read_sentences
from ced.data.splits import corpus_files
from ced.data.table import find_header, read_rows, table_lines
from ced.errors import UserError
from ced.files import Json, absolute, read_text, visible_files
from ced.serving.documents import Documents, documents_of, text_document

logger = logging.getLogger(__name__)

_TEXT_SUFFIXES = (".txt", ".text", ".md")


def read_documents(source: Any, text_field: str | None = None, paragraphs: bool = False) -> Documents:
    """A mistake in the source itself is raised now, and one within it when that part is reached."""
    if not (text_field is None or isinstance(text_field, str)):
        raise UserError(f"the text field cannot be {reprlib.repr(text_field)}. Give a column's name.")
    if isinstance(source, str | bytes):
        raise UserError("a string could be a text or a path. Give a list of texts, or a pathlib.Path.")
    if isinstance(source, os.PathLike):
        return _from_path(absolute(source), text_field, paragraphs)
    if isinstance(source, io.BufferedIOBase):
        return _from_stream(source, text_field, paragraphs)
    if isinstance(source, Mapping) or not isinstance(source, Iterable):
        raise UserError(f"{reprlib.repr(source)} holds no texts. Give a list of texts or of records.")
    return Documents(_from_objects(records_of(source), text_field), paragraphs)


def _from_objects(objects: Iterable[Any], text_field: str | None) -> Iterator[Json]:
    for number, item in enumerate(objects, start=1):
        if isinstance(item, Mapping):
            yield from _from_records([(number, dict(item))], Path("record"), text_field)
        else:
            yield text_document(item)


def _from_stream(stream: Any, text_field: str | None, paragraphs: bool) -> Documents:
    name, is_pipe = (
        Path("standard input" if getattr(stream, "name", 0) in (0, "<stdin>") else "stream"),
        False,
    )
    if not stream.seekable() and hasattr(stream, "raw"):
        # A thread will wait on this. Python aborts at exit if that is its own standard input.
        stream, is_pipe = io.BufferedReader(io.FileIO(stream.fileno(), closefd=False)), True

    def records() -> Iterator[Json]:
        first = next((line for line in stream if line.strip()), b"")
        is_json = first.removeprefix(b"\xef\xbb\xbf").lstrip().startswith((b"{", b"["))
        yield from (_json if is_json else _table)(chain([first], stream), name, text_field) if first else ()

    return Documents(records() if text_field else _plain(stream, name, paragraphs), paragraphs, is_pipe)


def _from_path(path: Path, text_field: str | None, paragraphs: bool) -> Documents:
    if not path.exists():
        raise UserError(f"there is no file {path}. Check the path.")
    is_split = False
    if path.is_dir():
        if (test := _test_split(path)) is None:
            return Documents(_text_files(path, *_TEXT_SUFFIXES), is_wrapped=True)
        path, is_split = test, True
    suffix = path.suffix.lower()
    if path.is_dir() or suffix in BRAT_SUFFIXES:
        return Documents(_text_files(path, ".txt"), paragraphs)
    if suffix in UNREAD_SUFFIXES:
        raise UserError(f"{path}: this kind of file is not read. Save it as plain text, CSV or JSON lines.")
    if suffix == ".parquet":
        return Documents(_from_records(enumerate(read_parquet(path), start=1), path, text_field), paragraphs)
    if suffix in JSON_SUFFIXES:
        return Documents(_json(_file_lines(path), path, text_field), paragraphs)
    if text_field and not path.is_file():
        return _from_stream(path.open("rb"), text_field, paragraphs)
    if text_field or (suffix in (".csv", ".tsv") and _is_table(path)):
        return Documents(_table(_file_lines(path), path, text_field), paragraphs)
    if suffix in TAGGED_SUFFIXES or is_split:
        return Documents([{"document": s.document, "text": " ".join(s.words)} for s in read_sentences(path)])
    return Documents(_plain(_file_lines(path), path, paragraphs), paragraphs, is_pipe=not path.is_file())


def _test_split(folder: Path) -> Path | None:
    """None for a folder of articles, one of which may well have "test" in its name."""
    try:
        test = corpus_files(folder, needed="test")["test"]
    except UserError:
        if annotation_files(folder) or not visible_files(folder, *_TEXT_SUFFIXES):
            raise
        if any(file.stem.startswith("train") for file in visible_files(folder, *JSON_SUFFIXES)):
            raise  # It is a corpus without a test split, and its text files are notes.
        return None
    return None if test.suffix in ("", ".txt") and test.is_file() and not has_tags(read_lines(test)) else test


def _is_table(path: Path) -> bool:
    """Without a column of text, a CSV file of one column is a list of texts, and so is any TSV file."""
    if find_header(table_lines(_file_lines(path), path), lambda names: "text" in map(plain_name, names)):
        return True
    if path.suffix.lower() == ".csv":
        first = find_header(table_lines(_file_lines(path), path), any)
        if first and (first.names[1:] or ";" in first.names[0] or "\t" in first.names[0]):
            raise UserError(
                f"{path} has no column called text, and begins with {first.names!s:.200}. Name the "
                "column with --text-field. For a text on each line, call the file .txt."
            )
    logger.warning("%s has no column called text, so each line is taken as a document.", path)
    return False


def _file_lines(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from file


def _plain(lines: Iterable[bytes], name: Path, paragraphs: bool) -> Iterator[Json]:
    texts: Iterable[str] = (line.removesuffix("\n").removesuffix("\r") for line in decode_lines(lines, name))
    if paragraphs:
        texts = ("\n".join(run) for filled, run in groupby(texts, lambda text: bool(text.strip())) if filled)
    return map(text_document, texts)


def _table(lines: Iterable[bytes], name: Path, text_field: str | None) -> Iterator[Json]:
    text, wanted = table_lines(lines, name), plain_name(text_field or "text")
    if not (header := find_header(text, lambda names: wanted in map(plain_name, names))):
        raise UserError(f"{name} has no column called {text_field!r:.60}. Check --text-field.")
    column = (
        text_field if text_field in header.names else next(n for n in header.names if plain_name(n) == wanted)
    )
    yield from _from_records(read_rows(text, header, name, Findings()), name, column)


def _json(lines: Iterable[bytes], name: Path, text_field: str | None) -> Iterator[Json]:
    """Line by line while each is a record. An array, or a record of several lines, is read whole."""
    text = decode_lines(lines, name)
    for number, line in enumerate(text, start=1):
        try:
            is_whole = not line.strip() or isinstance(json.loads(line), dict)
        except (ValueError, RecursionError):
            # A line that is whole but broken is refused now, and not once a pipe has ended.
            is_whole = (
                line.startswith("{") and line.rstrip().endswith("}") and line.count("{") == line.count("}")
            )
        part = line if is_whole else "".join([line, *text])
        yield from _from_records(records_in(part, name, Findings(), number), name, text_field)


def _from_records(records: Iterable[tuple[int, Any]], name: Path, text_field: str | None) -> Iterator[Json]:
    findings = Findings()
    for line, record in records:
        with findings.at(name, line):
            yield from documents_of(record, text_field)


def _text_files(path: Path, *suffixes: str) -> Iterator[Json]:
    root, files = (
        (path, visible_files(path, *suffixes)) if path.is_dir() else (path.parent, [path.with_suffix(".txt")])
    )
    for file in files:
        text = read_text(file, verbatim=True).removeprefix("\ufeff")
        yield {"document": file.relative_to(root).with_suffix("").as_posix(), "text": text}
