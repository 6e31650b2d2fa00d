"""What `ced check` says of a corpus."""

from itertools import combinations
from pathlib import Path
from typing import Any

from ced.data.corpus import SPLITS, Corpus
from ced.data.coverage import coverage
from ced.data.findings import BROKEN, Findings
from ced.data.loading import load_corpus
from ced.data.records import Sentence
from ced.data.splits import CannotSplit
from ced.errors import UserError


def inspect_corpus(path: Path, rule: str, fills_splits: bool = True) -> dict[str, Any]:
    findings = Findings(keeps_going=True)
    try:
        description = _describe(load_corpus(path, rule, findings, fills_splits, unlisted="tags"), findings)
    except CannotSplit as error:  # `ced learn` and `ced evaluate` can still use it.
        return inspect_corpus(path, rule, fills_splits=False) | {"not_split": str(error)}
    except UserError as error:
        if not any(flaw.kind == BROKEN for flaw in findings.flaws):
            raise
        description = {"splits": {}, "types": {}, "sample": None, "candidates": None, "shared_documents": []}
        description["stopped_by"] = str(error)
    return {
        "usable": not any(flaw.kind == BROKEN for flaw in findings.flaws),
        "formats": list(findings.formats),
        "readings": [{"file": file, "reading": reading} for file, reading in findings.readings],
        **description,
        "flaws": [flaw._asdict() for flaw in findings.flaws],
    }


def _describe(corpus: Corpus, findings: Findings) -> dict[str, Any]:
    sentences = {split: corpus.sentences[corpus.sentence_numbers[split]] for split in SPLITS}
    documents = {split: _documents(own) for split, own in sentences.items() if own}
    counts, mentions = corpus.counts(), {split: corpus.mentions(split) for split in documents}
    shared = [
        {"splits": [first, second], "documents": _shared(documents[first], documents[second])}
        for first, second in combinations(documents, 2)
    ]
    return {
        "splits": {
            split: counts[split]
            | {
                "origin": findings.origins[split],
                "documents": len(documents[split]),
                "sentences": len(sentences[split]),
                "coverage": 100 * coverage(corpus, split),
            }
            for split in documents
        },
        "types": {name: {split: mentions[split][name] for split in documents} for name in corpus.types},
        "sample": next((_sample(sentence) for sentence in corpus.sentences if sentence.triggers), None),
        "candidates": corpus.rule,
        "shared_documents": [pair for pair in shared if pair["documents"]],
    }


def _sample(sentence: Sentence) -> dict[str, Any]:
    events = [{"trigger": span.text(sentence.words), "type": name} for span, name in sentence.triggers]
    return {"text": sentence.text, "events": events}


def _documents(sentences: list[Sentence]) -> dict[str, int]:
    """A hash of each one's words."""
    hashes: dict[str, int] = {}
    for sentence in sentences:
        hashes[sentence.document] = hash((hashes.get(sentence.document), sentence.words))
    return hashes


def _shared(first: dict[str, int], second: dict[str, int]) -> list[str]:
    """By id or by words, as some formats have no ids."""
    texts = set(second.values())
    return [name for name, text in first.items() if name in second or text in texts]
