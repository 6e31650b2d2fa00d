"""Joining a text's records. A tool exports a text once for each pass, annotator or decision."""

from collections.abc import Hashable, Iterator, Sequence

from ced.data.invisible import with_plain_spaces
from ced.data.readers.flaws import Findings
from ced.data.readers.marks import Mark, MarkedText

# Two marks of one type conflict if they overlap. Looking no further into a mark keeps the work linear.
_MAX_OVERLAP = 200
# A run of texts without labels is suspect from this length on, if chance explains it less often than this.
_MIN_TAIL, _MAX_CHANCE = 5, 0.001


def joined_texts(texts: Sequence[MarkedText], findings: Findings, is_one_file: bool) -> list[MarkedText]:
    """Join the records of each text into one. If any text is labelled, drop those that nobody labelled."""
    wordings = [(with_plain_spaces(marked.text).rstrip(), marked) for marked in texts]
    reviewed = {wording for wording, marked in wordings if marked.reviewed}
    for wording, marked in wordings if reviewed else ():
        if wording not in reviewed:
            with findings.at(marked.file, marked.line):
                findings.note("unreviewed", f"{marked.text!r:.60} is left out")
    if findings.options.version == 1:
        return list({(own.document, own.text): own for own in texts if own.reviewed or not reviewed}.values())

    labels: dict[str, set[Hashable]] = {}
    for wording, marked in wordings:
        if marked.reviewed:
            kept = frozenset((own.type, *own.pieces) for own in marked.triggers if findings.keeps(own.type))
            labels.setdefault(wording, set()).add((is_one_file or marked.file, kept))
    # One file may hold a text under two ids. If their labels agree, those are two documents.
    records: dict[tuple[str | None, str], list[MarkedText]] = {}
    for wording, marked in wordings:
        if marked.reviewed or not reviewed or (marked.rejected and wording in reviewed):
            is_one = len(labels.get(wording, ())) > 1
            records.setdefault((None if is_one else marked.document, wording), []).append(marked)
    joined = (added_up(own, findings) if own[1:] else own[0] for own in records.values())
    return [marked for marked in joined if marked.reviewed or not reviewed]


def added_up(records: list[MarkedText], findings: Findings) -> MarkedText:
    """The marks of all the records. Where two records contradict each other, the later one holds."""
    text = max((record.text for record in records), key=len)  # One may end in more spaces.
    kept: dict[Hashable, Mark] = {}
    claims: dict[Hashable, set[Hashable]] = {}
    rejected: dict[Hashable, Mark] = {}
    for record in records:
        own = {_label(mark, text): mark._replace(file=record.file) for mark in record.triggers}
        if record.is_final or record.fully_labelled:
            overruled = set(kept)
        else:
            overruled = {_label(mark, text) for mark in record.rejected}
            for mark in own.values():
                overruled.update(*(claims.get(claim, ()) for claim in _claims(mark, text, findings)))
        with findings.at(record.file, record.line):
            for mark in sorted((kept.pop(key) for key in overruled - own.keys() if key in kept), key=repr):
                findings.note("conflict", f"it overrules the label {_describe(mark, record)}")
            for mark in (rejected.pop(key) for key in own if key in rejected):
                findings.note("conflict", f"it overrules the rejection of {_describe(mark, record)}")
        rejected |= {_label(mark, text): mark._replace(file=record.file) for mark in record.rejected}
        for key, mark in own.items():
            if kept.setdefault(key, mark) is mark:
                for claim in _claims(mark, text, findings):
                    claims[claim] = {other for other in claims.get(claim, ()) if other in kept} | {key}
    return records[0]._replace(
        text=text,
        triggers=list(kept.values()),
        reviewed=any(record.reviewed for record in records),
        fully_labelled=any(record.fully_labelled for record in records),
    )


def _describe(mark: Mark, later: MarkedText) -> str:
    place = f"line {mark.line}" if mark.file == later.file else f"{mark.file}:{mark.line}"
    return f"{mark.type!r:.60} for {mark.selected(later.text)!r:.60} on {place}"


def _label(mark: Mark, text: str) -> tuple[str, int, int]:
    """Return a mark's type, start and end, without a space that was selected along with the words."""
    start, end = mark.stretch
    return mark.type, start + text[start : start + 1].isspace(), end - text[end - 1 : end].isspace()


def _claims(mark: Mark, text: str, findings: Findings) -> Iterator[Hashable]:
    """Yield keys that conflicting marks share: those with the same ends, or of one type and overlapping."""
    name, start, end = _label(mark, text)
    if findings.keeps(name):
        yield start, end
        yield from ((name, offset) for offset in range(start, min(end, start + _MAX_OVERLAP)))


def note_empty_tail(texts: Sequence[MarkedText], findings: Findings) -> None:
    """Note a long run of texts without labels at a file's end, which perhaps nobody opened."""
    head = max((number for number, marked in enumerate(texts, start=1) if marked.triggers), default=0)
    empty_share = (1 + sum(not marked.triggers for marked in texts[:head])) / (2 + head)
    if head and (tail := len(texts) - head) >= _MIN_TAIL and empty_share**tail < _MAX_CHANCE:
        with findings.at(texts[head].file, texts[head].line):
            findings.note("empty_tail", f"the last {tail:,} of {len(texts):,} texts have no label")
