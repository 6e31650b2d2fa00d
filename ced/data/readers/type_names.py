"""Spellings of a type's name. Those that print alike are one type, and those that nearly do are a flaw."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from ced.data.invisible import as_printed
from ced.data.readers.flaws import Findings
from ced.data.readers.values import plain_name
from ced.data.sentence import Sentence

# As in "Attack, Die", "Attack B-Die" and "Attack-B".
_JOINED_OR_PREFIXED = re.compile(r"[,;|]|[\W_][BI]-|[-_][BI]$")


def as_known(names: Iterable[str], known: Iterable[str]) -> dict[str, str]:
    """Map each name to the known name that prints like it, or else to itself."""
    by_print = {as_printed(name): name for name in known} | {name: name for name in known}
    return {name: by_print.get(name) or by_print.get(as_printed(name), name) for name in names}


def lookalikes(names: Iterable[str]) -> list[tuple[str, str]]:
    """Each name that differs from an earlier one only in case, spaces or marks, with that one."""
    first: dict[str, str] = {}
    pairs = [(name, first.setdefault(plain_name(as_printed(name)) or name, name)) for name in names]
    return [(name, other) for name, other in pairs if name != other]


def renamed(sentence: Sentence, names: Mapping[str, str]) -> Sentence:
    if all(names.get(name, name) == name for _, name in sentence.triggers):
        return sentence
    triggers = (trigger._replace(type=names.get(trigger.type, trigger.type)) for trigger in sentence.triggers)
    return replace(sentence, triggers=tuple(sorted(set(triggers))))


def with_one_spelling(splits: dict[str, list[Sentence]], findings: Findings) -> dict[str, list[Sentence]]:
    """Unify type names that print alike. A name with only one spelling keeps it, as stored models do."""
    used = {name for sentences in splits.values() for sentence in sentences for _, name in sentence.triggers}
    spellings: dict[str, list[str]] = {}
    for name in filter(used.__contains__, findings.type_places):
        spellings.setdefault(as_printed(name, "NFC" if findings.options.version == 1 else "NFKC"), []).append(
            name
        )
    names = {name: printed for printed, own in spellings.items() if len(own) > 1 for name in own}
    distinct = [own[0] for own in spellings.values()]
    doubts = [(name, f"{name!r:.60} and {other!r:.60} are two types") for name, other in lookalikes(distinct)]
    doubts += [(name, f"{name!r:.60} is one type") for name in distinct if _JOINED_OR_PREFIXED.search(name)]
    with findings.of_split():
        for name, detail in doubts:
            file, line = findings.type_places[name]
            with findings.at(Path(file), line):
                findings.note("spelling", detail)
    return {role: [renamed(s, names) for s in own] for role, own in splits.items()} if names else splits
