"""The state of one reading of a corpus: its options, what it decided, and its flaws by file and line."""

import logging
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from ced.data.invisible import as_printed, visible
from ced.data.sentence import MAX_TRIGGER_WORDS, READER_VERSION, Trigger, WordSpan, means_no_event
from ced.errors import UserError

logger = logging.getLogger(__name__)

# The name of the scratch file or folder that `in_memory` writes a corpus of Python objects to.
STAGED_NAME = re.compile(r"records-[0-9a-f]{16}(\.jsonl)?")
BROKEN = "broken"
# Each follows a count. Published corpora have a few of these, and must still load.
FLAWS = {
    "misquoted": "trigger(s) quote other words than their offsets select; the offsets are used",
    "moved": "trigger(s) are not at their offsets; each is moved to the nearest place of its quoted words",
    "gapped": "trigger(s) have a gap; each is taken from its first word to its last",
    "retyped": "span(s) have a second type; each type counts as a mention",
    "contradicted": "listed negative(s) are also triggers; they count as triggers only",
    "inside_word": "span(s) begin or end inside a word; the word is cut there",
    "unpaired": "text(s) have no .ann file; they are left out",
    "unlisted": "record(s) list no negatives where others do; under that rule they have none",
    "unused": "file(s), folder(s) or sheet(s) belong to no split; they are left out",
    "columns": "line(s) have another number of columns than the rest; check how each is read",
    "doubt": "reading(s) are a guess; check them",
    "unreviewed": "text(s) were skipped, rejected or never labelled; they are left out",
    "untyped": "span(s) were marked and given no label; they are left out",
    "conflict": "label(s) are contradicted by a later record of the same text; the later one holds",
    "empty_tail": "corpus ends in many texts without labels; they count as having no event, so remove them "
    "if nobody opened them",
    "duplicate": "document(s) have the same text as another; each counts",
    "spelling": "type name(s) may be misspelt; each is a type of its own",
    "no_events": "folder(s) have no E line; every T line counts as a trigger",
}
_SHOWN_WITH_DETAIL = ("columns", "conflict", "doubt", "empty_tail", "spelling")
_LINES_NAMED = 10


# `ced check` reads on past this many unreadable records in a file.
MAX_BROKEN_RECORDS = 100


@dataclass(frozen=True)
class ReadOptions:
    # The value of data.format.
    format: str = "auto"
    # The types to keep, or None for all. The corpus is read as if no other type were labelled.
    types: frozenset[str] | None = None
    # An earlier version serves only to resume the runs that began with it.
    version: int = READER_VERSION


EVERY_TYPE = ReadOptions()


class BrokenRecord(Exception):
    """What is wrong with a record, and the fix. `Findings.at` adds the file and line."""


class Flaw(NamedTuple):
    file: str
    line: int
    kind: str
    detail: str


@dataclass
class Findings:
    # To list every fault, where training stops at the first.
    keeps_going: bool = False
    options: ReadOptions = EVERY_TYPE
    # For a look at a file that may not be read after all.
    is_silent: bool = False
    # The folder within which a file's path names its documents.
    home: Path = field(default_factory=Path)
    flaws: list[Flaw] = field(default_factory=list)
    formats: dict[str, None] = field(default_factory=dict)
    origins: dict[str, str] = field(default_factory=dict)
    # MAVEN's number for each type.
    type_ids: dict[str, int] = field(default_factory=dict)
    # What a reader decided by itself, by file.
    readings: dict[tuple[str, str], None] = field(default_factory=dict)
    # Where each type was first met.
    type_places: dict[str, tuple[str, int]] = field(default_factory=dict)
    # The types that the corpus has and `options` leaves out.
    left_out: set[str] = field(default_factory=set)
    _place: tuple[str, int] = ("", 1)
    _broken: Counter[str] = field(default_factory=Counter)
    _quotes: int = 0

    def keeps(self, name: str) -> bool:
        """Whether this type's mentions are read. A span that is marked as no event always is."""
        if self.options.types is None or name in self.options.types:
            return True
        return as_printed(name) in self._printed_types or means_no_event(name)

    @cached_property
    def _printed_types(self) -> set[str]:
        return set(map(as_printed, self.options.types or ()))

    def at(self, file: Path, line: int) -> "_Place":
        """Give this place to the block's flaws. A `BrokenRecord` stops the reading, unless it keeps going."""
        self._place = (str(file), line)
        return _Place(self, file, line)

    def note_broken(self, file: Path, line: int, detail: str) -> None:
        # A file that holds several splits is opened once for each.
        if Flaw(*self._place, BROKEN, detail) not in self.flaws:
            self.note(BROKEN, detail)
        self._broken[str(file)] += 1
        if not self.keeps_going:
            raise UserError(f"{location(file, line)}: {detail}") from None
        if self._broken[str(file)] >= MAX_BROKEN_RECORDS:
            raise UserError(
                f"{location(file)} has so many broken records that it is read no further."
            ) from None

    def note(self, kind: str, detail: str) -> None:
        self.flaws.append(Flaw(*self._place, kind, detail))

    def explain(self, file: Path | str, reading: str) -> None:
        if not self.is_silent and (str(file), reading) not in self.readings:
            self.readings[str(file), reading] = None
            logger.info("%s: %s", location(file), reading)

    def document_at(self, file: Path, line: int | None) -> str:
        """Name a document that has no id, by its place. Without a line, it is the whole file."""
        name = _relative_name(file, self.home)
        return name if line is None else f"{name}:{line}"

    def check_quote(self, quoted: Any, selected: str) -> None:
        if isinstance(quoted, str):
            self._quotes += 1
            if quoted != selected and letters(quoted) != letters(selected):
                self.note("misquoted", f"{quoted!r:.60} is quoted, and {selected!r:.60} is selected")

    @staticmethod
    def check_length(span: WordSpan) -> None:
        if (length := span.end - span.start) > MAX_TRIGGER_WORDS:
            raise BrokenRecord(
                f"a span has {length:,} words, and the limit is {MAX_TRIGGER_WORDS}. Shorten it, or leave "
                "its type out of tasks.groups."
            )

    def check_trigger(
        self, trigger: Trigger, words: Sequence[str], earlier: dict[WordSpan, set[str]]
    ) -> None:
        """Check a trigger's length, and note a span's second type. `earlier` collects the types by span."""
        if not self.keeps(trigger.type):
            return
        self.check_length(trigger.span)
        self.type_places.setdefault(trigger.type, self._place)
        types = earlier.setdefault(trigger.span, set())
        if types and trigger.type not in types:
            self.note("retyped", f"{trigger.span.text(words)!r:.60} also has the type {trigger.type!r:.60}")
        types.add(trigger.type)

    @contextmanager
    def of_split(self) -> Iterator[None]:
        """Wrap the reading of one split: warn of its flaws, and refuse it if most offsets are wrong."""
        first, self._quotes = len(self.flaws), 0
        yield
        misquoted = [flaw for flaw in self.flaws[first:] if flaw.kind == "misquoted"]
        if len(misquoted) > max(2, self._quotes / 2):
            with self.at(Path(misquoted[0].file), misquoted[0].line):
                raise BrokenRecord(
                    f"{len(misquoted)} of {self._quotes} triggers quote other words than their offsets "
                    "select. Count offsets from 0, with the end exclusive."
                )
        if not self.keeps_going:
            _warn(self.flaws[first:])


@dataclass(slots=True)
class _Place:
    """The block of `Findings.at`. It is entered for each row, for which `contextmanager` is too slow."""

    findings: Findings
    file: Path
    line: int

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> bool | None:
        if is_broken := isinstance(error, BrokenRecord):
            self.findings.note_broken(self.file, self.line, str(error))
        return is_broken


@lru_cache(maxsize=64)
def _relative_name(file: Path, home: Path) -> str:
    return file.relative_to(home).as_posix() if file.is_relative_to(home) else file.name


def location(file: Path | str, line: int | None = None) -> str:
    """Name a file or one of its lines for a message, or else the Python objects that were staged there."""
    path = Path(file)
    if STAGED_NAME.fullmatch(path.name):
        return f"record {line}" if line else "the corpus"
    if STAGED_NAME.fullmatch(path.parent.name):
        return f"record {line} of {path.stem}" if line else f"the {path.stem} split"
    return f"{file}:{line}" if line else str(file)


def letters(text: str) -> str:
    """Normalise a quote for comparing it. Corpora quote "Dust-up" for the tokens "dust", "-", "up"."""
    return "".join(unicodedata.normalize("NFKC", visible(text)).casefold().split())


def _warn(flaws: list[Flaw]) -> None:
    by_kind = defaultdict(list)
    for flaw in flaws:
        by_kind[flaw.kind].append(flaw)
    for kind, alike in by_kind.items():
        places = list(dict.fromkeys((flaw.file, flaw.line) for flaw in alike))
        in_one_file = places[0][0] == places[-1][0]
        named = ", ".join(
            str(line) if in_one_file else location(file, line) for file, line in places[:_LINES_NAMED]
        )
        named += " and more" * (len(places) > _LINES_NAMED)
        first = f" The first: {alike[0].detail}." if kind in _SHOWN_WITH_DETAIL else ""
        if in_one_file:
            logger.warning(
                "%s: %d %s (line %s).%s", location(places[0][0]), len(alike), FLAWS[kind], named, first
            )
        else:
            logger.warning("%d %s (%s).%s", len(alike), FLAWS[kind], named, first)
