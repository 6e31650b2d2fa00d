"""The first job: finding the files of each split, by names alone wherever names are enough."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from ced.data.readers import hub
from ced.data.readers.brat import BRAT_SUFFIXES, annotation_files, annotations_of
from ced.data.readers.containers import Node, common_folder, locate
from ced.data.readers.flaws import location
from ced.data.readers.records import TAGGED_SUFFIXES
from ced.data.readers.sniffing import looks_labelled
from ced.data.readers.split_files import (
    DATA_SUFFIXES,
    Splits,
    as_one_corpus,
    as_one_split,
    candidates,
    is_data,
    is_proven,
    split_of,
)
from ced.data.readers.split_names import (
    ROLE_OF_SUFFIX,
    as_parts,
    hints_at_split,
    is_generic,
    names_by_product,
    roles,
    roles_in,
    without_numbers,
)
from ced.data.sentence import READER_VERSION
from ced.errors import UserError

# A corpus often lies there in several forms. The first of these that has the needed split is read.
_KINDS = (
    (".json", ".jsonl", ".ndjson"),
    BRAT_SUFFIXES,
    (*TAGGED_SUFFIXES, ".tsv", ".txt"),
    (".csv", ".parquet", ".tsv"),
    (*ROLE_OF_SUFFIX, ""),
)
# How many folders down the splits are looked for.
_MAX_DEPTH = 5
# A file so named holds what the splits beside it were cut from.
_WHOLE = re.compile(r"(all|full|whole|complete|combined|merged)([-_ ]?(data|dataset|corpus))?", re.IGNORECASE)


def corpus_files(path: Path, needed: str = "train", version: int = READER_VERSION) -> Splits:
    """Return a corpus's splits by role: any of train, dev, valid and test. One without splits is `needed`."""
    if not (root := locate(path)) or root.is_pipe:
        raise UserError(f"there is no corpus at {path}. Give a folder of splits, or one file.")
    if not root.is_folder or (root.is_packed and _holds_one_file(root)):
        return {needed: as_one_split(root)}
    return as_one_corpus(named_splits(root, needed, version) or _without_splits(root, needed, version))


def named_splits(folder: Node, needed: str, version: int = READER_VERSION, depth: int = 0) -> Splits | None:
    """Find the splits that names or a card give: in this folder, or else in just one folder below it."""
    try:
        found = _by_name(folder, needed, version)
    except UserError:  # Names such as en_train and fr_train leave a doubt that a card may settle.
        if not (found := _by_card(folder, needed)):
            raise
    if found := found or _by_card(folder, needed):
        return found
    own_files = (own for own in folder.children if own.suffix in (*DATA_SUFFIXES, *BRAT_SUFFIXES))
    labelled = (own for own in own_files if not own.is_folder and looks_labelled(own))
    if depth == _MAX_DEPTH or ((first_labelled := next(labelled, None)) and version == 1):
        return None
    below = [own for own in candidates(folder) if own.is_folder]
    if first_labelled:
        _refuse_lists_of_ids(first_labelled, below)
    below = [own for own in below if (not first_labelled or is_proven(own)) and not _is_a_split(own)]
    homes = {own.path: found for own in below if (found := named_splits(own, needed, version, depth + 1))}
    if len(homes) > 1:
        first, second, *_ = homes
        raise UserError(
            f"{location(folder.path)} holds {len(homes)} corpora, such as {first.name} and {second.name}. "
            f"Give one, as in {first}. To read several as one, move their files into folders called train, "
            "dev and test."
        )
    for home, splits in homes.items() if first_labelled else ():
        for file in filter(None, (first_labelled, *labelled)):
            if not (names_by_product(file) or (_WHOLE.fullmatch(file.stem) and len(splits) > 1)):
                raise UserError(
                    f"{file.path} holds labels, and so do the splits in {home}. Give one of the two, or move "
                    "the file into its split."
                )
    return next(iter(homes.values()), None)


def _refuse_lists_of_ids(labelled: Node, folders: list[Node]) -> None:
    """Refuse splits/train.txt and splits/test.txt without labels, which list the labelled documents."""
    for folder in (own for own in folders if "split" in own.name.lower() and not own.is_packed):
        if any(roles(own) - {"train"} for own in folder.children) and not is_proven(folder):
            raise UserError(
                f"{folder.path} names splits but holds no labels, so all of {labelled.name} would be trained "
                "on. Give each record a key called split, or each split its own labelled file."
            )


def _by_name(folder: Node, needed: str, version: int) -> Splits | None:
    named = [child for child in candidates(folder) if roles(child)]
    named = _without_by_products(named) if version > 1 else named
    plain = [child for child in named if not child.is_packed]
    for suffixes in _KINDS:
        if suffixes is not BRAT_SUFFIXES:
            nodes = [own for own in plain if not own.is_folder and own.suffix in suffixes]
        elif (brat := _brat_splits(folder, plain, needed, version)) is None:
            return None
        else:
            nodes = brat
        if any(needed in roles(own) and is_data(own) for own in nodes):
            return _by_role([*nodes, *(_in_other_forms(named, nodes) if version > 1 else ())], folder)
    if not any(needed in roles(own) for own in named):
        return None
    # Any other files and folders. Those that show labels come first, as train.py may lie beside train.bmes.
    named = [own for own in named if len(roles(own)) == 1 and not _holds_splits(own)]
    nodes = [own for own in named if own.is_folder and not own.is_packed and is_proven(own)]
    nodes += filter(is_proven, _for_other_roles(named, nodes))
    if not nodes and any(own.is_folder and own not in named for own in folder.children):
        return None
    # A split without labels, or a broken one, is known by its suffix.
    alike = {own.suffix for own in nodes if not own.is_folder}
    nodes += [own for own in _for_other_roles(named, nodes) if own.suffix in alike or is_data(own)]
    # No part of a split is passed over because it is broken or has no event.
    patterns = {without_numbers(own) for own in nodes}
    nodes = [own for own in named if without_numbers(own) in patterns]
    return _by_role(nodes, folder) if any(needed in roles(own) for own in nodes) else None


def _without_by_products(named: list[Node]) -> list[Node]:
    """Leave out files such as train_results.json, which only speak of a split."""
    rivals = {(without_numbers(own), *roles(own)): own for own in named if not names_by_product(own)}

    def is_by_product(file: Node) -> bool:
        if file.is_folder or is_generic(file.name) or file.suffix not in DATA_SUFFIXES:
            return False
        others = (own for own in rivals.values() if roles(own) == roles(file) and own.stem != file.stem)
        if names_by_product(file):
            return not is_proven(file) or any(map(is_data, others))
        in_other_forms = (own for own in others if own.suffix != file.suffix)
        return not is_proven(file) and any(map(is_proven, in_other_forms))

    return [own for own in named if not is_by_product(own)]


def _in_other_forms(named: list[Node], chosen: list[Node]) -> list[Node]:
    """Return the chosen splits' compressed parts, and the other splits in whatever form they have."""
    patterns = {without_numbers(own) for own in chosen}
    parts = [own for own in named if own.is_packed and without_numbers(own) in patterns]
    others = (own for own in _for_other_roles(named, chosen) if is_generic(own.name))
    return [*parts, *(own for own in others if is_proven(own) and _is_a_split(own))]


def _for_other_roles(named: list[Node], chosen: list[Node]) -> list[Node]:
    taken = {role for own in chosen for role in roles(own)}
    return [own for own in named if not roles(own) & taken]


def _brat_splits(folder: Node, named: list[Node], needed: str, version: int) -> list[Node] | None:
    """Return the brat folders or documents that are splits, or None if the folder is one brat corpus."""
    folders = [own for own in named if own.is_folder and annotation_files(own)]
    folders = [own for own in folders if version == 1 or not _holds_splits(own)]
    documents = _brat_documents(folder)
    if not documents or any(needed in roles(own) for own in folders):
        return folders
    if folders:
        raise UserError(
            f"{folder.path} has brat documents beside {folders[0].name}/. Move them to {needed}/."
        )
    found = list(map(roles, documents))
    may_be_splits = len(documents) <= 3 or (version > 1 and any(own != {needed} for own in found))
    return documents if may_be_splits and all(found) and {needed} in found else None


def _brat_documents(folder: Node) -> list[Node]:
    return [own for own in folder.children if own.suffix in BRAT_SUFFIXES and own is annotations_of(own)]


def _by_role(nodes: Iterable[Node], home: Node) -> Splits:
    by_role: dict[str, list[Node]] = {}
    for node in nodes:
        if len(own := roles(node)) > 1:
            raise UserError(f"{node.path}: its name fits more than one split. Rename it, or move it away.")
        by_role.setdefault(own.pop(), []).append(node)
    splits, in_order = {}, {role: as_parts(own) if own[1:] else own for role, own in by_role.items()}
    are_documents = not all(in_order.values()) and _are_documents(by_role)
    for role, alike in by_role.items():
        if not (parts := alike if are_documents else in_order[role]):
            raise UserError(
                f"{location(alike[0].path)} and {alike[1].path.name} could both be the {role} split. Keep "
                f"one, or move them into a folder called {role} to read them as one."
            )
        splits[role] = replace(split_of(parts, home), numbers_documents=are_documents)
        _refuse_other_splits(role, splits[role].files, home)
    return splits


def _are_documents(by_role: dict[str, list[Node]]) -> bool:
    """Say whether files such as train_1, train_2 and test_1 are documents, and not folds or versions."""
    files = [file for own in by_role.values() for file in own]
    if all(own.suffix in BRAT_SUFFIXES for own in files):
        return True
    numbers = {role: {tuple(re.findall(r"\d+", f.stem)) for f in own} for role, own in by_role.items()}
    train = numbers.pop("train", set())
    return (
        all(own.suffix in (*TAGGED_SUFFIXES, ".txt", ".tsv") and not own.is_folder for own in files)
        and all(len(set(map(without_numbers, own))) == 1 for own in by_role.values())
        and bool(train and numbers)
        # Each fold has a file in every split.
        and all(own != train and () not in own for own in numbers.values())
    )


def _refuse_other_splits(role: str, files: list[Node], home: Node) -> None:
    for file in (own for own in files if own.suffix not in BRAT_SUFFIXES):
        within = file.path.relative_to(home.path).parts[1:]
        if other := next((own for own in within if is_generic(own) and roles_in(own) - {role}), None):
            raise UserError(
                f"{file.path} lies in the {role} split, though {other} names another. Move it out."
            )


def _by_card(folder: Node, needed: str) -> Splits | None:
    splits: Splits = {}
    owners: dict[Node, str] = {}
    for name, nodes in hub.files_on_card(folder).items():
        for role in roles_in(name):
            if role in splits or any(owners.setdefault(node, role) != role for node in nodes):
                raise UserError(
                    f"{folder.path}/README.md: the split {name!r:.60} has the role or a file of another. "
                    "Remove one of them there."
                )
            splits[role] = split_of((as_parts(nodes) if nodes[1:] else None) or nodes, folder)
    return splits if needed in splits else None


def _without_splits(root: Node, needed: str, version: int) -> Splits:
    """Take all the folder's files for one split, unless a name suggests that they are several."""
    split = as_one_split(root)
    documents = [own for own in split.files if own.suffix in BRAT_SUFFIXES and version > 1]
    for file in (own for own in documents if is_generic(own.name) and roles(own) - {needed}):
        if other := next((own for own in documents if roles(own) != roles(file)), None):
            raise UserError(
                f"{file.path} is named for a split, and would be read as one with {other.name}. Move the "
                "documents into folders called train, dev and test."
            )
        break
    if _brat_documents(root):
        return {needed: split}
    is_brat = (
        bool(split.files) and split.files[0].suffix in BRAT_SUFFIXES
    )  # A document may be called anything.
    named = [
        own
        for own in candidates(root)
        if roles(own) and own.rows is None
        if own.is_folder or not split.files or (not is_brat and own.suffix in (*DATA_SUFFIXES, ".txt", ""))
    ]
    # Reading what is named for the split says best what is wrong with it.
    for own in (own for own in named if roles(own) == {needed}):
        if _holds_splits(own):
            raise UserError(f"{own.path} is named for one split, and holds another. Move that one out of it.")
        if not own.is_folder or is_data(own):
            alike = (
                other for other in named if (other.suffix, other.is_folder) == (own.suffix, own.is_folder)
            )
            return _by_role(filter(lambda other: not other.is_folder or is_data(other), alike), root)
    if named or not split.files:
        raise UserError(
            f"{location(root.path)} has no {'training' if needed == 'train' else needed} file. Name a file "
            f"or a folder after the split, as in {needed}.jsonl, {needed}.csv or {needed}/. Or give one file."
        )
    shared = common_folder(split.files)
    # A folder that holds all the files, as in many a zip, may be called anything but a split.
    wrappers = [own for own in shared.relative_to(root.path).parts if is_generic(own)]
    for file in split.files:
        names = [*wrappers, *file.path.relative_to(shared).parts[:-1], *([] if is_brat else [file.stem])]
        if hinting := next(filter(hints_at_split, names), None):
            raise UserError(
                f"{file.path}: the name {hinting!r} hints at a split, so it is not taken for all of the "
                f"corpus. Name each file or folder after its split, or move all into one called {needed}."
            )
    return {needed: split}


def _holds_one_file(node: Node) -> bool:
    return not node.is_folder or (len(node.children) == 1 and _holds_one_file(node.children[0]))


def _is_a_split(folder: Node) -> bool:
    return len(roles(folder)) == 1 and not _holds_splits(folder)


def _holds_splits(folder: Node) -> bool:
    """Say whether a folder such as training_data has other splits within it, and so is none itself."""
    within = (own for own in folder.children if is_generic(own.name) and roles(own) - roles(folder))
    if any(own.is_folder or (own.suffix not in BRAT_SUFFIXES and is_data(own)) for own in within):
        return True
    return any(_holds_splits(own) for own in folder.children if own.is_folder and not folder.children[1:])
