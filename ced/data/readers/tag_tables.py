"""Tagged words in a table: a word in each row, or a sentence's words and tags as lists in two cells."""

import ast
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any, NamedTuple

from ced.data.readers import spreadsheet
from ced.data.readers.bio import NO_PREFIXES, PREFIXED, TAGS_KEYS, Tag, is_tag, read_tag, triggers_of
from ced.data.readers.csv_rows import Header
from ced.data.readers.flaws import BrokenRecord, Findings
from ced.data.readers.values import Record, plain_name, require_whole_characters, split_cells, split_keys
from ced.data.sentence import Sentence

# The plain names that each column may have. If a table has two of them, the earlier is preferred.
_COLUMNS = {
    "word": ("word", "token", "words", "tokens", "form"),
    "tag": (
        *("nertags", "nertag", "eventtag", "biotag", "iobtag", "bio", "iob", "label", "labels", "ner"),
        *("tag", "tags", "event", "eventtype"),
    ),
    "sentence": (
        *("sentenceid", "sentid", "sentenceidx", "sentenceindex", "sentenceno", "sentencenumber"),
        *("sentencenum", "sentidx", "sentno", "sid", "sentence", "sent"),
    ),
    "document": ("docid", "documentid", "document", "doc", "file", "filename"),
    "id": ("id",),
}
# With no column that parts sentences and no empty row, more words than this are taken for a mistake.
_MAX_UNPARTED_WORDS = 200
_LIST_ITEM = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|[^\s,]+""")


class _Word(NamedTuple):
    line: int
    document: str
    sentence: str
    word: str
    tag: str


@lru_cache(maxsize=64)  # Every row of a table has the same names.
def _roles(names: tuple[str, ...]) -> dict[str, str]:
    by_plain = {plain_name(name): name for name in reversed(names)}
    found = {role: [by_plain[name] for name in known if name in by_plain] for role, known in _COLUMNS.items()}
    return {role: own[0] for role, own in found.items() if own}


def heads_tags(names: Iterable[str]) -> bool:
    roles = _roles(tuple(names))
    return "word" in roles and ("tag" in roles or "sentence" in roles)


def is_conll(header: Header, lines: Iterator[str]) -> bool:
    """Say whether a header only opens a CoNLL file, in which empty lines part the sentences."""
    first = dict(
        zip(
            header.names,
            [*next(filter(str.strip, lines), "").split("\t"), *[""] * len(header.names)],
            strict=False,
        )
    )
    names = tuple(header.names)
    has_ids = ("sentence" in _roles(names) or split_keys(names)) and not names[0].startswith("#")
    return header.separator == "\t" and not (has_ids or _holds_sentence(first))


def _words_and_tags(row: Record) -> tuple[str, str]:
    roles = _roles(tuple(row))
    return row[roles["word"]].strip(), row.get(roles.get("tag", ""), "").strip()


def _holds_sentence(row: Record) -> bool:
    words, tags = _words_and_tags(row)
    is_spaced = len(tags.split()) == len(words.split()) > 1 and all(map(is_tag, tags.split()))
    return is_spaced or (tags.lstrip('"').startswith("[") and words.lstrip('"').startswith("["))


def is_word_row(record: Record) -> bool:
    if not heads_tags(record) or spreadsheet.is_row(record):
        return False
    return isinstance(record[_roles(tuple(record))["word"]], str | int | float | None)


def holds_tag(record: Record) -> bool:
    return isinstance(tag := record.get(_roles(tuple(record)).get("tag", "")), str) and is_tag(tag.strip())


def with_lists(
    rows: Iterable[tuple[int, Record]], path: Path, findings: Findings
) -> Iterator[tuple[int, Record]]:
    """Turn each row that holds a whole sentence into a record of Hugging Face's, and leave the others."""
    has_lists = None
    for line, row in rows:
        if not (has_lists := _holds_sentence(row) if has_lists is None else has_lists):
            yield line, row
            continue
        record = None
        with findings.at(path, line):
            record = _as_record(row)
        if record:
            yield line, record


def _as_record(row: Record) -> Record:
    roles, (words, tags) = _roles(tuple(row)), _words_and_tags(row)
    is_list, key = tags.startswith("["), roles["tag"] if roles["tag"] in TAGS_KEYS else TAGS_KEYS[0]
    ids = {name: row[roles[role]] for role, name in (("document", "doc_id"), ("id", "id")) if role in roles}
    numbered = [int(own) if re.fullmatch(r"-?\d{1,9}", own) else own for own in _items(tags, is_list)]
    return ids | split_cells(row) | {"tokens": _items(words, is_list), key: numbered}


def _items(cell: str, is_list: bool) -> list[str]:
    """Split a cell at its spaces, or read the list in it as JSON, Python or NumPy writes one."""
    if not is_list:
        return cell.split()
    items = _LIST_ITEM.findall(cell[1:-1])
    try:
        if cell[:1] + cell[-1:] != "[]" or "..." in items:  # NumPy writes only the ends of a long list.
            raise ValueError
        return [
            (json.loads if own[0] == '"' else ast.literal_eval)(own) if own[0] in "'\"" else own
            for own in items
        ]
    except (ValueError, SyntaxError):
        raise BrokenRecord(f"{cell!r:.60} is no whole list. Save the dataset as Parquet or JSON.") from None


def word_sentences(
    rows: Sequence[tuple[int, Record]], path: Path, findings: Findings
) -> Iterator[tuple[int, Sentence]]:
    """Yield the sentences of a table with a word in each row, each with its first line."""
    roles = dict(_roles(tuple(dict.fromkeys(name for _, row in rows for name in row))))
    # A column called id numbers the sentences if its values repeat, and else the words.
    if (ids := roles.pop("id", None)) and any(a.get(ids) == b.get(ids) for (_, a), (_, b) in pairwise(rows)):
        roles.setdefault("sentence", ids)
    findings.explain(
        path, f"it takes {', '.join(f'{name!r} as the {role}' for role, name in roles.items())}."
    )
    words = list(_words(rows, roles, path, findings))
    tags = {own.tag for own in words}
    has_prefixes = any(map(PREFIXED.fullmatch, tags))
    with findings.at(path, rows[0][0]):
        if "tag" in roles and not (has_prefixes or "O" in tags):
            raise BrokenRecord(
                f"no tag in {roles['tag']!r:.60} is O, B-Type or I-Type. Give each word one or, for a row "
                "for each trigger, name the columns text, trigger and type."
            )
        if len(words) > _MAX_UNPARTED_WORDS and len({(own.document, own.sentence) for own in words}) == 1:
            raise BrokenRecord(
                "nothing parts the sentences. Add a column called sentence_id, or an empty row after each."
            )
    if not has_prefixes and tags - {"O", ""}:
        findings.explain(path, NO_PREFIXES)

    def tag_of(own: _Word) -> Tag:
        if own.tag and not own.word and own.tag != "O":
            raise BrokenRecord("this row has a type and no word. Add the word, or remove the row.")
        if not own.word:
            findings.note("columns", "it is left out, as it has no word")
        # People leave the tags of other words empty, or write O, but a table that does both has lost a tag.
        return read_tag(own.tag or ("" if "O" in tags and own.word else "O"), has_prefixes)

    seen, known = set(), dict[str, Tag]()
    for key, run in groupby(words, lambda own: (own.document, own.sentence)):
        read = []
        for own in (sentence := list(run)):
            if own.word and own.tag in known:
                read.append((own.word, known[own.tag]))
                continue
            with findings.at(path, own.line):
                read.append((own.word, tag := tag_of(own)))
                known |= {own.tag: tag} if own.word else {}
        with findings.at(path, line := sentence[0].line):
            if key in seen and len(key[1].split()) < 3:  # The column may hold the sentence itself.
                raise BrokenRecord(
                    f"the sentence {key[1]!r:.60} goes on here after another. Sort the rows by sentence, or "
                    "give this one another id."
                )
            seen.add(key)
            if len(read) == len(sentence) and (kept := [pair for pair in read if pair[0]]):
                texts, own_tags = zip(*kept, strict=True)
                document = key[0] or findings.document_at(path, line)
                yield line, Sentence(document, texts, triggers_of(own_tags, texts), labelled="tag" in roles)


def _words(
    rows: Sequence[tuple[int, Record]], roles: dict[str, str], path: Path, findings: Findings
) -> Iterator[_Word]:
    """Yield each row's cells. An id that is given only in its first row holds until the next one."""
    document, sentence, last = "", "", 0
    columns = [roles.get(role, "") for role in _Word._fields[1:]]
    for line, row in rows:
        with findings.at(path, line):
            document_id, sentence_id, word, tag = map(_cell, map(row.get, columns))
            require_whole_characters(word + tag, roles["word"])
            document = document_id or document
            sentence = sentence_id or (str(line) if line > last + 1 and "sentence" not in roles else sentence)
            if word == "-DOCSTART-":
                document = document_id or findings.document_at(path, line)
            elif word or tag:
                last = line
                yield _Word(line, document, sentence, word, tag)


def _cell(value: Any) -> str:
    return (value if type(value) is str else spreadsheet.cell_text(value)).strip()
