"""Which files and documents serve as train, dev and test."""

import logging
import random
import re
from pathlib import Path

from ced.data.reader import read_sentences
from ced.data.records import Sentence
from ced.errors import UserError

logger = logging.getLogger(__name__)

_ROLE_OF_WORD = {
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

# The published recipe for MAVEN's dev set; the extra document brings in a rare type.
_SPLIT_SEED = 2147483647
_MAVEN_DOCUMENTS, _MAVEN_SAMPLED, _MAVEN_EXTRA = 2913, 413, 8


def corpus_files(path: Path) -> dict[str, Path]:
    """The files of a corpus by role: train, and any of dev, valid and test."""
    if path.is_file():
        return {"train": path}
    if not path.is_dir():
        raise UserError(f"there is no corpus at {path}. Set data.path to a folder of splits, or to one file.")
    files: dict[str, Path] = {}
    for file in sorted(path.iterdir()):
        if file.suffix.lower() not in (".json", ".jsonl", ".ndjson") or file.name.startswith("."):
            continue
        words = re.findall("[a-z]+", file.stem.lower())
        roles = {_ROLE_OF_WORD[word] for word in words if word in _ROLE_OF_WORD}
        if len(roles) > 1:
            raise UserError(f"{file}: its name fits more than one split. Rename it, or move it away.")
        for role in roles:
            if role in files:
                raise UserError(f"{files[role]} and {file.name} could both be the {role} split. Keep one.")
            files[role] = file
    if "train" not in files:
        raise UserError(f"{path} has no training file. Name it train.jsonl or train.json.")
    return files


def read_splits(path: Path) -> tuple[dict[str, list[Sentence]], dict[str, list[str]]]:
    """The three splits, and the ids of the documents that were taken from train to make any of them."""
    files = corpus_files(path)
    read = {role: read_sentences(file) for role, file in files.items()}
    if "test" in read and not read["test"][0].labelled:
        logger.info("%s has no labels, so it cannot be scored.", files["test"])
        del read["test"]
    for role, sentences in read.items():
        if not sentences[0].labelled:
            raise UserError(f"{files[role]} has candidates but no labels. Use a labelled file.")

    if "valid" in read and "test" not in read:
        logger.info("%s serves as the test split.", files["valid"])
        read["test"] = read.pop("valid")
    if "valid" in read:
        if "dev" in read:
            raise UserError(
                f"{files['dev']} and {files['valid'].name} could both be the dev split. Keep one."
            )
        read["dev"] = read.pop("valid")

    held_out = {}
    for role in ("test", "dev"):
        if role not in read:
            held_out[role] = _choose_documents(read["train"], files["train"])
            chosen = set(held_out[role])
            read[role] = [sentence for sentence in read["train"] if sentence.document in chosen]
            read["train"] = [sentence for sentence in read["train"] if sentence.document not in chosen]
            logger.info("The %s split is %d document(s) taken from %s.", role, len(chosen), files["train"])
    return read, held_out


def _choose_documents(sentences: list[Sentence], file: Path) -> list[str]:
    """About a seventh of the documents; on MAVEN's official training file, the published 414."""
    documents = list(dict.fromkeys(sentence.document for sentence in sentences))
    if len(documents) < 2:
        raise UserError(f"{file} has too few documents to split. Add a dev and a test file beside it.")
    count = max(1, round(len(documents) * _MAVEN_SAMPLED / _MAVEN_DOCUMENTS))
    chosen = set(random.Random(_SPLIT_SEED).sample(range(1, len(documents)), count))
    if len(documents) == _MAVEN_DOCUMENTS:
        chosen.add(_MAVEN_EXTRA)
    return [documents[index] for index in sorted(chosen)]
