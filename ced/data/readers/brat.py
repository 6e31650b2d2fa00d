"""brat: raw text in NAME.txt, and its marks by character offset in NAME.ann, or in BioNLP's NAME.a2."""

import re
from collections.abc import Hashable, Iterable, Iterator
from pathlib import Path

from ced.data.readers.containers import Node
from ced.data.readers.flaws import BrokenRecord, Findings
from ced.data.readers.json_records import read_lines
from ced.data.readers.marks import Mark, MarkedText, aligned, marked_sentences
from ced.data.readers.repeats import added_up
from ced.data.sentence import Sentence
from ced.errors import UserError

# BioNLP's NAME.a1 holds only the given entities. Where a text has both of these, the first counts.
BRAT_SUFFIXES = (".ann", ".a2")
# The standard has tabs after the id and the offsets, which editors turn into spaces.
_TEXT_BOUND = re.compile(r"(T\S*)\s+(\S+)\s+(\d{1,12}\s+\d{1,12}(?:; *\d{1,12}\s+\d{1,12})*)(?:\s(.*))?")
_EVENT = re.compile(r"E\S*\s+(\S+):(T[^\s:]*)(?:\s.*)?")
# Attributes, modifiers, relations, normalisations, equivalences and notes.
_OTHER_KINDS = "AMRN*#"


def annotation_files(folder: Node) -> list[Node]:
    return [file for file in folder.files() if file.suffix in BRAT_SUFFIXES and file is annotations_of(file)]


def annotations_of(file: Node) -> Node | None:
    return next(filter(None, map(file.beside, BRAT_SUFFIXES)), None)


def text_of(file: Node) -> Node:
    if not (text_file := file.beside(".txt")):
        raise UserError(f"{file.path} has no {file.stem}.txt beside it. Add the text that it labels.")
    return text_file


def has_event_lines(files: Iterable[Node]) -> bool:
    return any(_EVENT.fullmatch(line.strip(" \t")) for file in files for line in read_lines(file))


def read_brat(names: dict[Node, Path], split: Path, findings: Findings) -> Iterator[Sentence]:
    """Yield the sentences of a split's annotation files, each of which is given with its relative path."""
    findings.formats["brat"] = None
    documents = {file: _annotations(file, findings) for file in names}
    with_events = {file.parent for file, (_, triggers) in documents.items() if triggers}
    with_marks = dict.fromkeys(file.parent for file, (marks, _) in documents.items() if marks)
    if with_marks and not with_events:
        with findings.at(split, 1):
            findings.note("no_events", "it has no E line")
    for folder in with_marks if with_events else ():
        if folder and folder not in with_events:
            with findings.at(folder.path, 1):
                findings.note(
                    "doubt", "this folder has no E line as others do, so none of its T lines is a trigger"
                )
    _note_unpaired(list(names), split, findings)

    # A text in several folders is one document with several annotators. Within one folder, each copy counts.
    copies: dict[Hashable, list[Node]] = {}
    texts = {file: text_of(file).read_text(verbatim=True) for file in names}
    earlier: dict[tuple[Node | None, str], list[Node]] = {}
    for file, text in texts.items():
        folder, wording = (None, text) if findings.options.version == 1 else (file.parent, _wording(text))
        (alike := earlier.setdefault((folder, wording), [])).append(file)
        if alike[1:]:
            with findings.at(file.path, 1):
                findings.note("duplicate", f"{alike[0].name} has the same text")
        copies.setdefault((wording, len(alike)), []).append(file)
    for files in copies.values():
        name, versions = names[files[0]].with_name(files[0].stem).as_posix(), []
        are_saved_alike = len({texts[file] for file in files}) == 1
        for file in files:
            text, (marks, triggers) = texts[file], documents[file]
            triggers = triggers if with_events else marks
            if not are_saved_alike:
                text, triggers = aligned(file.path, _wording(text), triggers, marks, findings)
            versions.append(MarkedText(file.path, 1, name, text, triggers))
        evidence = [mark for file in files for mark in documents[file][0]] if are_saved_alike else []
        whole = added_up(versions, findings) if versions[1:] else versions[0]
        yield from marked_sentences(whole, findings, evidence)


def _wording(text: str) -> str:
    return text.removeprefix("\ufeff").replace("\r\n", "\n").rstrip()


def _note_unpaired(files: list[Node], split: Path, findings: Findings) -> None:
    """Note each text without annotations in the folders of the split."""
    folders = set()
    for file in files:
        folder = file.parent
        while folder and folder not in folders and folder.path.is_relative_to(split):
            folders.add(folder)
            folder = folder.parent
    tops = sorted(
        (own for own in folders if own.parent not in folders or own.is_packed), key=lambda own: own.path
    )
    for file in (own for top in tops for own in top.files()):
        if file.suffix == ".txt" and not annotations_of(file):
            with findings.at(file.path, 1):
                findings.note("unpaired", "it has no .ann file")


def _annotations(file: Node, findings: Findings) -> tuple[list[Mark], list[Mark]]:
    """Return the marks of all T lines, and those that an E line points to, with the event's type."""
    marks, events = dict[str, Mark](), dict[tuple[str, str], int]()
    for number, line in enumerate(read_lines(file), start=1):
        line = line.strip(" \t")
        with findings.at(file.path, number):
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
        with findings.at(file.path, number):
            if mark_id not in marks:
                raise BrokenRecord(
                    f"there is no {mark_id} for this event. Add its line, or remove the event."
                )
            triggers.append(marks[mark_id]._replace(type=name))
    return list(marks.values()), triggers
