"""What there is to predict on: texts, records, a stream, a table, a folder, or a corpus's text."""

import io
import json
import logging
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, groupby
from pathlib import Path
from typing import Any

from ced.data.readers.arrow import read_parquet, records_of
from ced.data.readers.brat import BRAT_SUFFIXES, annotation_files
from ced.data.readers.conll import CONLL_MARKS, has_tags, holds_only_words
from ced.data.readers.csv_rows import find_header, read_rows, table_lines
from ced.data.readers.discovery import (
    JSON_SUFFIXES,
    TAGGED_SUFFIXES,
    UNREAD_SUFFIXES,
    corpus_files,
    export_files,
)
from ced.data.readers.flaws import Findings
from ced.data.readers.json_records import decode_lines, read_lines, records_in
from ced.data.readers.reader import read_sentences
from ced.data.readers.values import plain_name
from ced.deployment.predict.documents import Documents, documents_of, text_document
from ced.errors import UserError, is_collection, short_repr
from ced.files import Json, absolute, visible_files

logger = logging.getLogger(__name__)

_TEXT_SUFFIXES = (".txt", ".text", ".md")
# Names without spaces, one of which is text: "id,text" is a header, and "Call, text, or write" is not.
_HEADER = re.compile(rb'(?=.*[,;\t])([\w"]*[,;\t])*"?text"?([,;\t][\w"]*)*', re.IGNORECASE)


def read_documents(source: Any, text_field: str | None = None, paragraphs: bool = False) -> Documents:
    """Open any source as documents. A wrong source raises now, and a broken record when it is reached."""
    if not (text_field is None or isinstance(text_field, str)):
        raise UserError(f"the text field cannot be {short_repr(text_field)}. Give a column's name.")
    if not isinstance(paragraphs, bool):
        raise UserError(f"`paragraphs` cannot be {short_repr(paragraphs)}. Give True or False.")
    if isinstance(source, str | bytes):
        raise UserError("a string could be a text or a path. Give a list of texts, or a pathlib.Path.")
    if isinstance(source, os.PathLike):
        return _from_path(absolute(source), text_field, paragraphs)
    if isinstance(source, io.BufferedIOBase):
        return _from_stream(source, text_field, paragraphs)
    if isinstance(source, Mapping) or not is_collection(source):
        raise UserError(f"{short_repr(source)} holds no texts. Give a list of texts or of records.")
    return Documents(_from_objects(records_of(source, keeps_empty=True), text_field), paragraphs)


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
    return Documents(_by_first_line(stream, name, text_field, paragraphs), paragraphs, is_pipe)


def _by_first_line(
    source: Iterable[bytes], name: Path, text_field: str | None, paragraphs: bool
) -> Iterator[Json]:
    """Read a source that no suffix explains: as records if a text field is named or found, else as text."""
    lines, opening = iter(source), []
    for line in lines:
        opening.append(line)
        if line.strip() or not text_field:
            break
    first, lines = b"".join(opening).removeprefix(b"\xef\xbb\xbf").strip(), chain(opening, lines)
    if not text_field and (_HEADER.fullmatch(first[:2000]) or _is_record_with_text(first)):
        logger.info("%s opens with a field called text, so it is read as records.", name)
    elif not (text_field and first):
        yield from () if text_field else _plain(lines, name, paragraphs)
        return
    yield from (_json if first.startswith((b"{", b"[")) else _table)(lines, name, text_field)


def _is_record_with_text(line: bytes) -> bool:
    try:
        return line.startswith(b"{") and isinstance(json.loads(line).get("text"), str)
    except (ValueError, RecursionError):
        return False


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
        rows = enumerate(read_parquet(path, keeps_empty=True), start=1)
        return Documents(_from_records(rows, path, text_field), paragraphs)
    if suffix in JSON_SUFFIXES:
        return Documents(_json(_file_lines(path), path, text_field), paragraphs)
    if suffix in (".csv", ".tsv") and path.is_file() and (text_field or _is_table(path)):
        return Documents(_table(_file_lines(path), path, text_field), paragraphs)
    if not text_field and (suffix in TAGGED_SUFFIXES or is_split):
        return Documents(_corpus_sentences(path))
    if not text_field and suffix in _TEXT_SUFFIXES:
        return Documents(_plain(_file_lines(path), path, paragraphs), paragraphs, not path.is_file())
    documents = _by_first_line(_file_lines(path), path, text_field, paragraphs)
    return Documents(documents, paragraphs, is_pipe=not path.is_file())


def _corpus_sentences(path: Path) -> list[Json]:
    if not holds_only_words(lines := read_lines(path)):
        return [{"document": own.document, "text": " ".join(own.words)} for own in read_sentences(path)]
    runs = groupby(map(str.strip, lines), lambda line: bool(line) and not line.startswith(CONLL_MARKS))
    return [text_document(" ".join(words)) for are_words, words in runs if are_words]


def _test_split(folder: Path) -> Path | None:
    """Find a corpus's test split. Returns None for a folder of articles, even if one is named "test"."""
    try:
        test = corpus_files(folder, needed="test")["test"]
        if test.is_dir() and export_files(test):  # Such as a table of notes beside the articles.
            raise UserError(f"{test} holds tables or JSON files. Give one of them.")
    except UserError:
        if annotation_files(folder) or not visible_files(folder, *_TEXT_SUFFIXES):
            raise
        if any(file.stem.startswith("train") for file in visible_files(folder, *JSON_SUFFIXES)):
            raise  # It is a corpus without a test split, and its text files are notes.
        return None
    return None if test.suffix in ("", ".txt") and test.is_file() and not has_tags(read_lines(test)) else test


def _is_table(path: Path) -> bool:
    """Say whether a CSV or TSV file has a text column. If not, it is a text per line, or is refused."""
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
    """Read JSON line by line while each line is a record. An array or a longer record is read whole."""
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
        text = "".join(decode_lines(_file_lines(file), file))
        yield {"document": file.relative_to(root).with_suffix("").as_posix(), "text": text}
