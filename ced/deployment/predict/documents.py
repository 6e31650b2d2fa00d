"""A stream of documents, each a `text` with any other fields, and its division into batches."""

import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from queue import Empty, Queue
from threading import Thread
from typing import Any

from ced.data.readers.flaws import BrokenRecord
from ced.data.readers.json_records import FULL_OF_NUL, is_full_of_nul
from ced.data.readers.parsing import texts_of
from ced.data.readers.values import plain_name
from ced.errors import UserError, short_repr
from ced.files import Json

_ID_KEYS = ("doc_id", "doc_key", "id")
# A corpus's labels and tokens are not passed through.
_CORPUS_KEYS = {"tokens", "event_mentions", "candidates", "negative_triggers"}
_OUR_KEYS = ("text", "events", "document")
# Enough to sort into batches with little padding, and a bound on the memory.
_CHARACTERS_PER_BATCH = 90_000
_DOCUMENTS_READ_AHEAD = 1000
# A source that takes longer than this over a document is answered without waiting for the next.
_PATIENCE_SECONDS = 0.02
_LINE_BREAKS = re.compile(r"\r?\n(?:[ \t]*\r?\n)*")


@dataclass(frozen=True)
class Documents:
    stream: Iterable[Json]
    # Whether only a blank line ends a paragraph, so that a sentence may go on in the next line.
    is_wrapped: bool = False
    # Whether the next document may be long in coming.
    is_pipe: bool = False

    def __iter__(self) -> Iterator[Json]:
        return iter(self.stream)

    def as_read(self, document: Json) -> str:
        """Return a document's text with wrapped lines joined, if they are wrapped. No offset moves."""
        if not self.is_wrapped:
            return document["text"]
        return _LINE_BREAKS.sub(
            lambda gap: gap[0] if gap[0].count("\n") > 1 else " " * len(gap[0]), document["text"]
        )

    def batches(self) -> Iterator["Documents"]:
        """Yield the documents in batches. If the source fails, those before the failure come first."""
        batch, size = list[Json](), 0
        try:
            for document in _from_a_thread(self.stream) if self.is_pipe else _with_pauses(self.stream):
                if document is not None:
                    batch.append(document)
                    size += 10 + len(document["text"])
                if batch and (document is None or size >= _CHARACTERS_PER_BATCH):
                    full, batch, size = batch, [], 0
                    yield replace(self, stream=full)
        except Exception:
            yield replace(self, stream=batch)
            raise
        yield replace(self, stream=batch)


def _with_pauses(stream: Iterable[Json]) -> Iterator[Json | None]:
    """Yield the documents, and None after each slow one. The caller's iterator stays in its thread."""
    asked = time.monotonic()
    for document in stream:
        was_slow = time.monotonic() - asked > _PATIENCE_SECONDS
        yield from (document, None) if was_slow else (document,)
        asked = time.monotonic()


def _from_a_thread(stream: Iterable[Json]) -> Iterator[Json | None]:
    """Read ahead in a thread and yield the documents, and None whenever no document is ready."""
    queue: Queue[Json | Exception] = Queue(_DOCUMENTS_READ_AHEAD)

    def read() -> None:
        try:
            for document in stream:
                queue.put(document)
            queue.put(StopIteration())
        except Exception as error:
            queue.put(error)

    Thread(target=read, daemon=True).start()
    while True:
        try:
            item = queue.get(timeout=_PATIENCE_SECONDS)
        except Empty:
            yield None
            item = queue.get()
        if isinstance(item, StopIteration):
            return
        if isinstance(item, Exception):
            raise item
        yield item


def text_document(text: Any) -> Json:
    try:
        str.encode(text)
    except (TypeError, UnicodeEncodeError):
        raise UserError(f"{short_repr(text)} is no text, or holds half a character.") from None
    if is_full_of_nul(text):
        raise UserError(f"{short_repr(text)} {FULL_OF_NUL}")
    return {"text": text}


def documents_of(record: Any, text_field: str | None) -> list[Json]:
    if not isinstance(record, dict):
        raise BrokenRecord("this is not a JSON object. Write one object per line.")
    ids = (_key_like(key, record) for key in _ID_KEYS)
    name = next(({"document": record[key]} for key in ids if key is not None), {})
    try:
        return _by_usual_keys(record, name, text_field)
    except BrokenRecord:
        texts = []
        with suppress(BrokenRecord):  # A labelled record may keep its text where only its format knows.
            texts = [] if text_field else texts_of(record)
        if not texts:
            raise
        return [name | _document(text) for text in texts]


def _by_usual_keys(record: Json, name: Json, text_field: str | None) -> list[Json]:
    if text_field is None:
        sentences = record.get("content", record.get("sentences"))
        if isinstance(sentences, list) and not ("text" in record and str in map(type, sentences)):
            return [name | {"sentence": n} | _document(_text_of(s)) for n, s in enumerate(sentences)]
        is_corpus = any(isinstance(record.get(key), list) for key in _CORPUS_KEYS)
        if is_corpus or ("sentence" in record and "text" not in record):
            return [name | _document(_text_of(record))]
    wanted = text_field or "text"
    if isinstance(record.get("data"), dict) and wanted not in record:  # A task of Label Studio.
        record = record["data"]
    if (key := _key_like(wanted, record)) is None or not isinstance(record[key], str | None):
        raise BrokenRecord(
            f"this record has no text in {wanted!r:.60}. Its fields are {list(record)!s:.200}. Name the "
            "one with the text, as --text-field."
        )
    others = {own: value for own, value in record.items() if own != key}
    for taken in filter(others.__contains__, _OUR_KEYS if name else _OUR_KEYS[:2]):
        others[f"input_{taken}"] = others.pop(taken)
    return [name | others | _document(record[key] or "")]


def _key_like(wanted: str, record: Json) -> str | None:
    if wanted in record:
        return wanted
    plain = plain_name(wanted)
    return next((key for key in record if plain and plain_name(key) == plain), None)


def _text_of(sentence: Any) -> str:
    """The text as given, or else the tokens joined."""
    match sentence:
        case {"text": str(text)} | {"sentence": str(text)} | [list(), str(text)]:  # The last is WikiEvents'.
            return text
        case {"tokens": list(tokens)} | list(tokens) if all(isinstance(token, str) for token in tokens):
            return " ".join(tokens)
    raise BrokenRecord("this record has no text. Give it 'text', or 'tokens' as a list of strings.")


def _document(text: str) -> Json:
    try:
        return text_document(text)
    except UserError as error:
        raise BrokenRecord(str(error)) from None
