"""Which files and documents serve as train, dev and test."""

import logging
import random
from pathlib import Path

from ced.data.readers.discovery import corpus_files
from ced.data.readers.flaws import Findings, location
from ced.data.readers.left_out import note_left_out
from ced.data.readers.reader import has_blind_test, read_sentences
from ced.data.readers.split_column import divided
from ced.data.readers.type_names import with_one_spelling
from ced.data.sentence import Sentence
from ced.errors import UserError

logger = logging.getLogger(__name__)

# The published recipe for MAVEN's dev set; the extra document brings in a rare type.
_SPLIT_SEED = 2147483647
_MAVEN_DOCUMENTS, _MAVEN_SAMPLED, _MAVEN_EXTRA = 2913, 413, 8
_UNLABELLED = "it has no labels, so it cannot be scored and is left out."


class CannotSplit(UserError):
    """The corpus can be read, but is too small for dev and test to be drawn from it."""


def read_splits(
    path: Path, findings: Findings, fills: bool = True
) -> tuple[dict[str, list[Sentence]], dict[str, list[str]]]:
    """Read the three splits. Also returns the ids of the documents that were drawn from train for them.

    Without `fills`, a missing split stays empty.
    """
    splits = corpus_files(path, version=findings.options.version)
    note_left_out(path, splits, findings)
    splits = divided(splits, findings)
    if has_blind_test(splits):
        findings.explain(splits.pop("test").path, _UNLABELLED)
    read = with_one_spelling({role: read_sentences(own, findings) for role, own in splits.items()}, findings)
    files = {role: split.path for role, split in splits.items()}
    without_events = [flaw.file for flaw in findings.flaws if flaw.kind == "no_events"]
    if 0 < len(without_events) < len(files):
        raise UserError(f"{without_events[0]} has no E line, as other splits do. Give it labelled events.")
    if "test" in read and not read["test"][0].labelled:
        findings.explain(files["test"], _UNLABELLED)
        del read["test"]
    for role, sentences in read.items():
        if not sentences[0].labelled:
            raise UserError(f"{location(files[role])} has no labels. Use a labelled file.")

    if "valid" in read and "test" not in read:
        logger.info("%s serves as the test split.", location(files["valid"]))
        read["test"], files["test"] = read.pop("valid"), files["valid"]
    if "valid" in read:
        if "dev" in read:
            raise UserError(
                f"{location(files['dev'])} and {files['valid'].name} could both be the dev split. Keep one."
            )
        read["dev"], files["dev"] = read.pop("valid"), files["valid"]
    findings.origins |= {role: location(files[role]) for role in read}

    held_out, had_events = {}, any(sentence.triggers for sentence in read["train"])
    for role in ("test", "dev"):
        if not fills:
            read.setdefault(role, [])
        elif role not in read:
            held_out[role] = _choose_documents(read["train"], files["train"])
            chosen = set(held_out[role])
            read[role] = [sentence for sentence in read["train"] if sentence.document in chosen]
            read["train"] = [sentence for sentence in read["train"] if sentence.document not in chosen]
            findings.origins[role] = f"{len(chosen)} document(s) taken from {location(files['train'])}"
            logger.info("The %s split is %s.", role, findings.origins[role])
    for role in ("train", *held_out) if held_out and had_events and not findings.left_out else ():
        if not any(sentence.triggers for sentence in read[role]):
            raise CannotSplit(
                f"{location(path)} has no {' or '.join(held_out)} split, so ced drew documents from train, "
                f"and that left the {role} split with no event mention. Label more documents, or split them "
                "yourself."
            )
    return read, held_out


def _choose_documents(sentences: list[Sentence], file: Path) -> list[str]:
    """Draw about a seventh of the documents. On MAVEN's training file, these are the published 414."""
    documents = list(dict.fromkeys(sentence.document for sentence in sentences))
    if len(documents) < 2:
        raise CannotSplit(
            f"{location(file)} has too few documents to split. Add a dev and a test file beside it."
        )
    count = max(1, round(len(documents) * _MAVEN_SAMPLED / _MAVEN_DOCUMENTS))
    chosen = set(random.Random(_SPLIT_SEED).sample(range(1, len(documents)), count))
    if len(documents) == _MAVEN_DOCUMENTS:
        chosen.add(_MAVEN_EXTRA)
    return [documents[index] for index in sorted(chosen)]
