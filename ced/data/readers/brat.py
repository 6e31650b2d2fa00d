"""brat: raw text in NAME.txt, and its marks by character offset in NAME.ann, or in BioNLP's NAME.a2."""

import re
from collections.abc import Iterator
from pathlib import Path

from ced.data.readers.flaws import BrokenRecord, Findings
from ced.data.readers.json_records import read_lines
from ced.data.readers.marks import Mark, MarkedText, marked_sentences
from ced.data.sentence import Sentence
from ced.files import read_text, visible_files

# BioNLP's NAME.a1 holds only the given entities. Where a text has both of these, the first counts.
BRAT_SUFFIXES = (".ann", ".a2")
# The standard has tabs after the id and the offsets, which editors turn into spaces.
_TEXT_BOUND = re.compile(r"(T\S*)\s+(\S+)\s+(\d{1,12}\s+\d{1,12}(?:; *\d{1,12}\s+\d{1,12})*)(?:\s(.*))?")
_EVENT = re.compile(r"E\S*\s+(\S+):(T[^\s:]*)(?:\s.*)?")
# Attributes, modifiers, relations, normalisations, equivalences and notes.
_OTHER_KINDS = "AMRN*#"


def annotation_files(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    return [file for file in visible_files(path, *BRAT_SUFFIXES) if file == annotations_of(file)]


def annotations_of(text_file: Path) -> Path | None:
    return next((file for file in map(text_file.with_suffix, BRAT_SUFFIXES) if file.is_file()), None)


def has_event_lines(path: Path) -> bool:
    lines = (line for file in annotation_files(path) for line in read_lines(file))
    return any(_EVENT.fullmatch(line.strip(" \t")) for line in lines)


def read_brat(path: Path, findings: Findings) -> Iterator[Sentence]:
    """Yield the sentences of one annotation file, or of all those in a folder."""
    findings.formats["brat"] = None
    documents = {file: _annotations(file, findings) for file in annotation_files(path)}
    has_events = any(triggers for _, triggers in documents.values())
    if not has_events and any(marks for marks, _ in documents.values()):
        with findings.at(path, 1):
            findings.note("no_events", "it has no E line")
    for text_file in visible_files(path, ".txt"):
        if not annotations_of(text_file):
            with findings.at(text_file, 1):
                findings.note("unpaired", "it has no .ann file")
    first_with: dict[str, Path] = {}
    for file, (marks, triggers) in documents.items():
        name = file.stem if file == path else file.relative_to(path).with_suffix("").as_posix()
        text = read_text(file.with_suffix(".txt"), verbatim=True)
        if (other := first_with.setdefault(text, file)) != file:
            with findings.at(file, 1):
                findings.note("duplicate", f"{other.name} has the same text")
        labelled = MarkedText(file, 1, name, text, triggers if has_events else marks)
        yield from marked_sentences(labelled, findings, evidence=marks)


def _annotations(file: Path, findings: Findings) -> tuple[list[Mark], list[Mark]]:
    """Return the marks of all T lines, and those that an E line points to, with the event's type."""
    marks, events = dict[str, Mark](), dict[tuple[str, str], int]()
    for number, line in enumerate(read_lines(file), start=1):
        line = line.strip(" \t")
        with findings.at(file, number):
            if mark := _TEXT_BOUND.fullmatch(line):
                if mark[1] in marks:
                    raise BrokenRecord(
                        f"{mark[1]} is also on line {marks[mark[1]].line}. Give it another id."
                    )
                offsets = [int(offset) for offset in re.findall(r"\d+", mark[3])]
                marks[mark[1]] = Mark(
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
