"""CoNLL: a word on each line, with its tag last."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from ced.data.readers.bio import NO_PREFIXES, PREFIXED, Tag, is_tag, read_tag, triggers_of
from ced.data.readers.flaws import BrokenRecord, Findings
from ced.data.readers.values import plain_name
from ced.data.sentence import Sentence, WordSpan

CONLL_MARKS = ("# ", "-DOCSTART-")
_DOCUMENT_ID = re.compile(r"#\s*(?:doc_id|newdoc id)\s*=\s*(.*)")
_METADATA = re.compile(r"#\s*\w[\w ]*=\s")
_NUMBER = re.compile(r"\d[\d.-]*")
_TAGGED_LINE = re.compile(r"\S[ \t]+(O\s*$|[BIMELSU]-\S)")
_HEADINGS = ({"word", "words", "token", "tokens", "form", "text"}, {"tag", "tags", "label", "labels", "ner"})
# A word with a space makes its line wider, so the narrowest lines set the width, unless they are this rare.
_MIN_SHARE_OF_LINES = 0.2
_MIN_SHARE_OF_IDS = 0.9


class _Row(NamedTuple):
    line: int
    columns: list[str]
    # With tabs, a column may hold spaces, and these are the columns that are empty.
    blanks: list[int] | None


def has_tags(lines: list[str]) -> bool:
    filled = [line for line in lines if line.strip() and not line.startswith("#")][:200]
    tagged = sum(bool(_TAGGED_LINE.search(line)) for line in filled)  # Prose may mention a B-52.
    return tagged > len(filled) / 10 and not any(line.count(" ") > 50 for line in filled)


def is_mostly_tags(lines: Iterable[str]) -> bool:
    """A stricter test than `has_tags`, for a file that may as well be prose."""
    filled = [own.split() for own in lines if own.strip() and not own.startswith("#")]
    tags = [own[-1] for own in filled if own[1:] and is_tag(own[-1])]
    return "O" in tags and len(tags) > len(filled) / 2


def holds_only_words(lines: list[str]) -> bool:
    words = [line.split() for line in lines if line.strip() and not line.startswith(CONLL_MARKS)]
    return bool(words) and all(len(own) == 1 for own in words)


def read_conll(path: Path, lines: list[str], findings: Findings) -> Iterator[tuple[int, Sentence]]:
    """Yield each sentence with its first line."""
    findings.formats["CoNLL BIO"] = None
    blocks = list(_blocks(path, lines, findings))
    if not (every := [row for _, rows in blocks for row in rows]):
        return
    widths = _widths(every)
    common = [width for width, count in widths.items() if count >= _MIN_SHARE_OF_LINES * len(every)]
    # If the lines are numbered, a number and a tag are a line without its word.
    is_numbered = max(widths) > 2 and all(_NUMBER.fullmatch(row.columns[0]) for row in every)
    least = 3 if is_numbered else 2
    width = max(least, min([own for own in common if own >= least] or widths))
    sentences = [[row.columns for row in rows if len(row.columns) == width] for _, rows in blocks]
    column = _word_column(sentences, width, findings.options.version)
    findings.explain(
        path, f"of {width} columns, the word is taken from column {column + 1} and the tag from the last."
    )
    with findings.at(path, every[0].line):
        _note_doubts([columns for own in sentences for columns in own], column, findings)
    last = {row.columns[-1] for row in every}
    has_prefixes = "O" not in last or any(map(PREFIXED.fullmatch, last))
    if not has_prefixes and len(last) > 1:
        findings.explain(path, NO_PREFIXES)
        if sum(row.columns[-1] == "O" for row in every) < len(every) / 4:
            with findings.at(path, every[0].line):
                findings.note("doubt", "the last column is taken for the tags, but few of its values are O")

    known: dict[str, Tag] = {}
    for document, rows in blocks:
        read = []
        for row in rows:
            if len(row.columns) == width and row.columns[-1] in known:
                read.append((row.columns[column], known[row.columns[-1]]))
                continue
            with findings.at(path, row.line):
                ends_early = len(row.columns) < width and width - 1 in (row.blanks or ())
                if (len(row.columns) < 2 and row.columns != ["O"]) or (ends_early and not has_prefixes):
                    raise BrokenRecord(
                        f"{row.columns[0]!r:.40} has no tag. In CoNLL, each line has a word, a space or tab, "
                        "and its tag."
                    )
                tag, word = read_tag(row.columns[-1], has_prefixes), _word(row, column, width, findings)
                if tag and not word:
                    raise BrokenRecord("this line has a type and no word. Add the word, or remove the line.")
                read.append((word, tag))
                known[row.columns[-1]] = tag
        if len(read) == len(rows) and (kept := [pair for pair in read if pair[0]]):
            words, tags = zip(*kept, strict=True)
            with findings.at(path, rows[0].line):
                triggers, types = triggers_of(tags, words), dict[WordSpan, set[str]]()
                for trigger in triggers:
                    findings.check_trigger(trigger, words, types)
                yield rows[0].line, Sentence(document, words, triggers)


def _blocks(path: Path, lines: list[str], findings: Findings) -> Iterator[tuple[str, list[_Row]]]:
    """Yield each sentence's document and rows. Until a document is marked, each sentence is its own."""
    lines = [line.lstrip("\ufeff") for line in lines]  # Files that were joined keep their byte-order marks.
    starts = [line for line in lines if "-DOCSTART-" in line and line.split()[0] == "-DOCSTART-"]
    has_one_start = starts == [next(filter(str.strip, lines), None)]
    if has_one_start:
        findings.explain(path, "its one -DOCSTART- line parts nothing, so each sentence is a document.")
    tags = {line.split()[-1] for line in set(lines) if line.strip() and not line.lstrip().startswith("#")}
    document, rows, is_first = None, list[_Row](), True
    words: dict[str, _Row] = {}  # Most lines have been seen before.
    for number, saved in enumerate([*lines, ""], start=1):
        if rows and (row := words.get(saved)):
            rows.append(_Row(number, row.columns, row.blanks))
            continue
        row, named = _row(number, saved), _DOCUMENT_ID.match(line := saved.strip(" \t"))
        if named or not line.strip() or row.columns[0] == "-DOCSTART-":
            if rows:
                yield document or findings.document_at(path, rows[0].line), rows
            rows = []
            if named or (line.strip() and not has_one_start):
                document = named[1] if named and named[1] else findings.document_at(path, number)
        elif not _is_comment(line, row.columns, tags, opens_sentence=not rows):
            if not (is_first and _is_header(row.columns)):
                rows.append(row)
                words[saved] = row
            is_first = False


def _row(number: int, line: str) -> _Row:
    if "\t" in line.strip(" \t"):
        cells = [cell.strip(" ") for cell in line.split("\t")]
        return _Row(number, [cell for cell in cells if cell], [n for n, cell in enumerate(cells) if not cell])
    columns = re.split(" +", line.strip(" \t"))
    if not is_tag(columns[-1]):  # The type's name may have a space.
        for start in reversed(range(1, len(columns))):
            if PREFIXED.fullmatch(columns[start]):
                return _Row(number, [*columns[:start], " ".join(columns[start:])], None)
    return _Row(number, columns, None)


def _widths(rows: list[_Row]) -> Counter[int]:
    """How many rows have each number of columns. An empty cell counts where other rows fill that many."""
    filled = {len(row.columns) for row in rows}
    return Counter(
        whole if (whole := len(row.columns) + len(row.blanks or ())) in filled else len(row.columns)
        for row in rows
    )


def _word_column(sentences: list[list[list[str]]], width: int, version: int) -> int:
    """Find the words' column: the first with neither word ids, as in w7, nor one value for a sentence."""
    for column in range(width - 2):
        cells = [[columns[column] for columns in rows] for rows in sentences if rows]
        is_number = all(_NUMBER.fullmatch(cell) for own in cells for cell in own)
        is_constant = all(len(set(own)) == 1 for own in cells) and any(len(own) > 2 for own in cells)
        if not (is_number or is_constant or (version > 1 and _are_ids([c for own in cells for c in own]))):
            return column
    return width - 2


def _are_ids(cells: list[str]) -> bool:
    """Whether nearly every cell holds a digit, which few words do. An id may be a hash or an offset too."""
    return sum(any(map(str.isdigit, cell)) or cell in "_-" for cell in cells) >= _MIN_SHARE_OF_IDS * len(
        cells
    )


def _note_doubts(rows: list[list[str]], column: int, findings: Findings) -> None:
    values = [set(cells) for cells in zip(*rows, strict=True)]
    for other, own in enumerate(values[:-1]):
        if all(map(_NUMBER.fullmatch, own)):
            if other == column:
                findings.note("doubt", f"column {column + 1} is taken for the words, but holds only numbers")
        elif other > column and len(own) > 1 and all(map(is_tag, own)):
            findings.note("doubt", f"column {other + 1} holds tags too, and only the last column's are used")
        elif other > column and len(own) > 1.5 * len(values[column]):
            findings.note("doubt", f"column {column + 1} is taken for the words, but {other + 1} varies more")


def _word(row: _Row, column: int, width: int, findings: Findings) -> str:
    """Return the row's word, or "" if it has none. A row of an unusual width is noted as a flaw."""
    if not (extra := len(row.columns) - width):
        return row.columns[column]
    if len(row.columns) <= column + 1 or (extra < 0 and column in (row.blanks or ())):
        word = ""
    else:
        word = " ".join(row.columns[column : column + 1 + (max(0, extra) if row.blanks is None else 0)])
    reading = f"its word is taken to be {word!r:.60}" if word else "it is left out, as it has no word"
    findings.note("columns", f"it has {len(row.columns)} column(s) where others have {width}, and {reading}")
    return word


def _is_header(columns: list[str]) -> bool:
    names = list(map(plain_name, columns))
    return bool(_HEADINGS[0].intersection(names[:-1])) and names[-1] in _HEADINGS[1]


def _is_comment(line: str, columns: list[str], tags: set[str], opens_sentence: bool) -> bool:
    """Say whether a line is a comment. `#` is a word if it has a tag, or stands within a sentence."""
    if not (opens_sentence and line.startswith("#")):
        return False
    is_hashtag = columns[0] != "#" and columns[-1] in tags
    return bool(_METADATA.match(line)) or not (is_tag(columns[-1]) or is_hashtag)
