"""What Hugging Face writes beside a dataset's files: a repository's card, and the state of `save_to_disk`."""

import json
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

from ced.data.readers.containers import Node
from ced.errors import UserError

METADATA_FILES = ("dataset_dict.json", "dataset_info.json", "dataset_infos.json", "state.json")
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)\n---", re.DOTALL)
_MAX_CARD_BYTES = 1_000_000

# For each column, the name of each number.
ClassNames = dict[str, dict[int, str]]


def saved_files(folder: Node) -> list[Node] | None:
    """Return the files of a saved `Dataset`, without the caches and old shards that may lie beside them."""
    by_name = {child.name: child for child in folder.children if not child.is_folder}
    try:
        names = [str(own["filename"]) for own in json.loads(by_name["state.json"].read_text())["_data_files"]]
    except (KeyError, TypeError, ValueError, RecursionError):
        return None
    if missing := [name for name in names if name not in by_name]:
        raise UserError(
            f"{folder.path} lacks {missing[0]!r:.100}, which its state.json lists. Save it again."
        )
    return [by_name[name] for name in names]


def files_on_card(folder: Node) -> dict[str, list[Node]]:
    """Return the files of each split that the card lists for its only or its default config."""
    if not (configs := [own for own in _as_list(_card(folder).get("configs")) if isinstance(own, dict)]):
        return {}
    chosen = [own for own in configs if own.get("default") is True] or [
        own for own in configs if own.get("config_name") == "default" or not configs[1:]
    ]
    if len(chosen) != 1:
        names = ", ".join(own["config_name"] for own in configs if isinstance(own.get("config_name"), str))
        raise UserError(
            f"{folder.path} has the configs {names:.300}, and no default. Give the folder of one, or add "
            "`default: true` to it in README.md."
        )
    base = f"{own.strip('/')}/" if isinstance(own := chosen[0].get("data_dir"), str) else ""
    files = {file.path.relative_to(folder.path).as_posix(): file for file in _files_and_archives(folder)}
    splits: dict[str, list[Node]] = {}
    for split, pattern in _patterns(chosen[0].get("data_files")):
        pattern = base + pattern.removeprefix("./")
        if not (matching := [file for name, file in files.items() if _matches(name, pattern)]):
            raise UserError(f"{folder.path}/README.md lists {pattern!r:.100}, and no file matches. Fetch it.")
        splits[split] = list(dict.fromkeys([*splits.get(split, ()), *matching]))
    return splits


def class_names_on_card(folder: Node) -> ClassNames:
    """Return the names of each ClassLabel, which JSON and CSV do not keep. All configs must agree on them."""
    found: dict[str, list[dict[int, str]]] = {}
    card = _card(folder) or (_card(folder.parent) if folder.parent and folder.name == "data" else {})
    for about in _as_list(card.get("dataset_info")):
        for feature in _as_list(about.get("features")) if isinstance(about, dict) else ():
            match feature:
                case {"name": str(column), "sequence": inner} | {"name": str(column), "list": inner}:
                    found.setdefault(column, []).append(_names(inner))
    return {column: own[0] for column, own in found.items() if own[0] and own.count(own[0]) == len(own)}


def _names(feature: Any) -> dict[int, str]:
    match feature:
        case {"class_label": {"names": dict(names)}} | {"class_label": {"names": list(names)}}:
            pairs = names.items() if isinstance(names, dict) else enumerate(names)
            return {int(n): name for n, name in pairs if str(n).isdecimal() and isinstance(name, str)}
    return {}


def _patterns(data_files: Any) -> Iterator[tuple[str, str]]:
    """Yield each split with each pattern of its files. A pattern without a split belongs to train."""
    for entry in _as_list(data_files):
        match entry:
            case str():
                yield "train", entry
            case {"split": str(split), "path": paths}:
                yield from ((split, own) for own in _as_list(paths) if isinstance(own, str))


def _files_and_archives(folder: Node) -> Iterator[Node]:
    for child in folder.children:
        yield from _files_and_archives(child) if child.is_folder and not child.is_packed else [child]


def _matches(name: str, pattern: str) -> bool:
    is_as_deep = "**" in pattern or name.count("/") == pattern.count("/")
    return is_as_deep and fnmatchcase(name, pattern.replace("**/", "*"))


def _card(folder: Node) -> dict[str, Any]:
    """Return the YAML that opens a README. One without any is no card, and says nothing about the files."""
    import yaml

    readme = next((own for own in folder.children if own.name == "README.md" and not own.is_folder), None)
    text = readme.read_bytes(_MAX_CARD_BYTES).decode("utf-8-sig", "replace") if readme else ""
    try:
        card = yaml.safe_load(found[1]) if (found := _FRONT_MATTER.match(text.replace("\r", ""))) else None
    except (yaml.YAMLError, RecursionError, ValueError):
        return {}
    return card if isinstance(card, dict) else {}


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]
