"""YAML files and `key=value` overrides, read into dotted keys that remember where they were written."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from ced.config.keys import Config, Overrides
from ced.config.own_code import CLASS_PREFIX
from ced.errors import UserError, is_collection, short_repr
from ced.files import absolute, as_path, read_text

_NULL = "tag:yaml.org,2002:null"
_MERGE = "tag:yaml.org,2002:merge"
_MAX_VALUES = 100_000
_MAX_DEPTH = 20
# A sweep file's list of settings. Its items get the keys include.0, include.1 and so on.
_LIST_OF_SETTINGS = "include"


@dataclass(frozen=True)
class Entry:
    # A string, None, or a list of entries. The setting's type decides what a string means, so that
    # 1e-4 is a number and an event type called No is not false, whatever YAML 1.1 says.
    content: "str | list[Entry] | None"
    origin: str
    # What a relative path in the value is relative to.
    folder: Path
    # A method that was given as a class. `content` then holds its name.
    method: type | None = None

    @property
    def value(self) -> Any:
        return [item.value for item in self.content] if isinstance(self.content, list) else self.content

    @cached_property
    def path(self) -> Path:
        """The content as an absolute path. Every trial of a sweep asks for it."""
        return absolute(str(self), self.folder)

    def __str__(self) -> str:
        if isinstance(self.content, list):
            return f"[{', '.join(map(str, self.content))}]"
        return "null" if self.content is None else self.content


Entries = dict[str, Entry]


def read_file(path: Path) -> Entries:
    """Nested and dotted keys come to the same."""
    try:
        root = yaml.compose(read_text(path), Loader=yaml.SafeLoader)
        if root is not None and not isinstance(root, yaml.MappingNode):
            raise UserError(f"{path}:{root.start_mark.line + 1}: write each setting as 'key: value'.")
        _require_bounded(root, str(path))
        pairs = list(_flatten(root, "", path)) if root else []
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise UserError(
            f"{path}:{line}: this is not valid YAML ({error.problem}). "
            "Check the brackets and quotes, and replace any tab or no-break space with plain spaces."
        ) from None
    except (yaml.YAMLError, RecursionError) as error:
        raise UserError(f"{path}: this is not valid YAML ({error}). Save it as plain UTF-8 text.") from None
    entries: Entries = {}
    for key, entry in pairs:
        if key in entries:
            raise UserError(f"{entry.origin}: '{key}' is already set at {entries[key].origin}. Keep one.")
        entries[key] = entry
    return entries


def read_config(config: Config) -> Entries:
    """A file, or a dict of the same shape. A path in a dict is relative to the working folder."""
    if isinstance(config, Mapping):
        return dict(_from_mapping(config, "", "entry"))
    return read_file(as_path(config))


def read_overrides(overrides: Overrides) -> Entries:
    """Overrides are `key=value` strings, or a mapping from dotted or nested keys to Python values."""
    if isinstance(overrides, Mapping):
        return dict(_from_mapping(overrides, "", "override"))
    entries: Entries = {}
    for override in overrides if is_collection(overrides) else [overrides]:
        if not isinstance(override, str):
            raise UserError(f"{short_repr(override)} is not an override. Give a dict, or key=value strings.")
        key, equals, text = (part.strip() for part in override.partition("="))
        if not (key and equals):
            raise UserError(f"'{override}' is not an override. Write it as key=value, with no spaces.")
        entries[key] = _from_text(text, origin=f"override '{override}'")
    return entries


def under(entries: Entries, section: str) -> Entries:
    prefix = f"{section}."
    return {key.removeprefix(prefix): entry for key, entry in entries.items() if key.startswith(prefix)}


@contextmanager
def blaming(entries: Entries, *keys: str) -> Iterator[None]:
    """Open any error's message with the place where the user set the first of these keys."""
    try:
        yield
    except (UserError, OSError) as error:
        origins = [entries[key].origin for key in keys if key in entries]
        raise UserError(": ".join([*origins[:1], str(error)])) from None


def _require_bounded(root: yaml.Node | None, origin: str) -> None:
    """Aliases of aliases can make a few lines stand for billions of values."""
    waiting, count = [root], 0
    while waiting:
        if isinstance(node := waiting.pop(), yaml.CollectionNode):
            waiting += [pair[1] for pair in node.value] if isinstance(node, yaml.MappingNode) else node.value
            if (count := count + len(node.value)) > _MAX_VALUES:
                raise UserError(
                    f"{origin}: with its aliases written out, this has over {_MAX_VALUES:,} values. "
                    "Remove the aliases that name other aliases."
                )


def _flatten(mapping: yaml.MappingNode, prefix: str, path: Path) -> Iterator[tuple[str, Entry]]:
    for key, node in mapping.value:
        origin = f"{path}:{key.start_mark.line + 1}"
        if not isinstance(key, yaml.ScalarNode) or key.tag == _MERGE:
            raise UserError(f"{origin}: this key is not a plain name. Write the settings out.")
        if isinstance(node, yaml.MappingNode):
            yield from _flatten(node, f"{prefix}{key.value}.", path)
        elif prefix + key.value == _LIST_OF_SETTINGS and _lists(node.value, yaml.MappingNode):
            for number, item in enumerate(node.value):
                yield from _flatten(item, f"{key.value}.{number}.", path)
        else:
            yield prefix + key.value, replace(_from_node(node, path), origin=origin)


def _lists(value: Any, kind: type) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(item, kind) for item in value)


def _from_node(node: yaml.Node, path: Path, origin: str = "") -> Entry:
    where = origin or f"{path}:{node.start_mark.line + 1}"
    if isinstance(node, yaml.MappingNode):
        raise UserError(f"{where}: a value cannot hold 'key: value' pairs. Quote it if it is text.")
    if isinstance(node, yaml.SequenceNode):
        return Entry([_from_node(item, path, origin) for item in node.value], where, path.absolute().parent)
    # A value that was left blank is an empty string, not a null that would quietly mean the default.
    return Entry(None if node.tag == _NULL and node.value else node.value, where, path.absolute().parent)


def _from_text(text: str, origin: str) -> Entry:
    """Only lists and quoted text are YAML, so that '#' or ': ' in a path or a name stays as typed."""
    if not re.match(r"""[\["']""", text):
        return Entry(None if text == "null" else text, origin, Path.cwd())
    try:
        (node,) = yaml.compose_all(text, Loader=yaml.SafeLoader)
        _require_bounded(node, origin)
        return _from_node(node, Path.cwd() / "-", origin)
    except (yaml.YAMLError, ValueError, RecursionError):
        raise UserError(f"{origin}: the value cannot be read. Check its brackets and quotes.") from None


def require_shallow(depth: int, origin: str) -> None:
    if depth > _MAX_DEPTH:
        raise UserError(
            f"{origin:.60} contains itself, or nests over {_MAX_DEPTH} levels. Write it out flat."
        )


def _from_mapping(mapping: Mapping[str, Any], prefix: str, kind: str) -> Iterator[tuple[str, Entry]]:
    require_shallow(prefix.count("."), f"{kind} '{prefix.partition('.')[0]}'")
    for name, value in mapping.items():
        if isinstance(value, Mapping):
            yield from _from_mapping(value, f"{prefix}{name}.", kind)
        elif f"{prefix}{name}" == _LIST_OF_SETTINGS and _lists(value, Mapping):
            yield from _from_mapping({str(n): item for n, item in enumerate(value)}, f"{name}.", kind)
        else:
            yield f"{prefix}{name}", _from_python(value, f"{kind} '{prefix}{name}'")


def _from_python(value: Any, origin: str, depth: int = 0) -> Entry:
    require_shallow(depth, origin)
    if isinstance(value, Mapping):
        raise UserError(f"{origin}: a list of values cannot hold a dict. Give each setting its own key.")
    if isinstance(value, list | tuple | range):
        return Entry([_from_python(item, origin, depth + 1) for item in value], origin, Path.cwd())
    if isinstance(value, type):
        return Entry(CLASS_PREFIX + value.__name__, origin, Path.cwd(), value)
    try:
        text = json.dumps(value) if isinstance(value, bool) else str(value)
    except ValueError:
        raise UserError(f"{origin}: the value cannot be {short_repr(value)}. Give a smaller one.") from None
    return Entry(None if value is None else text, origin, Path.cwd())
