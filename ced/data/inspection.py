"""Describing a corpus for `ced check`: its counts, its flaws, and the documents that two splits share."""

from collections.abc import Collection
from itertools import combinations
from pathlib import Path
from typing import Any

from ced.data.corpus import SPLITS, Corpus
from ced.data.loading import coverage, load_corpus, without_collection
from ced.data.readers.copies import counts_from_start
from ced.data.readers.detection import DOCCANO, LABEL_STUDIO, PRODIGY
from ced.data.readers.flaws import BROKEN, Findings, ReadOptions
from ced.data.sentence import Sentence
from ced.data.splits import CannotSplit
from ced.errors import UserError

Documents = dict[str, list[Sentence]]

# A text without events that is no longer than this, such as "Read more.", gives nothing away.
_MAX_BOILERPLATE_WORDS = 30
# A labelling tool numbers the texts of each project anew, so equal ids alone show nothing.
_TOOLS = {DOCCANO.title, LABEL_STUDIO.title, PRODIGY.title}


@without_collection()
def inspect_corpus(path: Path, rule: str, options: ReadOptions, fills_splits: bool = True) -> dict[str, Any]:
    findings = Findings(keeps_going=True, options=options)
    try:
        description = _describe(load_corpus(path, rule, findings, fills_splits, unlisted="tags"), findings)
    except CannotSplit as error:  # `ced learn` and `ced evaluate` can still use it.
        return inspect_corpus(path, rule, options, fills_splits=False) | {"not_split": str(error)}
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
    documents = {split: documents_of(own) for split, own in sentences.items() if own}
    counts, mentions = corpus.counts(), {split: corpus.mentions(split) for split in documents}
    shared = [
        {"splits": [a, b], "documents": shared_documents(documents[a], documents[b], findings.formats)}
        for a, b in combinations(documents, 2)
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


def documents_of(sentences: list[Sentence]) -> Documents:
    documents: Documents = {}
    for sentence in sentences:
        documents.setdefault(sentence.document, []).append(sentence)
    return documents


def shared_documents(first: Documents, second: Documents, formats: Collection[str]) -> list[str]:
    """Name the documents of `first` whose words or id are also in `second`."""
    others = {_words(own): own for own in second.values()}
    ids_tell = not (_TOOLS.issuperset(formats) or (counts_from_start(first) and counts_from_start(second)))

    def is_shared(name: str, sentences: list[Sentence]) -> bool:
        if name in second and (ids_tell or _share_a_sentence(sentences, second[name])):
            return True
        same = others.get(_words(sentences))
        return same is not None and not (_is_boilerplate(same) and _is_boilerplate(sentences))

    return [name for name, sentences in first.items() if is_shared(name, sentences)]


def _words(sentences: list[Sentence]) -> tuple[tuple[str, ...], ...]:
    return tuple(sentence.words for sentence in sentences)


def _is_boilerplate(sentences: list[Sentence]) -> bool:
    is_short = sum(len(sentence.words) for sentence in sentences) <= _MAX_BOILERPLATE_WORDS
    return is_short and not any(sentence.triggers for sentence in sentences)


def _share_a_sentence(first: list[Sentence], second: list[Sentence]) -> bool:
    return not set(_words(second)).isdisjoint(own.words for own in first if not _is_boilerplate([own]))
