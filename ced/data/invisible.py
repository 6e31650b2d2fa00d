"""Characters that print as a space or as nothing, and so must not change which words a text has."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Literal

# Unicode's spaces, the zero-width space, the byte-order mark, blank fillers, and controls that end no line.
_SPACE = re.compile(
    "[\x00-\x08\x0e-\x1f\x7f-\x84\x86-\xa0\u115f\u1160\u1680\u180e\u2000-\u200b\u202f\u205f\u2800\u3000"
    "\u3164\ufeff\uffa0]"
)
# The soft hyphen, word joiners and marks of direction. Persian, Indic scripts and emoji are spelt with the
# zero-width joiners and selectors, so those are hidden only after Latin, Greek, Cyrillic or a space.
_HIDDEN = re.compile(
    "[\xad\u034f\u061c\u200e\u200f\u202a-\u202e\u2060-\u206f\ufff9-\ufffb]"
    "|(?<![^\x00-\u058f\u1e00-\u1fff])[\u200c\u200d\ufe00-\ufe0f]+(?!\u20e3)"
)


def with_plain_spaces(text: str) -> str:
    """Replace each character that prints as a space by a plain one. No offset moves."""
    return text if text.isascii() and text.isprintable() else _SPACE.sub(" ", text)


def visible(text: str) -> str:
    """The text with plain spaces, and without the characters that print as nothing."""
    return _HIDDEN.sub("", with_plain_spaces(text))


def as_printed(name: str, form: Literal["NFC", "NFKC"] = "NFKC") -> str:
    """Normalise a name, so that full-width letters or a hidden mark do not make it another name."""
    shown = "".join(c for c in unicodedata.normalize(form, name) if unicodedata.category(c) != "Cf")
    return " ".join(shown.split()) or name


def visible_with_offsets(text: str) -> tuple[str, Sequence[int]]:
    """`visible(text)`, and the offset in `text` of each of its characters."""
    spaced = with_plain_spaces(text)
    runs = () if spaced.isascii() else _HIDDEN.finditer(spaced)
    if not (hidden := {offset for run in runs for offset in range(*run.span())}):
        return spaced, range(len(text))
    return _HIDDEN.sub("", spaced), [offset for offset in range(len(text)) if offset not in hidden]
