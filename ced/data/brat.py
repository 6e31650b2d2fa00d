"""brat: raw text in NAME.txt, and in NAME.ann its marks by character offset."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ced.data.findings import BrokenRecord, Findings
from ced.data.formats import checked_span
from ced.data.lines import read_lines
from ced.data.records import Sentence, Span, Trigger
from ced.data.words import Stretch, Words, split_sentences, stretch_within
from ced.files import read_text

# The standard has tabs after the id and the offsets, which editors turn into spaces.
_TEXT_BOUND = re.compile(r"(T\S*)\s+(\S+)\s+(\d{1,12}\s+\d{1,12}(?:; *\d{1,12}\s+\d{1,12})*)(?:\s(.*))?")
_EVENT = re.compile(r"E\S*\s+(\S+):(T[^\s:]*)(?:\s.*)?")
# Attributes, modifiers, relations, normalisations, equivalences and notes.
_OTHER_KINDS = "AMRN*#"
_BEYOND_16_BITS = re.compile("[\U00010000-\U0010ffff]")


class _Mark(NamedTuple):
    line: int
    type: str
    pieces: list[Stretch]
    quote: str | None

    def selected(self, text: str) -> str:
        return " ".join(text[start:end] for start, end in self.pieces)

    def fits(self, text: str) -> bool:
        """Whether the offsets select just the quote. The lengths come first, as offsets may span much."""
        length = sum(max(0, end - start) + 1 for start, end in self.pieces) - 1
        return abs(length - len(self.quote or "")) <= length // 2 and self.selected(text) == self.quote


def annotation_files(path: Path) -> list[Path]:
    return (
        [path] if path.is_file() else [f for f in sorted(path.rglob("*.ann")) if not f.name.startswith(".")]
    )


def read_brat(path: Path, findings: Findings) -> Iterator[Sentence]:
    """`path` is one .ann file, or a folder with them."""
    findings.formats["brat"] = None
    documents = {file: _annotations(file, findings) for file in annotation_files(path)}
    has_events = any(triggers for _, triggers in documents.values())
    if not has_events and any(marks for marks, _ in documents.values()):
        with findings.at(path, 1):
            findings.note("no_events", "it has no E line")
    for text_file in sorted(path.rglob("*.txt")):
        if text_file.with_suffix(".ann") not in documents and not text_file.name.startswith("."):
            with findings.at(text_file, 1):
                findings.note("unpaired", "it has no .ann file")
    for file, (marks, triggers) in documents.items():
        name = file.stem if file == path else file.relative_to(path).with_suffix("").as_posix()
        yield from _sentences(file, name, marks, triggers if has_events else marks, findings)


def _annotations(file: Path, findings: Findings) -> tuple[list[_Mark], list[_Mark]]:
    """All the T lines, and those that an E line points to, with the event's type."""
    marks, events = dict[str, _Mark](), dict[tuple[str, str], int]()
    for number, line in enumerate(read_lines(file), start=1):
        line = line.strip(" \t")
        with findings.at(file, number):
            if mark := _TEXT_BOUND.fullmatch(line):
                if mark[1] in marks:
                    raise BrokenRecord(
                        f"{mark[1]} is also on line {marks[mark[1]].line}. Give it another id."
                    )
                offsets = [int(offset) for offset in re.findall(r"\d+", mark[3])]
                marks[mark[1]] = _Mark(
                    number, mark[2], list(zip(offsets[::2], offsets[1::2], strict=True)), mark[4]
                )
            elif event := _EVENT.fullmatch(line):
                events.setdefault((event[1], event[2]), number)
            elif line and line[0] not in _OTHER_KINDS:
                raise BrokenRecord(
                    "this is no line of brat's. Write 'T1<tab>Type START END<tab>words', or 'E1<tab>Type:T1'."
                )
    triggers = []
    for (name, mark_id), number in events.items():
        with findings.at(file, number):
            if mark_id not in marks:
                raise BrokenRecord(
                    f"there is no {mark_id} for this event. Add its line, or remove the event."
                )
            triggers.append(marks[mark_id]._replace(type=name))
    return list(marks.values()), triggers


def _sentences(
    file: Path, name: str, marks: list[_Mark], triggers: list[_Mark], findings: Findings
) -> Iterator[Sentence]:
    text, doubled = _as_counted(read_text(file.with_suffix(".txt"), verbatim=True), marks)
    placed = []
    for trigger in (_recounted(trigger, doubled) for trigger in triggers):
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


def _as_counted(saved: str, marks: list[_Mark]) -> tuple[str, list[int]]:
    """The text as the marking tool counted it, and the offsets of the characters that it counted twice.

    Tools differ on a byte-order mark, on CRLF and on emoji. The quotes tell which way was this one's.
    """
    texts = [saved.removeprefix("\ufeff"), saved]
    texts = list(dict.fromkeys(texts + [text.replace("\r\n", "\n") for text in texts]))
    ways: list[tuple[str, list[int]]] = [(text, []) for text in texts]
    for text in texts:
        if wide := [found.start() + count for count, found in enumerate(_BEYOND_16_BITS.finditer(text))]:
            ways.append((text, wide))

    def fitting_quotes(way: tuple[str, list[int]]) -> int:
        text, doubled = way
        quoted = (_recounted(mark, doubled) for mark in marks if mark.quote)
        return sum(mark.fits(text) for mark in quoted)

    text, doubled = max(ways, key=fitting_quotes) if len(ways) > 1 else ways[0]
    return text.replace("\ufeff", " "), doubled


def _recounted(mark: _Mark, doubled: list[int]) -> _Mark:
    pieces = [
        (start - bisect_left(doubled, start), end - bisect_left(doubled, end)) for start, end in mark.pieces
    ]
    return mark._replace(pieces=pieces)
