"""One function per JSON format, each from a record to sentences."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from ced.data.findings import BrokenRecord, Findings
from ced.data.limits import MAX_TRIGGER_WORDS
from ced.data.records import Sentence, Span, Trigger
from ced.data.words import Stretch, Words, split_at_spaces, stretch_within

T = TypeVar("T")
Record = dict[str, Any]
Parser = Callable[[Record, Findings], list[Sentence]]

_KIND_NAMES = {
    list: "a list",
    dict: "an object",
    str: "a string",
    int: "a whole number",
    bool: "true or false",
}


def parser_for(record: Any) -> tuple[str, Parser]:
    """Tell the format by its keys: files of all these formats are named .json or .jsonl."""
    if not isinstance(record, dict):
        raise BrokenRecord("this is not a JSON object. Write one object per line.")
    if "content" in record:
        return "MAVEN", parse_maven
    if "tokens" in record:
        return "OneIE" if "sent_id" in record else "TextEE", parse_window
    if "sentences" in record:
        return "DyGIE++", parse_dygie
    if "text" in record:
        return "OmniEvent", parse_omnievent
    raise BrokenRecord(
        f"the keys {sorted(record)!s:.200} match no known format. Use MAVEN's ('content'), TextEE's or "
        "OneIE's ('tokens'), DyGIE++'s ('sentences') or OmniEvent's ('text')."
    )


def says_fully_labelled(record: Record) -> bool:
    """A record of any format may, in either spelling."""
    return any(_field(record, key, bool) for key in ("fully_labelled", "fully_labeled") if key in record)


def parse_maven(record: Record, findings: Findings) -> list[Sentence]:
    """A MAVEN document. Those of the official test file have `candidates` and no labels."""
    document = _document_id(record, "id")
    words = [_words(sentence) for sentence in _items(record, "content", dict)]
    if "candidates" in record and "events" not in record:
        return [Sentence(document, sentence, (), labelled=False) for sentence in words]

    triggers: list[list[Trigger]] = [[] for _ in words]
    for event in _items(record, "events", dict):
        if type(event.get("type_id")) is int:
            findings.type_ids.setdefault(_type_name(event, "type"), event["type_id"])
        for mention in _items(event, "mention", dict):
            index, span = _locate(mention, words)
            findings.check_quote(mention.get("trigger_word"), span.text(words[index]))
            triggers[index].append(Trigger(span, _type_name(event, "type")))

    lists_negatives = "negative_triggers" in record
    negatives: list[list[Span]] = [[] for _ in words]
    for mention in _items(record, "negative_triggers", dict) if lists_negatives else ():
        index, span = _locate(mention, words)
        negatives[index].append(span)
    return [
        Sentence(document, sentence, tuple(gold), tuple(listed) if lists_negatives else None)
        for sentence, gold, listed in zip(words, triggers, negatives, strict=True)
    ]


class MavenTest(NamedTuple):
    id: str
    # Each sentence's words, and its candidates with their ids.
    sentences: list[tuple[tuple[str, ...], list[tuple[str, Span]]]]


def parse_maven_test(record: Any) -> MavenTest:
    if not (isinstance(record, dict) and {"content", "candidates"} <= record.keys()):
        raise BrokenRecord(
            "a submission is for MAVEN's test file, whose records have 'content' and 'candidates'."
        )
    words = [_words(sentence) for sentence in _items(record, "content", dict)]
    document = MavenTest(_document_id(record, "id"), [(sentence, []) for sentence in words])
    for candidate in _items(record, "candidates", dict):
        index, span = _locate(candidate, words)
        document.sentences[index][1].append((_document_id(candidate, "id"), span))
    return document


def _locate(mention: Record, words: list[tuple[str, ...]]) -> tuple[int, Span]:
    index = _field(mention, "sent_id", int)
    if not 0 <= index < len(words):
        raise BrokenRecord(
            f"'sent_id' is {index} in a document of {len(words)} sentences. Count sentences from 0."
        )
    return index, checked_span(*_pair(mention, "offset"), words[index])


def parse_window(record: Record, findings: Findings) -> list[Sentence]:
    """A TextEE window or a OneIE sentence, which agree on every key that detection needs."""
    words = _words(record)
    triggers = []
    for mention in _items(record, "event_mentions", dict):
        trigger = _field(mention, "trigger", dict)
        span = checked_span(_field(trigger, "start", int), _field(trigger, "end", int), words)
        findings.check_quote(trigger.get("text"), span.text(words))
        triggers.append(Trigger(span, _type_name(mention, "event_type")))
    return [Sentence(_document_id(record, "doc_id"), words, tuple(triggers))]


def parse_dygie(record: Record, findings: Findings) -> list[Sentence]:
    """A DyGIE++ document. An event opens with its one-word trigger, counted from the document's start."""
    document = _document_id(record, "doc_key")
    texts = [_words({"sentences": words}, "sentences") for words in _items(record, "sentences", list)]
    if "events" not in record:
        return [Sentence(document, words, (), labelled=False) for words in texts]
    if len(by_sentence := _items(record, "events", list)) != len(texts):
        raise BrokenRecord(
            f"'events' has {len(by_sentence)} lists for {len(texts)} sentences. Give each sentence one."
        )
    sentences, first = [], 0
    for words, events in zip(texts, by_sentence, strict=True):
        triggers = []
        for event in events:
            match event:
                case [[index, str(name)], *_] if type(index) is int and 0 <= index - first < len(words):
                    span = Span(index - first, index - first + 1)
                    triggers.append(Trigger(span, _type_name({"type": name}, "type")))
                case _:
                    raise BrokenRecord(
                        f"the event {event!r:.60} does not open with [token, type], with a token of its "
                        f"sentence: {first} to {first + len(words) - 1}, counted from the document's start."
                    )
        sentences.append(Sentence(document, words, tuple(triggers)))
        first += len(words)
    return sentences


def parse_omnievent(record: Record, findings: Findings) -> list[Sentence]:
    """An OmniEvent sentence, whose offsets count characters."""
    document, text = _document_id(record, "id"), _field(record, "text", str)
    _require_whole_characters(text, "text")

    def locate(mention: Record) -> Stretch:
        return stretch_within(text, *_pair(mention, "position"))

    labelled = "events" in record or "candidates" not in record
    gold = [
        (mention, locate(mention), _type_name(event, "type"))
        for event in (_items(record, "events", dict) if labelled else ())
        for mention in _items(event, "triggers", dict)
    ]
    lists_negatives = "negative_triggers" in record
    listed = list(map(locate, _items(record, "negative_triggers", dict))) if lists_negatives else []
    cut = Words.cut_to_fit(split_at_spaces(text), [*(stretch for _, stretch, _ in gold), *listed])
    words, triggers = tuple(text[start:end] for start, end in cut.stretches), []

    def place(stretch: Stretch) -> Span:
        span = checked_span(*cut.span(stretch), words)
        if cut.cuts.intersection(stretch):
            findings.note("inside_word", f"{span.text(words)!r:.60} is part of a word")
        return span

    for mention, stretch, name in gold:
        triggers.append(Trigger(place(stretch), name))
        findings.check_quote(mention.get("trigger_word"), triggers[-1].span.text(words))
    negatives = tuple(map(place, listed)) if lists_negatives else None
    return [
        Sentence(document, words, tuple(triggers), negatives, labelled, cuts=cut.cut_words(0, len(words)))
    ]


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


def _pair(record: Record, key: str) -> tuple[int, int]:
    if len(pair := _items(record, key, int)) != 2:
        raise BrokenRecord(f"'{key}' is {pair!r:.40}. Write it as [start, end].")
    return pair[0], pair[1]


def _document_id(record: Record, key: str) -> str:
    return str(record[key]) if type(record.get(key)) is int else _field(record, key, str)


def _words(record: Record, key: str = "tokens") -> tuple[str, ...]:
    words = tuple(_items(record, key, str))
    _require_whole_characters("".join(words), key)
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


def checked_span(start: int, end: int, words: Sequence[str]) -> Span:
    if not 0 <= start < end <= len(words):
        raise BrokenRecord(
            f"the span [{start}, {end}] is empty or outside its sentence of {len(words)} tokens. "
            "Give token indices from 0, with the end exclusive."
        )
    if end - start > MAX_TRIGGER_WORDS:
        raise BrokenRecord(
            f"a span has {end - start:,} words, and the limit is {MAX_TRIGGER_WORDS}. Shorten it."
        )
    return Span(start, end)
