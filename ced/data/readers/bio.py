"""Tags for words, in IOB1, IOB2, IOBES, BILOU or IO; and Hugging Face's records, which hold them."""

import re
from collections.abc import Iterator, Sequence
from itertools import compress
from pathlib import Path

from ced.data.readers.flaws import BrokenRecord, Findings
from ced.data.readers.values import Record, checked_span, first_item, items, optional_id, type_name, words_of
from ced.data.sentence import Sentence, Trigger

PREFIXED = re.compile(r"([BIMELSU])-\s*(\S.*)")
NO_PREFIXES = "its tags have no B- or I-, so adjacent words of one type are taken as one trigger."
# As in "B-Attack,B-Die", and not in "B-Phone/E-Mail".
_JOINT = re.compile(r"(?:(?<!\s)\s++)?(?:[,;|]\s*(?=[BIMELSU]-|O$)|[+/&#]\s*(?=[BI]-))")
# A bare prefix, a slip for O, and a blank are no type's name.
_NO_NAME = re.compile(r"[BIMELSU]([-_].*)?|[bi]-.*|o|[\W\d_]*")
_OPENING, _CLOSING = "BSU", "ELSU"
TAGS_KEYS = ("ner_tags", "tags", "labels", "ner", "label")

# Each type of a word, with its prefix.
Tag = dict[str, str]


def is_tag(text: str) -> bool:
    return text == "O" or bool(PREFIXED.fullmatch(text))


def read_tag(text: str, has_prefixes: bool) -> Tag:
    if text == "O":
        return {}
    if not (has_prefixes or _NO_NAME.fullmatch(text)):
        return {text: "I"}
    parts = [PREFIXED.fullmatch(part) for part in _JOINT.split(text) if part != "O"]
    if not all(parts):
        raise BrokenRecord(f"{text!r:.40} is no tag. Give each word O, B-Type or I-Type.")
    return {part[2]: part[1] for part in parts if part}


def triggers_of(tags: Sequence[Tag], words: Sequence[str]) -> tuple[Trigger, ...]:
    prefixes: dict[str, dict[int, str]] = {}
    for index, tag in compress(enumerate(tags), tags):
        for name, prefix in tag.items():
            prefixes.setdefault(name, {})[index] = prefix
    chunks = ((name, chunk) for name, own in prefixes.items() for chunk in _chunks(own))
    return tuple(Trigger(checked_span(*chunk, words), name) for name, chunk in chunks)


def _chunks(prefixes: dict[int, str]) -> Iterator[tuple[int, int]]:
    """Yield the spans of one type, given the prefix of each word that has it."""
    start = 0
    for index, prefix in prefixes.items():
        if prefix in _OPENING or prefixes.get(index - 1, "E") in _CLOSING:
            start = index
        if prefix in _CLOSING or prefixes.get(index + 1, "B") in _OPENING:
            yield start, index + 1


def tags_key(record: Record) -> str | None:
    if "tokens" not in record and "words" not in record:
        return None
    keys = [key for key in TAGS_KEYS if isinstance(record.get(key), list)]
    if keys[1:] and keys[0] == "tags" and not any(is_tag(str(tag)) for tag in record["tags"]):
        return keys[1]  # They are parts of speech.
    return keys[0] if keys else None


def holds_tags(record: Record) -> bool:
    """Whether the key that `tags_key` finds has a tag for each word, and not a list of the user's own."""
    tags, words = record[str(tags_key(record))], record["tokens" if "tokens" in record else "words"]
    is_aligned = isinstance(first_item(words), str) and len(tags) == len(words)
    return is_aligned and any(type(tag) is int or (isinstance(tag, str) and is_tag(tag)) for tag in tags)


def parse_tagged_tokens(record: Record, file: Path, line: int, findings: Findings) -> Sentence:
    key, words = str(tags_key(record)), words_of(record, "tokens" if "tokens" in record else "words")
    findings.explain(file, f"the tags are taken from '{key}'.")
    document = optional_id(record, "doc_id", "id") or findings.document_at(file, line)
    if record[key] and all(tag == -1 for tag in record[key]):  # As `datasets` writes a withheld label.
        return Sentence(document, words, (), labelled=False)
    if any(type(tag) is int for tag in record[key]):
        raise BrokenRecord(
            f"'{key}' holds numbers, and their names are not in the file. Write tags such as B-Attack, or "
            "save the dataset with `to_parquet`, which keeps the names of a ClassLabel."
        )
    texts = [type_name({key: text}, key) for text in items(record, key, str)]
    if len(texts) != len(words):
        raise BrokenRecord(f"there are {len(texts)} tags for {len(words)} tokens. Give each token one.")
    has_prefixes = any(map(PREFIXED.fullmatch, texts))
    triggers = triggers_of([read_tag(text, has_prefixes) for text in texts], words)
    if triggers and not has_prefixes:
        findings.explain(file, NO_PREFIXES)
    return Sentence(document, words, triggers)
