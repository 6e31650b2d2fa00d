"""What there is to predict on: strings, a text file or stream, or a corpus."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from ced.data.reader import JSON_SUFFIXES, read_sentences
from ced.data.splits import corpus_files
from ced.errors import UserError
from ced.runs import Json

_CORPUS_SUFFIXES = (*JSON_SUFFIXES, ".conll", ".bio", ".iob", ".iob2", ".ann")


def read_documents(source: Iterable[str] | os.PathLike[str]) -> Iterable[Json]:
    """A mistake in the source itself is raised now, and one within it when that part is reached."""
    if isinstance(source, str | bytes):
        raise UserError("a string could be a text or a path. Give a list of texts, or a pathlib.Path.")
    if not isinstance(source, os.PathLike):
        return map(_document, source)
    path = Path(source)
    if path.is_dir():
        files = corpus_files(path)
        if "test" not in files:
            raise UserError(f"{path} has no test split. Name the file to predict on.")
        path = files["test"]
    elif not path.exists():
        raise UserError(f"there is no file {path}. Check the path.")
    elif path.suffix.lower() not in _CORPUS_SUFFIXES:
        return map(_document, _file_lines(path))
    return [{"document": s.document, "text": " ".join(s.words)} for s in read_sentences(path)]


def decode_lines(lines: Iterable[bytes], name: str) -> Iterator[str]:
    for number, line in enumerate(lines, start=1):
        try:
            yield line.removesuffix(b"\n").removesuffix(b"\r").decode("utf-8-sig" if number == 1 else "utf-8")
        except UnicodeDecodeError:
            raise UserError(f"{name}:{number}: this is not UTF-8 text. Save the file as UTF-8.") from None


def _file_lines(path: Path) -> Iterator[str]:
    with path.open("rb") as file:
        yield from decode_lines(file, str(path))


def _document(text: str) -> Json:
    try:
        text.encode()
    except (AttributeError, UnicodeEncodeError):
        raise UserError(f"{text!a:.60} is no text, or holds half a character.") from None
    return {"text": text}
