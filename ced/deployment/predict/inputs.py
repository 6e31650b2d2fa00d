"""What there is to predict on: texts, records, a stream, a table, a folder, or a corpus's text."""

import io
import json
import logging
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any

from ced.data.readers import tag_tables
from ced.data.readers.arrow import ARROW_SUFFIXES, records_of
from ced.data.readers.brat import BRAT_SUFFIXES, text_of
from ced.data.readers.conll import CONLL_MARKS, holds_only_words, is_mostly_tags
from ced.data.readers.containers import Node, common_folder, locate
from ced.data.readers.csv_rows import find_header, read_rows, stream_lines, text_lines
from ced.data.readers.flaws import Findings
from ced.data.readers.json_records import decode_lines, json_records, read_lines
from ced.data.readers.parsing import only_objects
from ced.data.readers.reader import read_sentences
from ced.data.readers.records import JSON_SUFFIXES, TAGGED_SUFFIXES, UNREAD_SUFFIXES, Numbered, open_records
from ced.data.readers.sniffing import looks_labelled
from ced.data.readers.split_files import Split, as_one_split
from ced.data.readers.spreadsheet import heads_labels
from ced.data.readers.values import plain_name
from ced.deployment.predict.documents import Documents, documents_of, text_document
from ced.deployment.predict.folders import TEXT_SUFFIXES, files_to_read, last_split
from ced.errors import UserError, is_collection, short_repr
from ced.files import Json, absolute

logger = logging.getLogger(__name__)

# Names without spaces, one of which is text: "id,text" is a header, and "Call, text, or write" is not.
_HEADER = re.compile(rb'(?=.*[,;\t])([\w"]*[,;\t])*"?text"?([,;\t][\w"]*)*', re.IGNORECASE)
_Keeps = Callable[[Any], bool] | None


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
    for are_records, run in groupby(enumerate(objects, start=1), lambda own: isinstance(own[1], Mapping)):
        if are_records:
            yield from _from_records(
                ((number, dict(item)) for number, item in run), Path("record"), text_field
            )
        else:
            yield from (text_document(item) for _, item in run)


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
    text = stream_lines(lines, name)
    yield from _json(text, name, text_field) if first[:1] in b"{[" else _table(text, name, text_field)


def _is_record_with_text(line: bytes) -> bool:
    try:
        return line.startswith(b"{") and isinstance(json.loads(line).get("text"), str)
    except (ValueError, RecursionError):
        return False


def _from_path(path: Path, text_field: str | None, paragraphs: bool) -> Documents:
    if not (node := locate(path)):
        raise UserError(f"there is no file {path}. Check the path.")
    if node.is_pipe:
        return Documents(_unlabelled(node, text_field, paragraphs), paragraphs, is_pipe=True)
    if node.suffix in BRAT_SUFFIXES and not node.is_folder:
        return Documents(_whole_texts([text_of(node)], path.parent), paragraphs)
    files, holds = files_to_read(node) if node.is_folder else ([node], None)
    if holds == "articles":
        return Documents(_whole_texts(files, path), is_wrapped=True)
    if holds == "brat":
        return Documents(_whole_texts(files, common_folder(files)), paragraphs)
    # Each file is opened now, so that a wrong one is refused before a model is loaded.
    parts = [_from_file(file, text_field, paragraphs, holds) for file in _with_text(files, text_field)]
    return Documents(chain.from_iterable(parts), paragraphs)


def _with_text(files: list[Node], text_field: str | None) -> list[Node]:
    """Leave out the sheets that have no column of text, unless all files are such."""
    others = [f for f in files if f.rows and not (_has_column(f, text_field or "text") or looks_labelled(f))]
    for sheet in others if len(others) < len(files) else ():
        logger.warning("%s has no column called %s, and is left out.", sheet.path, text_field or "text")
    return [file for file in files if file not in others] or files


def _from_file(file: Node, text_field: str | None, paragraphs: bool, split: Split | None) -> Iterable[Json]:
    if file.suffix in UNREAD_SUFFIXES:
        raise UserError(
            f"{file.path}: this kind of file is not read. Save it as plain text, CSV or JSON lines."
        )
    is_table = file.suffix in (".csv", ".tsv")
    keeps = (split or last_split({"test": Split(file.path, [file], file)}, file)).keeps
    if is_table and (text_field or (_has_column(file, "text") and not _is_conll(file))):
        return _table(text_lines(file), file.path, text_field, keeps)
    if (
        file.suffix in (*JSON_SUFFIXES, *ARROW_SUFFIXES)
        or keeps
        or (not text_field and _is_corpus(file, is_table))
    ):
        records = open_records(file, Findings(is_silent=True), keeps_empty=True)
        return (
            _tagged_sentences(file)
            if records is None
            else _from_records(records, file.path, text_field, keeps)
        )
    if is_table:
        _require_one_column(file)
    if split and not text_field and holds_only_words(read_lines(file)):
        return _tagged_sentences(file)
    return _unlabelled(file, text_field, paragraphs)


def _unlabelled(file: Node, text_field: str | None, paragraphs: bool) -> Iterator[Json]:
    if file.suffix in JSON_SUFFIXES:
        return _json(text_lines(file), file.path, text_field)
    if not text_field and file.suffix in TEXT_SUFFIXES:
        return _plain(file.lines(), file.path, paragraphs)
    return _by_first_line(file.lines(), file.path, text_field, paragraphs)


def _has_column(file: Node, name: str) -> bool:
    return bool(find_header(text_lines(file), lambda names: plain_name(name) in map(plain_name, names)))


def _is_conll(file: Node) -> bool:
    """Say whether a table's column called text has only the words of CoNLL."""
    return not find_header(text_lines(file), heads_labels) and is_mostly_tags(islice(text_lines(file), 100))


def _is_corpus(file: Node, is_table: bool) -> bool:
    if is_table and find_header(
        text_lines(file), lambda own: heads_labels(own) or tag_tables.heads_tags(own)
    ):
        return True
    return file.suffix in TAGGED_SUFFIXES or looks_labelled(file)


def _tagged_sentences(file: Node) -> list[Json]:
    if not holds_only_words(lines := read_lines(file)):
        sentences = read_sentences(as_one_split(file))
        return [{"document": own.document, "text": own.text} for own in sentences]
    runs = groupby(map(str.strip, lines), lambda line: bool(line) and not line.startswith(CONLL_MARKS))
    return [text_document(" ".join(words)) for are_words, words in runs if are_words]


def _require_one_column(file: Node) -> None:
    """Refuse a table without a column called text, unless it can be a text on each line."""
    first = find_header(text_lines(file), any) if file.suffix == ".csv" else None
    if first and (file.rows or first.names[1:] or ";" in first.names[0] or "\t" in first.names[0]):
        raise UserError(
            f"{file.path} has no column called text, and begins with {first.names!s:.200}. Name the column "
            "with --text-field. For a text on each line, save it as a .txt file."
        )
    logger.warning("%s has no column called text, so each line is taken as a document.", file.path)


def _plain(lines: Iterable[bytes], name: Path, paragraphs: bool) -> Iterator[Json]:
    texts: Iterable[str] = (line.removesuffix("\n").removesuffix("\r") for line in decode_lines(lines, name))
    if paragraphs:
        texts = ("\n".join(run) for filled, run in groupby(texts, lambda text: bool(text.strip())) if filled)
    return map(text_document, texts)


def _table(text: Iterator[str], name: Path, text_field: str | None, keeps: _Keeps = None) -> Iterator[Json]:
    wanted = plain_name(text_field or "text")
    if not (header := find_header(text, lambda names: wanted in map(plain_name, names))):
        raise UserError(f"{name} has no column called {text_field!r:.60}. Check --text-field.")
    column = (
        text_field if text_field in header.names else next(n for n in header.names if plain_name(n) == wanted)
    )
    yield from _from_records(read_rows(text, header, name, Findings()), name, column, keeps)


def _json(lines: Iterator[str], name: Path, text_field: str | None) -> Iterator[Json]:
    return _from_records(json_records(lines, name, Findings()), name, text_field)


def _from_records(
    records: Numbered, name: Path, text_field: str | None, keeps: _Keeps = None
) -> Iterator[Json]:
    findings, rest = Findings(is_silent=True), (own for own in records if not keeps or keeps(own[1]))
    for number, (line, record) in enumerate(rest):
        if not (number or text_field) and _is_word_row(record):
            rows = list(only_objects(name, chain([(line, record)], rest), findings))
            sentences = tag_tables.word_sentences(rows, name, findings)
            yield from ({"document": own.document, "text": own.text} for _, own in sentences)
        else:
            with findings.at(name, line):
                yield from documents_of(record, text_field)


def _is_word_row(record: Any) -> bool:
    """Say whether a record is one word of a sentence, and not a text with a field called word."""
    if not (isinstance(record, dict) and tag_tables.is_word_row(record)) or "text" in map(plain_name, record):
        return False
    return tag_tables.holds_tag(record) or not isinstance(record.get("sentence"), str)


def _whole_texts(files: list[Node], root: Path) -> Iterator[Json]:
    for file in files:
        name = file.path.relative_to(root).with_name(file.stem).as_posix()
        yield {"document": name, "text": "".join(decode_lines(file.lines(), file.path))}
