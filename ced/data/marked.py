"""Raw text with spans marked by character offset, which is the shape of brat, labelling tools and tables."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ced.data.fields import checked_span
from ced.data.findings import Findings
from ced.data.records import Sentence, Span, Trigger
from ced.data.words import Stretch, Words, split_sentences, stretch_within

_BEYOND_16_BITS = re.compile("[\U00010000-\U0010ffff]")
_WHOLE_WORDS = re.compile(r"(?<!\w)\w(?:.*\w)?(?!\w)", re.DOTALL)


class Mark(NamedTuple):
    line: int
    type: str
    pieces: list[Stretch]
    quote: str | None

    def selected(self, text: str) -> str:
        return " ".join(text[start:end] for start, end in self.pieces)

    def fits(self, text: str) -> bool:
        """Whether the offsets select just the quote or, if there is none, whole words."""
        if not self.quote:
            start, end = self.pieces[0][0], self.pieces[-1][1]
            cuts_off = end > len(text) or text[end : end + 1].isalnum()
            return not cuts_off and bool(_WHOLE_WORDS.fullmatch(text, start, end))
        # The lengths come first, as offsets may span much.
        length = sum(max(0, end - start) + 1 for start, end in self.pieces) - 1
        return abs(length - len(self.quote)) <= length // 2 and self.selected(text) == self.quote


class MarkedText(NamedTuple):
    line: int
    # None if it has no id.
    document: str | None
    text: str
    triggers: list[Mark]
    # False if nobody has labelled it, so that its lack of triggers says nothing.
    reviewed: bool = True
    fully_labelled: bool = False
    # The strings of a Label Studio task by key, the likeliest to be its text first.
    fields: dict[str, str] | None = None


def reviewed_sentences(file: Path, texts: Sequence[MarkedText], findings: Findings) -> Iterator[Sentence]:
    """A tool exports a text once for each time it was labelled, and also if it never was."""
    last: dict[tuple[str | None, str], MarkedText] = {}
    has_labels = any(marked.reviewed for marked in texts)
    for marked in texts:
        with findings.at(file, marked.line):
            if has_labels and not marked.reviewed:
                findings.note("unreviewed", f"{marked.text!r:.60} is left out")
                continue
            earlier = last.get(key := (marked.document, marked.text), marked)
            if _labels(earlier.triggers) != _labels(marked.triggers):
                findings.note("relabelled", f"{marked.text!r:.60} has other labels on line {earlier.line}")
            last[key] = marked
    for marked in last.values():
        for sentence in marked_sentences(file, marked, findings):
            yield replace(sentence, labelled=marked.reviewed, fully_labelled=marked.fully_labelled)


def _labels(marks: Iterable[Mark]) -> set[tuple[str, *tuple[Stretch, ...]]]:
    return {(mark.type, *mark.pieces) for mark in marks}


def marked_sentences(
    file: Path, marked: MarkedText, findings: Findings, evidence: Sequence[Mark] = ()
) -> Iterator[Sentence]:
    """`evidence` has marks that are no triggers, and still show how the offsets were counted."""
    text, doubled = _as_counted(marked.text, evidence or marked.triggers)
    if doubled:
        findings.explain(file, "some offsets count an emoji as two characters, and are read so.")
    name = marked.document or f"{file.name}:{marked.line}"
    placed = []
    for trigger in (_recounted(trigger, doubled) for trigger in marked.triggers):
        with findings.at(file, trigger.line):
            pieces = sorted(stretch_within(text, *piece) for piece in trigger.pieces)
            placed.append((trigger, (pieces[0][0], max(end for _, end in pieces))))

    sentences = list(split_sentences(text))
    words = Words.cut_to_fit((word for sentence in sentences for word in sentence), (s for _, s in placed))
    texts, found = tuple(text[start:end] for start, end in words.stretches), []
    types: dict[Span, set[str]] = {}
    for trigger, stretch in placed:
        with findings.at(file, trigger.line):
            found.append(Trigger(checked_span(*words.span(stretch), texts), trigger.type))
            findings.check_quote(trigger.quote, trigger.selected(text))
            if len(trigger.pieces) > 1:
                findings.note("gapped", f"{text[slice(*stretch)]!r:.60} is taken")
            if words.cuts.intersection(stretch):
                findings.note("inside_word", f"{text[slice(*stretch)]!r:.60} is part of a word")
            findings.check_types(found[-1], texts, types)

    # No sentence ends within a trigger.
    inside = {index for span, _ in found for index in range(span.start + 1, span.end)}
    starts = [bisect_left(words.stretches, (sentence[0][0], 0)) for sentence in sentences]
    starts = [start for start in starts if start not in inside]
    by_sentence: list[list[Trigger]] = [[] for _ in starts]
    for span, type_name in found:
        first = starts[index := bisect_right(starts, span.start) - 1]
        by_sentence[index].append(Trigger(Span(span.start - first, span.end - first), type_name))
    for start, end, own in zip(starts, [*starts[1:], len(texts)], by_sentence, strict=False):
        yield Sentence(name, texts[start:end], tuple(own), cuts=words.cut_words(start, end))


def _as_counted(saved: str, marks: Sequence[Mark]) -> tuple[str, list[int]]:
    """The text as the marking tool counted it, and the offsets of the characters that it counted twice.

    Tools differ on a byte-order mark, on CRLF and on emoji. The marks tell which way was this one's.
    """
    texts = [saved.removeprefix("\ufeff"), saved]
    texts = list(dict.fromkeys(texts + [text.replace("\r\n", "\n") for text in texts]))
    ways: list[tuple[str, list[int]]] = [(text, []) for text in texts]
    for text in texts:
        if wide := [found.start() + count for count, found in enumerate(_BEYOND_16_BITS.finditer(text))]:
            ways.append((text, wide))

    telling = [mark for mark in marks if mark.quote] or marks

    def fitting(way: tuple[str, list[int]]) -> int:
        text, doubled = way
        return sum(_recounted(mark, doubled).fits(text) for mark in telling)

    text, doubled = max(ways, key=fitting) if len(ways) > 1 else ways[0]
    return text.replace("\ufeff", " "), doubled


def _recounted(mark: Mark, doubled: list[int]) -> Mark:
    pieces = [
        (start - bisect_left(doubled, start), end - bisect_left(doubled, end)) for start, end in mark.pieces
    ]
    return mark._replace(pieces=pieces)
