"""Joining files of tokenised sentences, in which two annotators may have labelled the same document."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ced.data.readers.flaws import Findings
from ced.data.readers.marks import Mark, MarkedText
from ced.data.readers.parsing import Parsed
from ced.data.readers.repeats import added_up
from ced.data.sentence import Sentence, Trigger

_NUMBERED = re.compile(r"\D*+(\d{1,12})\D*")
# Files that share more of their sentences with events than this are annotators' parts, and no documents.
_MAX_SHARE_REPEATED = 0.1


class _Placed(NamedTuple):
    file: Path
    line: int
    sentence: Sentence


def joined_files(files: dict[Path, Parsed], folder: Path, findings: Findings) -> Iterator[Sentence]:
    """Yield the files' sentences. A document that several files have counts once, with all its labels."""
    are_documents = not _overlap([own for own in files.values() if own.is_one_document])
    ids = Counter(name for own in files.values() for name in {s.document for s in own.sentences})
    copies: dict[tuple[object, int], list[list[_Placed]]] = {}
    for file, parsed in files.items():
        documents: dict[str, list[_Placed]] = {}
        name, own_ids = file.relative_to(folder), {s.document for s in parsed.sentences}
        restarts = any(ids[own] > 1 for own in own_ids) and counts_from_start(own_ids)
        for line, sentence in zip(parsed.lines, parsed.sentences, strict=True):
            if parsed.is_one_document and are_documents:
                sentence = replace(sentence, document=findings.document_at(file, None))
            elif restarts:
                sentence = replace(sentence, document=f"{name}/{sentence.document}")
            documents.setdefault(sentence.document, []).append(_Placed(file, line, sentence))
        # What one file repeats stays repeated, as it would if the file were read alone.
        repeats = Counter[object]()
        for document in documents.values():
            repeats[words := tuple(own.sentence.words for own in document)] += 1
            copies.setdefault((words, repeats[words]), []).append(document)
    for versions in copies.values():
        yield from (_added_up(own, findings) for own in zip(*versions, strict=True))


def counts_from_start(ids: Collection[str]) -> bool:
    """Whether the ids only number these documents, as 1, 2, 4 or doc0, doc1, doc2 do."""
    numbers = [int(found[1]) for name in ids if (found := _NUMBERED.fullmatch(name))]
    return len(numbers) == len(ids) and max(numbers) <= 2 * len(numbers)


def _overlap(files: list[Parsed]) -> bool:
    """Say whether files that are not copies of each other have many of the same sentences with events."""
    with_events = {s.words for own in files for s in own.sentences if s.triggers}
    distinct = {tuple(s.words for s in own.sentences) for own in files}
    counts = Counter(words for own in distinct for words in with_events.intersection(own))
    return sum(count > 1 for count in counts.values()) > _MAX_SHARE_REPEATED * len(counts)


def _added_up(versions: tuple[_Placed, ...], findings: Findings) -> Sentence:
    first = versions[0].sentence
    if all(own.sentence.triggers == first.triggers for own in versions[1:]):
        return first
    spans = sorted({span for own in versions for span, _ in own.sentence.triggers})
    stretch_of = dict(zip(spans, first.stretches(spans), strict=True))
    span_of = {stretch: span for span, stretch in stretch_of.items()}
    texts = [
        MarkedText(
            file,
            line,
            None,
            first.text,
            [Mark(line, name, [stretch_of[span]], None) for span, name in own.triggers],
            fully_labelled=own.fully_labelled,
        )
        for file, line, own in versions
    ]
    whole = added_up(texts, findings)
    triggers = tuple(Trigger(span_of[mark.stretch], mark.type) for mark in whole.triggers)
    return replace(first, triggers=triggers, fully_labelled=whole.fully_labelled)
