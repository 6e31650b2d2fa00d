"""One function per corpus format, each from a JSON record to sentences."""

from collections.abc import Callable
from typing import Any, TypeVar

from ced.data.records import Sentence, Span, Trigger

T = TypeVar("T")
Record = dict[str, Any]
# Called with each gold trigger's quoted text and the words at its offsets.
QuoteCheck = Callable[[Any, tuple[str, ...]], None]
Parser = Callable[[Record, QuoteCheck], list[Sentence]]

_KIND_NAMES = {list: "a list", dict: "an object", str: "a string", int: "a whole number"}


class BrokenRecord(Exception):
    """What is wrong with a record, and the fix. The reader adds the file and line."""


def parser_for(record: Any) -> Parser:
    """Tell the format by its keys: files of all these formats are named .json or .jsonl."""
    if not isinstance(record, dict):
        raise BrokenRecord("this is not a JSON object. Write one object per line.")
    if "content" in record:
        return parse_maven
    if "tokens" in record:
        return parse_window
    raise BrokenRecord(
        f"the keys {sorted(record)} match no known format. "
        "Use MAVEN's ('content', 'events') or TextEE's and OneIE's ('tokens', 'event_mentions')."
    )


def parse_maven(record: Record, check_quote: QuoteCheck) -> list[Sentence]:
    """A MAVEN document. Those of the official test file have `candidates` and no labels."""
    document = _document_id(record, "id")
    words = [_words(sentence) for sentence in _items(record, "content", dict)]
    if "candidates" in record and "events" not in record:
        return [Sentence(document, sentence, (), labelled=False) for sentence in words]

    def locate(mention: Record) -> tuple[int, Span]:
        index, offset = _field(mention, "sent_id", int), _items(mention, "offset", int)
        if not 0 <= index < len(words):
            raise BrokenRecord(
                f"'sent_id' is {index} in a document of {len(words)} sentences. Count sentences from 0."
            )
        if len(offset) != 2:
            raise BrokenRecord(f"'offset' is {offset}. Write it as [start, end].")
        return index, _span(offset[0], offset[1], words[index])

    triggers: list[list[Trigger]] = [[] for _ in words]
    for event in _items(record, "events", dict):
        for mention in _items(event, "mention", dict):
            index, span = locate(mention)
            check_quote(mention.get("trigger_word"), words[index][span.start : span.end])
            triggers[index].append(Trigger(span, _type_name(event, "type")))

    lists_negatives = "negative_triggers" in record
    negatives: list[list[Span]] = [[] for _ in words]
    for mention in _items(record, "negative_triggers", dict) if lists_negatives else ():
        index, span = locate(mention)
        negatives[index].append(span)
    return [
        Sentence(document, sentence, tuple(gold), tuple(listed) if lists_negatives else None)
        for sentence, gold, listed in zip(words, triggers, negatives, strict=True)
    ]


def parse_window(record: Record, check_quote: QuoteCheck) -> list[Sentence]:
    """A TextEE window or a OneIE sentence, which agree on every key that detection needs."""
    words = _words(record)
    triggers = []
    for mention in _items(record, "event_mentions", dict):
        trigger = _field(mention, "trigger", dict)
        span = _span(_field(trigger, "start", int), _field(trigger, "end", int), words)
        check_quote(trigger.get("text"), words[span.start : span.end])
        triggers.append(Trigger(span, _type_name(mention, "event_type")))
    return [Sentence(_document_id(record, "doc_id"), words, tuple(triggers))]


def _field(record: Record, key: str, kind: type[T]) -> T:
    if key not in record:
        raise BrokenRecord(f"the key '{key}' is missing. Add it, as {_KIND_NAMES[kind]}.")
    value = record[key]
    if type(value) is not kind:
        raise BrokenRecord(f"'{key}' is {value!r:.40}. Make it {_KIND_NAMES[kind]}.")
    return value


def _items(record: Record, key: str, kind: type[T]) -> list[T]:
    items = _field(record, key, list)
    for item in items:
        if type(item) is not kind:
            raise BrokenRecord(f"'{key}' holds {item!r:.40}. Make each of its items {_KIND_NAMES[kind]}.")
    return items


def _document_id(record: Record, key: str) -> str:
    return str(record[key]) if type(record.get(key)) is int else _field(record, key, str)


def _words(record: Record) -> tuple[str, ...]:
    words = tuple(_items(record, "tokens", str))
    _require_whole_characters("".join(words), "tokens")
    return words


def _type_name(record: Record, key: str) -> str:
    name = _field(record, key, str).strip()
    if not name:
        raise BrokenRecord(f"'{key}' is empty. Name the event's type.")
    _require_whole_characters(name, key)
    return name


def _require_whole_characters(text: str, key: str) -> None:
    """JSON can spell half of a surrogate pair, which no tokenizer accepts."""
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise BrokenRecord(f"'{key}' holds {text[error.start]!a}, half a character. Remove it.") from None


def _span(start: int, end: int, words: tuple[str, ...]) -> Span:
    if not 0 <= start < end <= len(words):
        raise BrokenRecord(
            f"the span [{start}, {end}] is empty or outside its sentence of {len(words)} tokens. "
            "Give token indices from 0, with the end exclusive."
        )
    return Span(start, end)
