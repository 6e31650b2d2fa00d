"""The JSON formats of research corpora, each as a function from a record to sentences."""

from bisect import bisect_right
from itertools import accumulate
from typing import Any, NamedTuple

from ced.data.readers.flaws import BrokenRecord, Findings
from ced.data.readers.marks import Words, stretch_within
from ced.data.readers.values import (
    FULLY_LABELLED_KEYS,
    Record,
    checked_span,
    document_id,
    field,
    first_item,
    items,
    pair_of,
    require_whole_characters,
    type_name,
    words_of,
)
from ced.data.sentence import Sentence, Trigger, WordSpan
from ced.data.words import Stretch, split_at_spaces


def says_fully_labelled(record: Record) -> bool:
    """Say whether a record of any format has "fully_labelled": true, in either spelling."""
    return any(field(record, key, bool) for key in FULLY_LABELLED_KEYS if key in record)


def parse_maven(record: Record, findings: Findings) -> list[Sentence]:
    """A MAVEN document. Those of the official test file have `candidates` and no labels."""
    document = document_id(record, "id")
    words = [words_of(sentence) for sentence in items(record, "content", dict)]
    if "candidates" in record and "events" not in record:
        return [Sentence(document, sentence, (), labelled=False) for sentence in words]

    triggers: list[list[Trigger]] = [[] for _ in words]
    for event in items(record, "events", dict):
        if type(event.get("type_id")) is int:
            findings.type_ids.setdefault(type_name(event, "type"), event["type_id"])
        for mention in items(event, "mention", dict):
            index, span = _locate(mention, words)
            findings.check_quote(mention.get("trigger_word"), span.text(words[index]))
            triggers[index].append(Trigger(span, type_name(event, "type")))

    lists_negatives = "negative_triggers" in record
    negatives: list[list[WordSpan]] = [[] for _ in words]
    for mention in items(record, "negative_triggers", dict) if lists_negatives else ():
        index, span = _locate(mention, words)
        negatives[index].append(span)
    return [
        Sentence(document, sentence, tuple(sorted(gold)), tuple(sorted(listed)) if lists_negatives else None)
        for sentence, gold, listed in zip(words, triggers, negatives, strict=True)
    ]


class MavenTest(NamedTuple):
    id: str
    # Each sentence's words, and its candidates with their ids.
    sentences: list[tuple[tuple[str, ...], list[tuple[str, WordSpan]]]]


def parse_maven_test(record: Any) -> MavenTest:
    if not (isinstance(record, dict) and {"content", "candidates"} <= record.keys()):
        raise BrokenRecord(
            "a submission is for MAVEN's test file, whose records have 'content' and 'candidates'."
        )
    words = [words_of(sentence) for sentence in items(record, "content", dict)]
    document = MavenTest(document_id(record, "id"), [(sentence, []) for sentence in words])
    for candidate in items(record, "candidates", dict):
        index, span = _locate(candidate, words)
        Findings.check_length(span)
        document.sentences[index][1].append((document_id(candidate, "id"), span))
    return document


def _locate(mention: Record, words: list[tuple[str, ...]]) -> tuple[int, WordSpan]:
    index = field(mention, "sent_id", int)
    if not 0 <= index < len(words):
        raise BrokenRecord(
            f"'sent_id' is {index} in a document of {len(words)} sentences. Count sentences from 0."
        )
    return index, checked_span(*pair_of(mention, "offset"), words[index])


def parse_window(record: Record, findings: Findings) -> list[Sentence]:
    """A TextEE window or a OneIE sentence, which agree on every key that detection needs."""
    words = words_of(record)
    triggers = []
    for mention in items(record, "event_mentions", dict):
        trigger = field(mention, "trigger", dict)
        span = checked_span(field(trigger, "start", int), field(trigger, "end", int), words)
        findings.check_quote(trigger.get("text"), span.text(words))
        triggers.append(Trigger(span, type_name(mention, "event_type")))
    return [Sentence(document_id(record, "doc_id"), words, tuple(triggers))]


def parse_dygie(record: Record, findings: Findings) -> list[Sentence]:
    """A DyGIE++ document. An event opens with its trigger, counted from the document's start."""
    document = document_id(record, "doc_key")
    texts = [words_of({"sentences": words}, "sentences") for words in items(record, "sentences", list)]
    if "events" not in record:
        return [Sentence(document, words, (), labelled=False) for words in texts]
    if len(by_sentence := items(record, "events", list)) != len(texts):
        raise BrokenRecord(
            f"'events' has {len(by_sentence)} lists for {len(texts)} sentences. Give each sentence one."
        )
    sentences, first = [], 0
    for words, events in zip(texts, by_sentence, strict=True):
        triggers = []
        for event in events:
            match event:
                case [[*ends, str(name)], *_] if len(ends) in (1, 2) and all(
                    type(index) is int and 0 <= index - first < len(words) for index in ends
                ):
                    span = checked_span(ends[0] - first, ends[-1] - first + 1, words)
                    triggers.append(Trigger(span, type_name({"type": name}, "type")))
                case _:
                    raise BrokenRecord(
                        f"the event {event!r:.60} does not open with [token, type] or [first, last, type], "
                        f"with tokens of its sentence: {first} to {first + len(words) - 1}, counted from "
                        "the document's start."
                    )
        sentences.append(Sentence(document, words, tuple(triggers)))
        first += len(words)
    return sentences


def parse_rams(record: Record, findings: Findings) -> list[Sentence]:
    """A RAMS document. A trigger counts tokens from the document's start, and its end is inclusive."""
    document = document_id(record, "doc_key")
    texts = [words_of({"sentences": words}, "sentences") for words in items(record, "sentences", list)]
    firsts, triggers = list(accumulate(map(len, texts), initial=0)), [list[Trigger]() for _ in texts]
    for event in items(record, "evt_triggers", list):
        match event:
            case [int(start), int(last), [_, *_] as types] if 0 <= start < firsts[-1] and all(
                map(first_item, types)
            ):
                first = firsts[index := bisect_right(firsts, start) - 1]
                span = WordSpan(start - first, last - first + 1)
                if span.start < span.end <= len(texts[index]):
                    triggers[index] += [Trigger(span, type_name({"type": own[0]}, "type")) for own in types]
                    continue
        raise BrokenRecord(
            f"the trigger {event!r:.60} is not [first, last, [[type, weight]]] within one sentence. Count "
            "tokens from 0 at the document's start, with the last one included."
        )
    return [Sentence(document, words, tuple(own)) for words, own in zip(texts, triggers, strict=True)]


def parse_omnievent(record: Record, findings: Findings) -> list[Sentence]:
    """An OmniEvent sentence, whose offsets count characters."""
    document, text = document_id(record, "id"), field(record, "text", str)
    require_whole_characters(text, "text")

    def locate(mention: Record) -> Stretch:
        return stretch_within(text, *pair_of(mention, "position"))

    labelled = "events" in record or "candidates" not in record
    gold = [
        (mention, locate(mention), type_name(event, "type"))
        for event in (items(record, "events", dict) if labelled else ())
        for mention in items(event, "triggers", dict)
    ]
    lists_negatives = "negative_triggers" in record
    listed = list(map(locate, items(record, "negative_triggers", dict))) if lists_negatives else []
    cut = Words.cut_to_fit(split_at_spaces(text), [*(stretch for _, stretch, _ in gold), *listed])
    words, triggers = tuple(text[start:end] for start, end in cut.stretches), []

    def place(stretch: Stretch) -> WordSpan:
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
