"""The values of a record, each checked to be of its kind."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, TypeVar, cast

from ced.data.readers.flaws import BrokenRecord
from ced.data.sentence import WordSpan

T = TypeVar("T")
Record = dict[str, Any]

FULLY_LABELLED_KEYS = ("fully_labelled", "fully_labeled")
SPLIT_KEYS = ("split", "set", "subset", "partition")
# Labelling tools keep the user's own fields under these.
NESTING_KEYS = ("meta", "metadata", "data")
_KIND_NAMES = {
    list: "a list",
    dict: "an object",
    str: "a string",
    int: "a whole number",
    bool: "true or false",
}


def field(record: Record, key: str, kind: type[T]) -> T:
    if type(value := record.get(key)) is kind:
        return value
    if kind is int and _is_whole_number(value):
        return cast(T, int(float(record[key])))
    if key not in record:
        raise BrokenRecord(f"the key '{key}' is missing. Add it, as {_KIND_NAMES[kind]}.")
    raise BrokenRecord(f"'{key}' is {value!r:.40}. Make it {_KIND_NAMES[kind]}.")


def items(record: Record, key: str, kind: type[T]) -> list[T]:
    found = field(record, key, list)
    for item in found:
        if type(item) is not kind:
            if kind is int and all(map(_is_whole_number, found)):
                return cast(list[T], [int(float(own)) for own in found])
            raise BrokenRecord(f"'{key}' holds {item!r:.40}. Make each of its items {_KIND_NAMES[kind]}.")
    return found


def _is_whole_number(value: Any) -> bool:
    """pandas writes 6 as 6.0 in a column with empty cells, and some scripts write it as "6"."""
    return isinstance(value, int | float | str) and bool(re.fullmatch(r"-?[0-9]{1,12}(\.0)?", str(value)))


def first_item(value: Any) -> Any:
    return value[0] if isinstance(value, list) and value else None


def pair_of(record: Record, key: str) -> tuple[int, int]:
    if len(pair := items(record, key, int)) != 2:
        raise BrokenRecord(f"'{key}' is {pair!r:.40}. Write it as [start, end].")
    return pair[0], pair[1]


def document_id(record: Record, key: str) -> str:
    return str(record[key]) if type(record.get(key)) is int else field(record, key, str)


def optional_id(record: Record, *keys: str) -> str | None:
    ids = (str(record[key]).strip() for key in keys if type(record.get(key)) in (int, float, str))
    return next(filter(None, ids), None)


def words_of(record: Record, key: str = "tokens") -> tuple[str, ...]:
    words = tuple(items(record, key, str))
    require_whole_characters("".join(words), key)
    return words


def type_name(record: Record, key: str) -> str:
    name = field(record, key, str).strip()
    if not name:
        raise BrokenRecord(f"'{key}' is empty. Name the event's type.")
    require_whole_characters(name, key)
    return name


def require_whole_characters(text: str, key: str) -> None:
    """Refuse half of a surrogate pair, which JSON can spell and no tokenizer accepts."""
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise BrokenRecord(f"'{key}' holds {text[error.start]!a}, half a character. Remove it.") from None


def checked_span(start: int, end: int, words: Sequence[str]) -> WordSpan:
    if not 0 <= start < end <= len(words):
        raise BrokenRecord(
            f"the span [{start}, {end}] is empty or outside its sentence of {len(words)} tokens. "
            "Give token indices from 0, with the end exclusive."
        )
    return WordSpan(start, end)


def split_cells(record: Record) -> dict[str, str]:
    """Return the values that may name the record's split, by names such as split and meta.split."""
    cells = {name: str(record[key] or "") for key, name in split_keys(tuple(record)).items()}
    for key in NESTING_KEYS:
        if isinstance(inner := record.get(key), dict):
            cells |= {f"{key}.{name}": value for name, value in split_cells(inner).items()}
    return cells


@lru_cache(maxsize=64)  # Every row of a table has the same names.
def split_keys(keys: tuple[str, ...]) -> dict[str, str]:
    return {key: plain_name(key) for key in keys if plain_name(key) in SPLIT_KEYS}


@lru_cache(maxsize=1024, typed=True)
def plain_name(heading: object) -> str:
    """Strip a heading of case, spaces and marks, so that "Event type" equals "event_type"."""
    return "".join(filter(str.isalnum, str(heading).casefold()))
