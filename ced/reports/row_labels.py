"""The names that users give to rows, and the rows that each name selects."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from ced.config.entries import read_overrides
from ced.config.section import read_fraction
from ced.console import show_value
from ced.errors import UserError, is_collection, short_repr
from ced.reports.row_names import ENCODER, Values
from ced.reports.run_info import RunManifest, Sweep
from ced.sweeps.spec import REPEATS

_EXAMPLE = "'Ours: method=mine.py options.weight=2'"
# A file or a model is known by its name, wherever it lay.
_PATHS = ("method", ENCODER, "data.path")


@dataclass(frozen=True, eq=False)
class Label:
    text: str
    # Each value is the typed text, a list of such, or None.
    selector: Mapping[str, Any]
    # A label from a sweep file names only that sweep's rows.
    sweep: Sweep | None = None

    def fits(self, values: Values, manifest: RunManifest) -> bool:
        """Whether the row has all the selector's values. An ignored key, an order or a seed never fits."""
        stored = manifest.config.flat()

        def fits(key: str, typed: Any) -> bool:
            if key in REPEATS or not (
                key in values or (key in stored and key.startswith(("data.", "tasks.")))
            ):
                return False
            if key in _PATHS and isinstance(typed, str):
                return PurePath(typed).name in (PurePath(str(stored[key])).name, values.get(key))
            return _is_same(typed, stored[key])

        return all(fits(key, typed) for key, typed in self.selector.items())

    @property
    def shown_selector(self) -> str:
        return " ".join(f"{key}={'null' if value is None else value}" for key, value in self.selector.items())


def read_labels(names: Any) -> list[Label]:
    """Read {"Ours": {"method": "mine.py"}}, {"Ours": "method=mine.py"} or ["Ours: method=mine.py"]."""
    if names is None or (isinstance(names, str) and not names):
        return []
    if isinstance(names, Mapping):
        return [_label(text, selector) for text, selector in names.items()]
    labels = []
    for name in names if is_collection(names) else [names]:
        if not (isinstance(name, str) and ": " in name):
            raise UserError(f"{short_repr(name)} does not name a row. Write it as {_EXAMPLE}.")
        labels.append(_label(*name.rsplit(": ", 1)))
    return labels


def labels_of(sweeps: Iterable[Sweep]) -> list[Label]:
    return [Label(text, selector, s) for s in sweeps for text, selector in s.manifest.names.items()]


def _label(text: Any, selector: Any) -> Label:
    if not (isinstance(text, str) and text.strip()):
        raise UserError(f"a row cannot be called {short_repr(text)}. Give a name, as in {_EXAMPLE}.")
    if isinstance(selector, str) and selector.strip():
        # A first word without a key is the method, so that a row's own name can be pasted.
        first, *others = re.split(r"(?<!\s)\s++(?=[\w.]+=)", selector.strip())
        selector = [first if "=" in first else f"method={first}", *others]
    if not (isinstance(selector, Mapping | list) and selector):
        raise UserError(f"the name '{text}' has no settings to select a row by. Write it as {_EXAMPLE}.")
    return Label(text.strip(), {key: entry.value for key, entry in read_overrides(selector).items()})


def _is_same(typed: Any, value: Any) -> bool:
    if isinstance(value, list | tuple):
        items = typed if isinstance(typed, list) else [typed]
        return len(items) == len(value) and all(map(_is_same, items, value))
    if value is None or typed is None:
        return value is None and typed in (None, "None")
    text = show_value(typed)
    if isinstance(value, bool):
        return text.lower() in (("true", "yes", "on", "1") if value else ("false", "no", "off", "0"))
    if isinstance(value, int | float):
        with suppress(ValueError, TypeError):
            number = float(read_fraction(typed))
            # A drawn value also fits by the six digits that a table shows of it.
            return number == value or (isinstance(value, float) and number == float(f"{value:g}"))
    return text == show_value(value)
