"""The kinds of the calls' arguments, and checks that turn a wrong one into a short message."""

import os
from collections.abc import Hashable, Iterable, Mapping
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

from ced.config.keys import Overrides
from ced.errors import UserError, is_collection, short_repr

if TYPE_CHECKING:
    from ced.config.entries import Entries
    from ced.data.readers.in_memory import StagedCorpora

PathLike = str | os.PathLike[str]
# A path; records, as in a list, a `datasets.Dataset` or a pandas frame; or a dict of splits or of columns.
Corpus = PathLike | Iterable[Mapping[str, Any]] | Mapping[str, Any]
# Texts or records; the pathlib.Path of a file or folder; or a file that is open for bytes.
Source = Iterable[Any] | os.PathLike[str]


def staging() -> "StagedCorpora":
    from ced.data.readers.in_memory import StagedCorpora  # `import ced` must stay quick.

    return StagedCorpora()


def entries_of(overrides: Overrides) -> "Entries":
    from ced.config.entries import read_overrides  # `import ced` must load no other package.

    return read_overrides(overrides)


def require_probability(threshold: Any) -> None:
    is_number = isinstance(threshold, Real) and not isinstance(threshold, bool)
    if threshold is not None and not (is_number and 0 <= threshold <= 1):
        raise UserError(f"the threshold cannot be {short_repr(threshold)}. It is a probability, from 0 to 1.")


def require_count(name: str, count: Any, least: int = 1) -> None:
    if isinstance(count, bool) or not (isinstance(count, Integral) and least <= int(count) < 2**63):
        raise UserError(f"the {name} cannot be {short_repr(count)}. Give a whole number, {least} or more.")


def require_flag(name: str, flag: Any) -> None:
    """Refuse anything but True, False or None. A string such as "false" would count as true."""
    if not (flag is None or (isinstance(flag, Hashable) and flag in (False, True))):
        raise UserError(f"`{name}` cannot be {short_repr(flag)}. Give True or False.")


def require_string(name: str, given: Any) -> None:
    if not (isinstance(given, str) and given.strip()):
        raise UserError(f"the {name} cannot be {short_repr(given)}. Give its name.")


def require_among(name: str, value: Any, known: tuple[str, ...]) -> None:
    if not (isinstance(value, str) and value in known):
        raise UserError(f"there is no {name} {short_repr(value)}. Choose {' or '.join(known)}.")


def names(argument: str, given: Any) -> list[str]:
    found = list(given) if is_collection(given) else [given]
    if not all(isinstance(name, str) for name in found):
        raise UserError(f"`{argument}` cannot be {short_repr(given)}. Give a name, or a list of names.")
    return found


def name_pairs(argument: str, given: Any) -> Mapping[str, str]:
    if given is None or (isinstance(given, list | tuple) and not given):
        return {}
    if not (isinstance(given, Mapping) and all(isinstance(n, str) for n in (*given, *given.values()))):
        raise UserError(f"`{argument}` cannot be {short_repr(given)}. Give a dict from names to names.")
    return given
