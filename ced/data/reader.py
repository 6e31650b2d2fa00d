"""From one corpus file to sentences, with every fault tied to its line."""

import json
import logging
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ced.data.formats import BrokenRecord, parser_for
from ced.data.records import Sentence
from ced.errors import UserError
from ced.files import read_text

logger = logging.getLogger(__name__)

# Between records: white space, and the punctuation of an array that holds them.
_BETWEEN_RECORDS = re.compile(r"[\s,\[\]\ufeff]*")
_LINES_NAMED = 10


@dataclass
class _Flaws:
    """What published corpora get wrong now and then, by line."""

    line: int = 0
    quotes: int = 0
    misquoted: list[int] = field(default_factory=list)
    retyped: list[int] = field(default_factory=list)
    contradicted: list[int] = field(default_factory=list)

    def check_quote(self, quoted: Any, words: tuple[str, ...]) -> None:
        if isinstance(quoted, str):
            self.quotes += 1
            if _letters(quoted) != _letters("".join(words)):
                self.misquoted.append(self.line)

    def check_spans(self, sentence: Sentence) -> None:
        gold = {trigger.span for trigger in sentence.triggers}
        self.retyped += [self.line] * (len(set(sentence.triggers)) - len(gold))
        self.contradicted += [self.line] * len(gold.intersection(sentence.negatives or ()))

    def report(self, path: Path) -> None:
        if len(self.misquoted) > max(2, self.quotes / 2):
            raise UserError(
                f"{path}:{self.misquoted[0]}: {len(self.misquoted)} of {self.quotes} triggers quote other "
                "words than their offsets select. Give token indices from 0, with the end exclusive."
            )
        for lines, flaw in (
            (self.misquoted, "trigger(s) quote other words than their offsets select; the offsets are used"),
            (self.retyped, "span(s) have a second type; each type counts as a mention"),
            (self.contradicted, "listed negative(s) are also triggers; they count as triggers only"),
        ):
            if lines:
                distinct = sorted(set(lines))
                named = ", ".join(map(str, distinct[:_LINES_NAMED]))
                more = " and more" if len(distinct) > _LINES_NAMED else ""
                logger.warning("%s: %d %s (line %s%s).", path, len(lines), flaw, named, more)


def read_sentences(path: Path) -> list[Sentence]:
    sentences: list[Sentence] = []
    flaws = _Flaws()
    for line, record in _records(path):
        flaws.line = line
        try:
            parsed = parser_for(record)(record, flaws.check_quote)
        except BrokenRecord as error:
            raise UserError(f"{path}:{line}: {error}") from None
        for sentence in parsed:
            if sentences and sentence.labelled != sentences[0].labelled:
                raise UserError(f"{path}:{line}: the file mixes labelled and unlabelled records. Part them.")
            flaws.check_spans(sentence)
            sentences.append(sentence)
    if not sentences:
        raise UserError(f"{path}: the file holds no sentence. Fill it or remove it.")
    flaws.report(path)
    return sentences


def _records(path: Path) -> Iterator[tuple[int, Any]]:
    """Each JSON record with the line it starts on, whether they stand one per line or in an array."""
    text = read_text(path)
    decoder = json.JSONDecoder()
    line, start, end = 1, 0, 0
    while (gap := _BETWEEN_RECORDS.match(text, end)) and gap.end() < len(text):
        line += text.count("\n", start, gap.end())
        start = gap.end()
        try:
            record, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise UserError(
                f"{path}:{line}: this record is not valid JSON ({error.msg}: line {error.lineno}, "
                f"column {error.colno}). Repair or remove it."
            ) from None
        except (RecursionError, ValueError):
            raise UserError(
                f"{path}:{line}: this record nests too deeply or holds too long a number. Remove it."
            ) from None
        yield line, record


def _letters(text: str) -> str:
    """Corpora quote "dust-up" for the tokens "dust", "-", "up", and not always in the same case."""
    return "".join(unicodedata.normalize("NFKC", text).casefold().split())
