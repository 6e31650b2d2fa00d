"""Finding the file or folder of each split, by its name."""

import re
from pathlib import Path

from ced.data.readers.brat import BRAT_SUFFIXES, annotation_files, annotations_of, has_event_lines
from ced.data.readers.conll import holds_only_words
from ced.data.readers.flaws import Findings, location
from ced.data.readers.json_records import read_lines
from ced.data.readers.spreadsheet import holds_only_text
from ced.errors import UserError
from ced.files import read_text

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
TAGGED_SUFFIXES = (".conll", ".bio", ".iob", ".iob2")
CONLL_SUFFIXES = (*TAGGED_SUFFIXES, ".tsv", ".txt")
TABLE_SUFFIXES = (".csv", ".parquet")
UNREAD_SUFFIXES = (
    ".xlsx",
    ".xls",
    ".ods",
    ".docx",
    ".pdf",
    ".zip",
    ".gz",
    ".tar",
    ".arrow",
    ".spacy",
    ".pkl",
)

ROLE_OF_WORD = {
    "train": "train",
    "training": "train",
    "dev": "dev",
    "devel": "dev",
    "development": "dev",
    "val": "valid",
    "valid": "valid",
    "validation": "valid",
    "test": "test",
    "testing": "test",
}
# As in news.train, and in CoNLL-2003's eng.testa.
_ROLE_OF_SUFFIX = {f".{word}": role for word, role in ROLE_OF_WORD.items()} | {
    ".testa": "dev",
    ".testb": "test",
}
_SPLIT_HINT = re.compile("(train|test|eval|heldout|holdout).*|(dev|val|valid)(set|data)?|held|hold|trn|tst")
_SHARD = re.compile(r"-\d+-of-\d+")  # As in Hugging Face's train-00001-of-00002.parquet.


def export_files(folder: Path) -> list[Path]:
    """List the JSON files and tables of a folder with one for each annotator. A brat folder has none."""
    exports = _ending_in(folder, *JSON_SUFFIXES, *TABLE_SUFFIXES, ".tsv")
    return [] if exports and annotation_files(folder) else exports


def corpus_files(path: Path, needed: str = "train") -> dict[str, Path]:
    """The files or brat folders of a corpus by role: any of train, dev, valid and test."""
    if path.is_file():
        return {needed: (annotations_of(path) if path.suffix in (".txt", ".a1") else None) or path}
    if not path.is_dir():
        raise UserError(f"there is no corpus at {path}. Give a folder of splits, or one file.")

    # In this order, as a list such as train_ids.txt often lies beside the corpus.
    if needed in (files := _by_role(_ending_in(path, *JSON_SUFFIXES))):
        return files
    folders = [
        child for child in _children(path) if child.is_dir() and _roles(child) and annotation_files(child)
    ]
    if needed in (files := _by_role(folders)):
        return files
    if documents := [file for file in _ending_in(path, *BRAT_SUFFIXES) if file == annotations_of(file)]:
        if folders:
            raise UserError(f"{path} has brat documents beside {folders[0].name}/. Move them to {needed}/.")
        names_splits = len(documents) <= 3 and all(map(_roles, documents))
        return _by_role(documents) if names_splits and {needed} in map(_roles, documents) else {needed: path}
    for suffixes in (CONLL_SUFFIXES, (*TABLE_SUFFIXES, ".tsv"), (*_ROLE_OF_SUFFIX, "")):
        if needed in (files := _by_role(_ending_in(path, *suffixes))):
            return files
    # Last, a file for each annotator or pass: in a folder for each split, or with no splits at all.
    named = [child for child in _children(path) if _roles(child)]
    if needed in (files := _by_role([child for child in named if child.is_dir() and export_files(child)])):
        return files
    if not named and (exports := export_files(path)):
        if hinting := next(filter(_hints_at_split, exports), None):
            raise UserError(
                f"{hinting}: its name hints at a split, so it is not joined to the folder's other files. "
                f"Name each file after its split, as in {needed}{hinting.suffix}, or give one file."
            )
        return {needed: path}
    raise UserError(
        f"{location(path)} has no {'training' if needed == 'train' else needed} file. Name it "
        f"{needed}.jsonl, {needed}.csv or {needed}.conll; for brat, name its folder {needed}. Or give one "
        "file."
    )


def _children(folder: Path) -> list[Path]:
    return [child for child in sorted(folder.iterdir()) if not child.name.startswith(".")]


def _ending_in(folder: Path, *suffixes: str) -> list[Path]:
    return [child for child in _children(folder) if child.suffix.lower() in suffixes and child.is_file()]


def note_unused(folder: Path, files: dict[str, Path], findings: Findings) -> None:
    """Warn of files that belong to no split. A text file, such as a README, counts only if named like one."""
    if folder.is_file() or folder in files.values():
        return
    used = {file.with_suffix(".txt") if file.suffix in BRAT_SUFFIXES else file for file in files.values()}
    hinting = [f for f in _ending_in(folder, ".txt", ".tsv") if re.search("test|dev|val", f.stem.lower())]
    hinting += [child for child in _children(folder) if child.is_dir() and _roles(child)]
    labelled = _ending_in(folder, *JSON_SUFFIXES, *TAGGED_SUFFIXES, *TABLE_SUFFIXES, *_ROLE_OF_SUFFIX)
    with findings.of_split():
        for file in sorted({*labelled, *hinting} - used):
            with findings.at(file, 1):
                why = "it has no labels" if file.is_dir() else "its name gives no split"
                findings.note("unused", f"{why}, or its format is not that of train")


def _roles(path: Path) -> set[str]:
    if path.suffix.lower() in _ROLE_OF_SUFFIX and path.is_file():
        return {_ROLE_OF_SUFFIX[path.suffix.lower()]}
    words = re.findall("[a-z]+", (path.name if path.is_dir() else path.stem).lower())
    return {ROLE_OF_WORD[word] for word in words if word in ROLE_OF_WORD}


def _hints_at_split(file: Path) -> bool:
    """Say whether a name is like testset.jsonl or myTrainData.csv, which must not be joined to others."""
    return any(_SPLIT_HINT.fullmatch(word.lower()) for word in re.findall("[A-Z]?[a-z]+|[A-Z]+", file.stem))


def _by_role(paths: list[Path]) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for file in paths:
        if len(roles := _roles(file)) > 1:
            raise UserError(f"{file}: its name fits more than one split. Rename it, or move it away.")
        for role in roles:
            if role in files and _SHARD.search(file.stem):
                raise UserError(
                    f"{file}: the {role} split is in several shards. Join them into one file, or load them "
                    "with `datasets` and pass the result to ced in Python."
                )
            if role in files:
                raise UserError(
                    f"{location(files[role])} and {file.name} could both be the {role} split. Keep one."
                )
            files[role] = file
    return files


def has_blind_test(files: dict[str, Path]) -> bool:
    """Whether the test split's labels are withheld, as in shared tasks. JSON records show it themselves."""
    train, test = files.get("train"), files.get("test")
    if not (train and test) or test.suffix.lower() in (*JSON_SUFFIXES, *BRAT_SUFFIXES, ".parquet"):
        return False
    if test.is_file():
        return holds_only_text(test) or (test.suffix.lower() != ".csv" and holds_only_words(read_lines(test)))
    if export_files(test):
        return False
    if not any(read_text(file).strip() for file in annotation_files(test)):
        return True
    return not has_event_lines(test) and has_event_lines(train)
