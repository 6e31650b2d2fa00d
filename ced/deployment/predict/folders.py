"""Which files of a folder or an archive to predict on: its articles, or a corpus's last split."""

import logging
from collections.abc import Iterator
from typing import Literal

from ced.data.readers.brat import BRAT_SUFFIXES, annotations_of, text_of
from ced.data.readers.containers import Node, locate
from ced.data.readers.discovery import named_splits
from ced.data.readers.flaws import Findings
from ced.data.readers.left_out import NOTES, note_left_out
from ced.data.readers.sniffing import looks_labelled
from ced.data.readers.split_column import divided
from ced.data.readers.split_files import Split, Splits, as_one_split
from ced.data.readers.split_names import is_generic, roles
from ced.errors import UserError

logger = logging.getLogger(__name__)

TEXT_SUFFIXES = (".txt", ".text", ".md")


def files_to_read(folder: Node) -> tuple[list[Node], Literal["articles", "brat"] | Split]:
    """Return a corpus's test split, or else the text files, even if one of those is named "test"."""
    texts = list(_text_files(folder))
    articles = [file for file in texts if file.stem.upper() not in NOTES]
    splits: Splits = {}
    try:
        splits = named_splits(folder, "test") or named_splits(folder, "train") or {}
    except UserError:
        # Articles may be called anything, and so may look like two files for one split.
        if not articles or any(map(annotations_of, articles)) or looks_labelled(articles[0]):
            raise
    if splits and (not articles or _is_corpus(splits, folder)):
        blind = (own for own in folder.children if roles(own) == {"test"} and is_generic(own.name))
        # A shared task's test folder may have only the texts.
        if "test" not in splits and (files := [file for own in blind for file in _text_files(own)]):
            return files, "articles"
        if (split := last_split(splits, folder)).files[0].suffix in BRAT_SUFFIXES:
            own = locate(split.path)
            return _brat_texts(own) if own and own.is_folder else list(map(text_of, split.files)), "brat"
        return split.files, split
    if articles and not (any(map(annotations_of, articles)) or looks_labelled(articles[0])):
        return texts, "articles"
    if not (split := as_one_split(folder)).files:
        if not texts:
            raise UserError(f"{folder.path} holds no text file, table or JSON file. Check the path.")
        return texts, "articles"
    if split.files[0].suffix in BRAT_SUFFIXES:
        return _brat_texts(folder), "brat"
    note_left_out(folder.path, {"test": split}, Findings())
    return (split := last_split({"test": split}, folder)).files, split


def last_split(splits: Splits, corpus: Node) -> Split:
    """Return the test split, or else the nearest to it. Only labelled records are divided by a column."""
    if any(looks_labelled(split.files[0]) for split in splits.values()):
        splits = divided(splits, Findings(is_silent=True))
    role = next(own for own in ("test", "valid", "dev", "train") if own in splits)
    if splits[role].keeps:
        logger.warning("%s: its records name their splits, and only %s is read.", splits[role].path, role)
    elif role != "test":
        logger.warning("%s has no test split, so %s is read.", corpus.path, splits[role].path)
    return splits[role]


def _is_corpus(splits: Splits, folder: Node) -> bool:
    """Say whether the splits are a corpus with notes beside it, and not tables of notes beside articles."""
    test = splits.get("test")
    if test and test.home is folder and is_generic(test.path.name):
        return True
    return any(looks_labelled(split.files[0]) for split in splits.values())


def _brat_texts(folder: Node) -> list[Node]:
    """Return a brat folder's texts, with those that nobody has labelled yet."""
    labelled = [text_of(file) for file in as_one_split(folder).files if file.suffix in BRAT_SUFFIXES]
    return list(dict.fromkeys([*(file for file in folder.files() if file.suffix == ".txt"), *labelled]))


def _text_files(folder: Node) -> Iterator[Node]:
    return (file for file in folder.files() if file.suffix in TEXT_SUFFIXES)
