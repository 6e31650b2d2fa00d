"""What `ced check` says of a corpus."""

from itertools import combinations
from pathlib import Path
from typing import Any

from ced.data.candidates import proposes
from ced.data.corpus import SPLITS, Corpus, load_corpus
from ced.data.findings import BROKEN, Findings
from ced.data.records import Sentence
from ced.errors import UserError


def inspect_corpus(path: Path, rule: str) -> dict[str, Any]:
    findings = Findings(keeps_going=True)
    try:
        description = _describe(load_corpus(path, rule, findings), findings)
    except UserError as error:
        if not any(flaw.kind == BROKEN for flaw in findings.flaws):
            raise
        description = {
            "splits": {},
            "types": {},
            "candidates": None,
            "shared_documents": {},
            "stopped_by": str(error),
        }
    return {
        "usable": not any(flaw.kind == BROKEN for flaw in findings.flaws),
        "formats": list(findings.formats),
        **description,
        "flaws": [flaw._asdict() for flaw in findings.flaws],
    }


def _describe(corpus: Corpus, findings: Findings) -> dict[str, Any]:
    sentences = {split: corpus.sentences[corpus.sentence_numbers[split]] for split in SPLITS}
    documents = {split: dict.fromkeys(s.document for s in sentences[split]) for split in SPLITS}
    counts, mentions = corpus.counts(), {split: corpus.mentions(split) for split in SPLITS}
    shared = {
        f"{first} and {second}": [name for name in documents[first] if name in documents[second]]
        for first, second in combinations(SPLITS, 2)
    }
    return {
        "splits": {
            split: counts[split]
            | {
                "origin": findings.origins[split],
                "documents": len(documents[split]),
                "sentences": len(sentences[split]),
                "coverage": _coverage(sentences[split], corpus.rule),
            }
            for split in SPLITS
        },
        "types": {name: {split: mentions[split][name] for split in SPLITS} for name in corpus.types},
        "candidates": corpus.rule,
        "shared_documents": {pair: names for pair, names in shared.items() if names},
    }


def _coverage(sentences: list[Sentence], rule: str) -> float:
    found = [
        span.end - span.start == 1 and proposes(sentence.words[span.start], rule)
        for sentence in sentences
        for span, _ in sentence.triggers
    ]
    return 100 * sum(found) / len(found)
