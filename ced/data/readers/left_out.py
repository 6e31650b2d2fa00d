"""Naming whatever may hold labels and belongs to no split, so that nothing is dropped unseen."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ced.data.readers import hub
from ced.data.readers.brat import BRAT_SUFFIXES
from ced.data.readers.containers import Node
from ced.data.readers.flaws import Findings, letters
from ced.data.readers.reader import read_sentences
from ced.data.readers.sniffing import looks_labelled
from ced.data.readers.split_files import DATA_SUFFIXES, Split, Splits, as_one_split, is_data, is_proven
from ced.data.readers.split_names import hints_at_split, names_by_product, other_shards, roles
from ced.errors import UserError

NOTES = ("README", "LICENSE", "LICENCE")
_UNOPENED_ARCHIVES = (".7z", ".lz4", ".rar", ".zst")


def note_left_out(corpus: Path, splits: Splits, findings: Findings) -> None:
    """Note each file, folder or sheet of the corpus that may hold labels and is not read."""
    files = [file for split in splits.values() for file in split.files]
    root = next(iter(splits.values())).home
    while root.path != corpus and root.parent:
        root = root.parent
    if root.path != corpus:  # The corpus is one file.
        return
    used = {*files, *(file.beside(".txt") for file in files if file.suffix in BRAT_SUFFIXES)}
    entered = {
        folder for parent in {file.path.parent for file in files} for folder in (parent, *parent.parents)
    }
    suffixes = {file.suffix for file in files} - set(BRAT_SUFFIXES)
    homes = {split.home for split in splits.values() if split.path != corpus}

    def left_out(folder: Node) -> Iterator[Node]:
        for child in folder.children:
            if child.path in entered:
                yield from left_out(child)
            elif child not in used and _may_hold_labels(child, suffixes, folder in homes):
                yield child

    with findings.of_split():
        for node in left_out(root):
            for split in splits.values() if findings.options.version > 1 else ():
                _refuse_displaced(node, split, is_named=split.path != corpus)
            with findings.at(node.path, 1):
                findings.note("unused", "it has no labels, its name gives no split, or it is of another kind")
        for split in splits.values():
            if len(split.files) == 1 and (count := other_shards(split.files[0])):
                with findings.at(split.files[0].path, 1):
                    findings.note("doubt", f"this shard is read as the whole split, without {count} other(s)")


def _refuse_displaced(node: Node, split: Split, is_named: bool) -> None:
    """Refuse labels that lie in a split's folder and are not read, unless they are a copy or a by-product."""
    if not node.path.is_relative_to(split.path) or node.is_hidden or names_by_product(node):
        return
    # A folder that is a whole corpus may also hold folders of runs, backups and exports.
    is_file = (node.is_workbook or not node.is_folder) and split.files[0].suffix not in BRAT_SUFFIXES
    if (is_named or is_file) and is_proven(node) and not _is_copy(node, split):
        raise UserError(
            f"{node.path} holds labels, but is of another kind or depth than {split.files[0].path}, so it "
            "would be left out. Save them alike in one folder, or move one away."
        )


def _is_copy(node: Node, split: Split) -> bool:
    """Say whether the split reads the same labels under the same name, in another form."""
    siblings = (own for own in (node.parent.children if node.parent else ()) if own is not node)
    twins = [own for own in siblings if own.stem == node.stem]
    if twins and node.is_packed:
        return True
    with suppress(UserError):
        return any(_labels(node) <= _labels(own) for own in twins if own in split.files)
    return False


def _labels(node: Node) -> set[tuple[str, str, str]]:
    sentences = read_sentences(as_one_split(node), Findings(keeps_going=True, is_silent=True))
    return {
        (letters(s.text), letters(span.text(s.words)), name) for s in sentences for span, name in s.triggers
    }


def _may_hold_labels(node: Node, suffixes: set[str], is_beside_splits: bool) -> bool:
    is_named = bool(roles(node)) or hints_at_split(node.stem)
    if node.is_folder:
        # Beside named splits lie folders of runs and code, which are not looked into.
        if roles(node) or is_beside_splits:
            return bool(roles(node)) or node.is_workbook or (is_named and is_proven(node))
        try:
            return node.is_packed or is_data(node)
        except UserError:
            return True
    if node.name in hub.METADATA_FILES or node.stem.upper() in NOTES:
        return False
    if node.suffix == ".arrow" and node.parent and hub.saved_files(node.parent):  # A cache, or an old shard.
        return False
    if node.suffix in (*DATA_SUFFIXES, *_UNOPENED_ARCHIVES, *suffixes) or (
        node.suffix == ".txt" and is_named and is_beside_splits
    ):
        return True
    return (is_named or not is_beside_splits) and node.suffix not in BRAT_SUFFIXES and looks_labelled(node)
