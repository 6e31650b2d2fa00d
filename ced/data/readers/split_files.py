"""Which files a folder is read from, once it is known to be one split."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ced.data.readers import hub
from ced.data.readers.brat import BRAT_SUFFIXES, annotation_files, annotations_of
from ced.data.readers.containers import Node
from ced.data.readers.records import JSON_SUFFIXES, TABLE_SUFFIXES, TAGGED_SUFFIXES
from ced.data.readers.sniffing import looks_labelled
from ced.data.readers.split_names import ROLE_OF_SUFFIX, as_parts, is_shard
from ced.errors import UserError

_RECORD_SUFFIXES = (*JSON_SUFFIXES, *TABLE_SUFFIXES)
# Files with these are taken for data unseen, so that a broken one is refused and not passed over.
DATA_SUFFIXES = (*_RECORD_SUFFIXES, *TAGGED_SUFFIXES, *ROLE_OF_SUFFIX)


@dataclass(frozen=True)
class Split:
    # The file or folder that messages name. If the corpus has no splits, it is the corpus.
    path: Path
    files: list[Node]
    # The folder within which the files' paths tell them from those of other splits.
    home: Node
    # Shards are one file in parts. Any other files may label the same text.
    is_sharded: bool = False
    # Whether the corpus has a file for each document, if its format has no other way to say so.
    has_document_files: bool = False
    class_names: hub.ClassNames = field(default_factory=dict)
    # Whether names such as train_1 are those of documents, and not of batches.
    numbers_documents: bool = False
    # Which records belong to it, if its files hold other splits too.
    keeps: Callable[[Any], bool] | None = None


Splits = dict[str, Split]


def as_one_split(node: Node) -> Split:
    """Take a file, or all the labelled files of a folder, for one split."""
    if node.is_folder:
        return split_of([node], node)
    file = (node.suffix in (".txt", ".a1") and annotations_of(node)) or node
    return Split(node.path, [file], node.parent or node)


def split_of(nodes: list[Node], home: Node) -> Split:
    files = [file for node in nodes for file in (labelled_files(node) if node.is_folder else [node])]
    shards = None
    if files[1:] and all(map(is_shard, files)) and files[0].suffix not in BRAT_SUFFIXES:
        shards = files if nodes[1:] else as_parts(files)
    first = nodes[0].path
    return Split(
        first.with_name(f"{first.name} and {len(nodes) - 1} more") if nodes[1:] else first,
        shards or files,
        home,
        is_sharded=bool(shards),
        has_document_files=bool(files[1:]) and not shards,
        class_names=hub.class_names_on_card(home),
    )


def as_one_corpus(splits: Splits) -> Splits:
    """If train has a file for each document, the one file of a small dev split is a document too."""
    has_document_files = any(split.has_document_files for split in splits.values())
    return {role: replace(split, has_document_files=has_document_files) for role, split in splits.items()}


def labelled_files(folder: Node) -> list[Node]:
    """Return a folder's brat documents, or else its own files, or else those of its folders."""
    if found := hub.saved_files(folder) or annotation_files(folder):
        return found
    unproven: list[Node] = []
    for group in _groups(folder):
        if any(map(looks_labelled, group)):
            return group
        unproven = unproven or group
    return unproven


def _groups(folder: Node) -> Iterator[list[Node]]:
    """Yield the sets of files that can be read as one, the likeliest first."""
    own = [child for child in candidates(folder) if not child.is_folder and child.rows is None]
    with_records = [file for file in own if file.suffix in _RECORD_SUFFIXES]
    # A workbook beside a table of its name is that table's source.
    stems = {file.stem for file in with_records}
    workbooks = [book for book in (folder, *folder.children) if book.is_workbook and book.stem not in stems]
    sheets = [sheet for book in workbooks for sheet in candidates(book)]
    by_name = {
        own: own.parent.path if own.rows and own.parent else own.path for own in (*with_records, *sheets)
    }
    yield sorted([*with_records, *filter(looks_labelled, sheets)], key=by_name.__getitem__)
    yield [file for file in own if file.suffix not in _RECORD_SUFFIXES and is_data(file)]
    below = (child for child in candidates(folder) if child.is_folder and not child.is_workbook)
    yield [file for child in below for file in labelled_files(child)]
    yield sheets


def candidates(folder: Node) -> list[Node]:
    """Return a folder's children, without metadata, hidden sheets, and archives that lie there unpacked."""
    plain = {name for own in folder.children if not own.is_packed for name in (own.name, own.stem)}
    twins = {own for own in folder.children if own.is_packed and not own.is_workbook and own.name in plain}
    return [
        own
        for own in folder.children
        if not (own in twins or own.is_hidden or own.name in hub.METADATA_FILES)
    ]


def is_data(node: Node) -> bool:
    """Say whether a file or folder is to be read, though it may be broken or lack labels."""
    if node.is_folder:
        return bool(labelled_files(node))
    return (node.suffix in DATA_SUFFIXES and node.rows is None) or looks_labelled(node)


def is_proven(node: Node) -> bool:
    """Say whether a file or folder can be opened, and shows labels."""
    with suppress(UserError):
        return any(map(looks_labelled, labelled_files(node) if node.is_folder else [node]))
    return False
