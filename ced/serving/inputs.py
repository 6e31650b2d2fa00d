"""What there is to predict on: strings, a text file or stream, or a corpus, whose labels are not read."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ced.data.findings import BrokenRecord, Findings
from ced.data.lines import read_records
from ced.data.reader import JSON_SUFFIXES, TAGGED_SUFFIXES, read_sentences
from ced.data.splits import corpus_files
from ced.errors import UserError
from ced.files import read_text
from ced.runs import Json

_ID_KEYS = ("doc_id", "doc_key", "id")


def read_documents(source: Iterable[str] | os.PathLike[str]) -> Iterable[Json]:
    """A mistake in the source itself is raised now, and one within it when that part is reached."""
    if isinstance(source, str | bytes):
        raise UserError("a string could be a text or a path. Give a list of texts, or a pathlib.Path.")
    if not isinstance(source, os.PathLike):
        return map(_document, source)
    path = Path(source)
    if not path.exists():
        raise UserError(f"there is no file {path}. Check the path.")
    if path.is_dir():
        path = corpus_files(path, needed="test")["test"]
    if path.is_dir() or path.suffix == ".ann":
        return _brat_documents(path)
    if path.suffix.lower() in JSON_SUFFIXES:
        return _record_documents(path)
    if path.suffix.lower() in TAGGED_SUFFIXES or path != Path(source):
        return [{"document": s.document, "text": " ".join(s.words)} for s in read_sentences(path)]
    return map(_document, _file_lines(path))


def decode_lines(lines: Iterable[bytes], name: str) -> Iterator[str]:
    for number, line in enumerate(lines, start=1):
        try:
            yield line.removesuffix(b"\n").removesuffix(b"\r").decode("utf-8-sig" if number == 1 else "utf-8")
        except UnicodeDecodeError:
            raise UserError(f"{name}:{number}: this is not UTF-8 text. Save the file as UTF-8.") from None


def _file_lines(path: Path) -> Iterator[str]:
    with path.open("rb") as file:
        yield from decode_lines(file, str(path))


def _brat_documents(path: Path) -> Iterator[Json]:
    root, files = (path, sorted(path.rglob("[!.]*.txt"))) if path.is_dir() else (path.parent, [path])
    for file in files:
        text = read_text(file.with_suffix(".txt"), verbatim=True).removeprefix("\ufeff")
        yield {"document": file.relative_to(root).with_suffix("").as_posix(), "text": text}


def _record_documents(path: Path) -> Iterator[Json]:
    findings = Findings()
    for line, record in read_records(path, findings):
        with findings.at(path, line):
            if not isinstance(record, dict):
                raise BrokenRecord("this is not a JSON object. Write one object per line.")
            name = next(({"document": record[key]} for key in _ID_KEYS if key in record), {})
            if isinstance(sentences := record.get("content", record.get("sentences")), list):
                yield from (name | {"sentence": n} | _document(_text_of(s)) for n, s in enumerate(sentences))
            else:
                yield name | _document(_text_of(record))


def _text_of(sentence: Any) -> str:
    """The text as given, or else the tokens joined."""
    match sentence:
        case {"text": str(text)} | {"sentence": str(text)}:
            return text
        case {"tokens": list(tokens)} | list(tokens) if all(isinstance(token, str) for token in tokens):
            return " ".join(tokens)
    raise BrokenRecord("this record has no text. Give it 'text', or 'tokens' as a list of strings.")


def _document(text: str) -> Json:
    try:
        text.encode()
    except (AttributeError, UnicodeEncodeError):
        raise UserError(f"{text!a:.60} is no text, or holds half a character.") from None
    return {"text": text}
