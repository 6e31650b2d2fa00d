"""Turning raw text with spans marked by character offset, as in brat, tools and tables, into sentences."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

from ced.data.invisible import visible_with_offsets
from ced.data.readers.flaws import BrokenRecord, Findings, letters
from ced.data.readers.values import checked_span
from ced.data.sentence import Sentence, Trigger, WordSpan
from ced.data.words import Stretch, split_sentences, words_at, words_covering

_EMOJI = "\U00010000-\U0010ffff"
# What a tool may have counted as two characters: the second is a line feed that was CRLF.
_COUNTED_TWICE = {
    "an emoji": re.compile(f"[{_EMOJI}]"),
    "a line break": re.compile("(?<!\r)\n"),
    "an emoji or a line break": re.compile(f"[{_EMOJI}]|(?<!\r)\n"),
}
# How far from its offsets a quote is looked for.
_MAX_SHIFT = 1000


class Mark(NamedTuple):
    line: int
    type: str
    pieces: list[Stretch]
    quote: str | None
    # Set where the marks of one text come from several files.
    file: Path | None = None

    @property
    def stretch(self) -> Stretch:
        return self.pieces[0][0], self.pieces[-1][1]

    def selected(self, text: str) -> str:
        return " ".join(text[start:end] for start, end in self.pieces)

    def fits(self, text: str) -> bool:
        """Whether the offsets select just the quote or, if there is none, whole words."""
        if not self.quote:
            return _are_whole_words(text, *self.stretch)
        # The lengths come first, as offsets may span much.
        length = sum(max(0, end - start) + 1 for start, end in self.pieces) - 1
        return abs(length - len(self.quote)) <= length // 2 and self.selected(text) == self.quote


class MarkedText(NamedTuple):
    file: Path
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
    # The marks that someone was shown and turned down.
    rejected: tuple[Mark, ...] = ()
    # Whether its labels replace those that the text had before, as Label Studio's ground truth does.
    is_final: bool = False


def places_of(quote: str, text: str) -> list[Stretch]:
    """Where the quote stands as whole words, or else within words. Case and spacing do not count."""
    wanted, (folded, offsets) = _folded(quote)[0].strip(), _folded(text)
    places, end = [], 0
    while wanted and (start := folded.find(wanted, end)) >= 0:
        places.append((start, end := start + len(wanted)))
    whole = [(a, b) for a, b in places if not (_is_letter(folded, a - 1) or _is_letter(folded, b))]
    return [(offsets[start], offsets[end - 1] + 1) for start, end in whole or places]


def _folded(text: str) -> tuple[str, Sequence[int]]:
    """The visible text in lower case and with single spaces, and each character's offset in `text`."""
    if text.isascii() and text.isprintable() and "  " not in text:
        return text.lower(), range(len(text))
    shown, offsets = visible_with_offsets(text)
    kept = [n for n, own in enumerate(shown) if not (own.isspace() and shown[n - 1 : n].isspace())]
    folded = "".join(" " if shown[n].isspace() else shown[n].upper()[0].lower()[0] for n in kept)
    return folded, [offsets[n] for n in kept]


def _is_letter(text: str, offset: int) -> bool:
    return 0 <= offset < len(text) and (text[offset].isalnum() or text[offset] == "_")


def _are_whole_words(text: str, start: int, end: int) -> bool:
    has_ends = start < end and _is_letter(text, start) and _is_letter(text, end - 1)
    return has_ends and not (_is_letter(text, start - 1) or text[end : end + 1].isalnum())


@dataclass(frozen=True)
class Words:
    stretches: list[Stretch]
    # The places where a word had to be cut.
    cuts: set[int]

    @staticmethod
    def cut_to_fit(words: Iterable[Stretch], marked: Iterable[Stretch]) -> "Words":
        """Cut any word within which a marked stretch begins or ends."""
        edges = sorted({edge for stretch in marked for edge in stretch})
        stretches = list(words)
        before = ((edge, bisect_left(stretches, (edge, 0)) - 1) for edge in edges)
        if not (cuts := [edge for edge, word in before if word >= 0 and edge < stretches[word][1]]):
            return Words(stretches, set())
        inner = ([a, *cuts[bisect_right(cuts, a) : bisect_left(cuts, b)], b] for a, b in stretches)
        return Words([part for word in inner for part in pairwise(word)], set(cuts))

    def cut_words(self, first: int, end: int) -> tuple[int, ...]:
        """Among these words, those that begin at a cut, counted from the first."""
        words = self.stretches[first:end] if self.cuts else []
        return tuple(n for n, (start, _) in enumerate(words) if n and start in self.cuts)

    def span(self, marked: Stretch) -> WordSpan:
        """The words that a marked stretch holds."""
        first, last = (bisect_left(self.stretches, (edge, 0)) for edge in marked)
        if first >= last:
            raise BrokenRecord(f"the characters {list(marked)} hold no word. Correct the offsets.")
        return WordSpan(first, last)


def stretch_within(text: str, start: int, end: int) -> Stretch:
    if not 0 <= start < end <= len(text):
        raise BrokenRecord(
            f"the span [{start}, {end}] is empty or outside its text of {len(text)} characters. "
            "Count characters from 0, with the end exclusive."
        )
    return start, end


class _Counting(NamedTuple):
    text: str
    # The offsets, as the tool counted them, of the characters that it counted twice; and what those are.
    doubled: list[int]
    name: str = ""

    def recounted(self, mark: Mark) -> Mark:
        if not (doubled := self.doubled):
            return mark
        pieces = [(a - bisect_left(doubled, a), b - bisect_left(doubled, b)) for a, b in mark.pieces]
        return mark._replace(pieces=pieces)

    def fits(self, mark: Mark) -> bool:
        return self.recounted(mark).fits(self.text)


def aligned(
    file: Path, saved: str, marks: Sequence[Mark], evidence: Sequence[Mark], findings: Findings
) -> tuple[str, list[Mark]]:
    """The text as the tool saw it, and the marks with offsets that count its characters.

    Tools differ on a byte-order mark, on CRLF and on emoji. The marks in `evidence` tell which way was used.
    """
    if saved.isascii() and "\r" not in saved and all(mark.fits(saved) for mark in marks):
        return saved, list(marks)
    version, telling = findings.options.version, [mark for mark in evidence if mark.quote] or evidence
    ways = list(_countings(saved, version))
    best = max(ways, key=lambda way: sum(map(way.fits, telling))) if ways[1:] else ways[0]
    others = [way for way in ways if way.text == best.text]
    placed = []
    for mark in marks:
        may_move = version > 1 and mark.quote and not _selects_quote(best.recounted(mark), best.text)
        way = next((way for way in others if way.fits(mark)), None) if may_move else best
        if way and way.doubled:
            findings.explain(file, f"some offsets count {way.name} as two characters, and are read so.")
        with findings.at(mark.file or file, mark.line):
            placed.append(
                way.recounted(mark) if way else _at_quote(best.recounted(mark), best.text, findings)
            )
    return best.text.replace("\ufeff", " "), placed


def _countings(saved: str, version: int) -> Iterator[_Counting]:
    texts = [saved.removeprefix("\ufeff"), saved]
    texts = list(dict.fromkeys(texts + [text.replace("\r\n", "\n") for text in texts]))
    yield from (_Counting(text, []) for text in texts)
    for name, pattern in islice(_COUNTED_TWICE.items(), 1 if version == 1 else None):
        for text in texts:
            if doubled := [found.start() + count for count, found in enumerate(pattern.finditer(text))]:
                yield _Counting(text, doubled, name)


def _selects_quote(mark: Mark, text: str) -> bool:
    quote, (start, end) = mark.quote or "", mark.stretch
    if mark.fits(text) or mark.pieces[1:]:
        return mark.fits(text) or letters(mark.selected(text)) == letters(quote)
    is_within = 0 <= start < end <= min(len(text), start + len(quote) + _MAX_SHIFT)
    return is_within and letters(text[start:end]) == letters(quote)


def _at_quote(mark: Mark, text: str, findings: Findings) -> Mark:
    """Move the mark to its quoted words, if one place of those is by far the nearest to its offsets."""
    quote, (start, _) = (mark.quote or "").strip(), mark.stretch
    if not quote or mark.pieces[1:] or not 0 <= start <= len(text) + _MAX_SHIFT:
        return mark
    first = max(0, start - _MAX_SHIFT)
    near = places_of(quote, text[first : start + len(quote) + _MAX_SHIFT])
    places = [(first + begin, first + end) for begin, end in near]
    places.sort(key=lambda place: abs(place[0] - start))
    if not places or (places[1:] and abs(places[1][0] - start) <= 3 * abs(places[0][0] - start)):
        return mark
    findings.note("moved", f"{quote!r:.60} is at {list(places[0])}, and not at {list(mark.stretch)}")
    return mark._replace(pieces=places[:1])


def marked_sentences(
    marked: MarkedText, findings: Findings, evidence: Sequence[Mark] = ()
) -> Iterator[Sentence]:
    """Split a marked text into sentences. `evidence` has other marks that show how offsets were counted."""
    file, version = marked.file, findings.options.version
    text, marks = aligned(file, marked.text, marked.triggers, evidence or marked.triggers, findings)
    placed = []
    for trigger in (mark for mark in marks if findings.keeps(mark.type)):
        with findings.at(trigger.file or file, trigger.line):
            pieces = sorted(stretch_within(text, *piece) for piece in trigger.pieces)
            placed.append((trigger, (pieces[0][0], max(end for _, end in pieces))))

    sentences = list(split_sentences(text, version))
    words = Words.cut_to_fit((word for sentence in sentences for word in sentence), (s for _, s in placed))
    texts, found = tuple(words_at(text, words.stretches, version)), []
    types: dict[WordSpan, set[str]] = {}
    for trigger, stretch in placed:
        with findings.at(trigger.file or file, trigger.line):
            own = Trigger(checked_span(*words.span(stretch), texts), trigger.type)
            findings.check_trigger(own, texts, types)
            found.append(own)
            findings.check_quote(trigger.quote, trigger.selected(text))
            if len(trigger.pieces) > 1:
                findings.note("gapped", f"{text[slice(*stretch)]!r:.60} is taken")
            if words.cuts.intersection(stretch):
                findings.note("inside_word", f"{text[slice(*stretch)]!r:.60} is part of a word")
    if version > 1:  # Two annotators may select the same words with other spaces around them.
        found = list(dict.fromkeys(found))

    # No sentence ends within a trigger. A type that is left out joins no sentences and cuts no word.
    inside = {index for span, _ in found for index in range(span.start + 1, span.end)}
    starts = [bisect_left(words.stretches, (sentence[0][0], 0)) for sentence in sentences]
    starts = [start for start in starts if start not in inside]
    left_out = (mark for mark in marks if texts and not findings.keeps(mark.type))
    found += [Trigger(words_covering(words.stretches, mark.stretch), mark.type) for mark in left_out]
    ends, by_sentence = [*starts[1:], len(texts)], [list[Trigger]() for _ in starts]
    for span, type_name in found:
        first = starts[index := bisect_right(starts, span.start) - 1]
        by_sentence[index].append(
            Trigger(WordSpan(span.start - first, min(span.end, ends[index]) - first), type_name)
        )
    for start, end, triggers in zip(starts, ends, by_sentence, strict=False):
        yield Sentence(
            marked.document or findings.document_at(file, marked.line),
            texts[start:end],
            tuple(triggers),
            labelled=marked.reviewed,
            fully_labelled=marked.fully_labelled,
            cuts=words.cut_words(start, end),
        )
