"""From the files of one split to sentences, in whichever container and format they are."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from ced.data.readers.arrow import ARROW_SUFFIXES, with_names
from ced.data.readers.brat import BRAT_SUFFIXES, has_event_lines, read_brat
from ced.data.readers.conll import has_tags, holds_only_words, read_conll
from ced.data.readers.containers import Node, common_folder, locate
from ced.data.readers.copies import joined_files
from ced.data.readers.detection import DOCCANO, KNOWN_FORMATS, SPREADSHEET, wrong_format
from ced.data.readers.flaws import Findings, location
from ced.data.readers.json_records import read_lines
from ced.data.readers.marks import marked_sentences
from ced.data.readers.parsing import Parsed, parse_records
from ced.data.readers.records import TAGGED_SUFFIXES, UNREAD_SUFFIXES, is_json, open_records
from ced.data.readers.repeats import joined_texts, note_empty_tail
from ced.data.readers.split_files import Split, Splits, as_one_split
from ced.data.readers.split_names import is_generic
from ced.data.readers.spreadsheet import holds_only_text
from ced.data.sentence import Sentence, means_no_event
from ced.errors import UserError


def read_sentences(source: Split | Path, findings: Findings | None = None) -> list[Sentence]:
    """Read a split. A path is taken for one split, whatever the names within it."""
    findings = findings or Findings()
    if isinstance(source, Path):
        if not (node := locate(source)):
            raise UserError(f"there is no file {source}. Check the path.")
        source = as_one_split(node)
    findings.home = source.home.path
    with findings.of_split():
        read = _read(source, findings) if source.files else ()
        if findings.options.types is not None:
            read = (sentence.with_only(findings.keeps) for sentence in read)
        ordered = [_in_order(_with_denials(sentence, source.path)) for sentence in read]
    if not ordered:
        raise UserError(f"{location(source.path)}: this holds no sentence. Fill it or remove it.")
    findings.left_out.update(name for sentence in ordered for _, name in sentence.left_out)
    return ordered


def has_blind_test(splits: Splits) -> bool:
    """Whether the test split's labels are withheld, as in shared tasks. JSON records show it themselves."""
    train, test = splits.get("train"), splits.get("test")
    if not (train and test and test.files):
        return False
    if not _is_brat(test.files[0]):
        return all(map(_holds_only_text, test.files))
    if test.path == test.files[0].path:
        return False
    if not any(file.read_text().strip() for file in test.files):
        return True
    return not has_event_lines(test.files) and has_event_lines(filter(_is_brat, train.files))


def _holds_only_text(file: Node) -> bool:
    if file.suffix in ARROW_SUFFIXES or is_json(file):
        return False
    return holds_only_text(file) or (file.suffix != ".csv" and holds_only_words(read_lines(file)))


def _is_brat(file: Node) -> bool:
    return file.suffix in BRAT_SUFFIXES


def _read(split: Split, findings: Findings) -> Iterable[Sentence]:
    files = split.files
    folder = common_folder(files)
    names = [file.path.relative_to(folder) for file in files]
    _require_one_kind(files, ["brat" if _is_brat(file) else "records" for file in files])
    if _is_brat(files[0]):
        if findings.options.format not in ("auto", "brat"):
            raise wrong_format(split.path, "brat", findings)
        return read_brat(dict(zip(files, names, strict=True)), split.path, findings)
    parsed = [_parse(file, split, findings) for file in files]
    if not files[1:]:
        return _sentences(parsed, findings, is_one_file=True)
    filled = {file: own for file, own in zip(files, parsed, strict=True) if own.sentences or own.texts}
    _require_one_kind(list(filled), list(map(_kind, filled.values())))
    if split.is_sharded:
        findings.explain(split.path, f"its {len(files)} shards are read as one file.")
        return _sentences(parsed, findings, is_one_file=True)
    findings.explain(split.path, f"its {len(files)} files are read as one, and the labels of a text add up.")
    if any(own.sentences for own in parsed):
        return joined_files(dict(zip((file.path for file in files), parsed, strict=True)), folder, findings)
    for name, own in zip(names, parsed, strict=True):  # Each file may number its texts from 1.
        own.texts[:] = [
            text._replace(document=text.document and f"{name}/{text.document}") for text in own.texts
        ]
    return _sentences(parsed, findings, is_one_file=False)


def _kind(parsed: Parsed) -> str:
    if parsed.texts:
        return "raw text"
    return "labelled words" if parsed.sentences[0].labelled else "words without labels"


def _require_one_kind(files: list[Node], kinds: list[str]) -> None:
    for file, kind in zip(files, kinds, strict=True):
        if kind != kinds[0]:
            raise UserError(
                f"{files[0].path} holds {kinds[0]} and {file.path} holds {kind}, so they cannot be read "
                "as one. Move one away, or give one file."
            )


def _parse(file: Node, split: Split, findings: Findings) -> Parsed:
    if (records := open_records(file, findings)) is not None:
        if keeps := split.keeps:
            records = (own for own in records if keeps(own[1]))
        if split.class_names:
            records = ((line, with_names(record, split.class_names)) for line, record in records)
        return parse_records(file.path, records, findings)
    wanted = findings.options.format
    if file.suffix not in UNREAD_SUFFIXES:
        lines = read_lines(file)
        if (
            wanted == "conll"
            or file.suffix in TAGGED_SUFFIXES
            or has_tags(lines)
            or not any(map(str.strip, lines))
        ):
            if wanted not in ("auto", "conll"):
                raise wrong_format(file.path, "CoNLL", findings)
            is_batch = split.is_sharded or (is_generic(file.name) and not split.numbers_documents)
            is_document = split.has_document_files and not is_batch
            read = list(read_conll(file.path, lines, findings))
            unnamed = all(own.document == findings.document_at(file.path, line) for line, own in read)
            return Parsed(
                None, [own for _, own in read], [], [line for line, _ in read], is_document and unnamed
            )
    raise UserError(f"{file.path}: this file is in no known format. {KNOWN_FORMATS}")


def _sentences(files: list[Parsed], findings: Findings, is_one_file: bool) -> Iterator[Sentence]:
    for own in files:
        whole = own.sentences[0].document if own.is_one_document and own.sentences else None
        yield from (replace(s, document=whole) for s in own.sentences) if whole else own.sentences
    texts = joined_texts([text for own in files for text in own.texts], findings, is_one_file)
    if all(own.format in (DOCCANO, SPREADSHEET) for own in files):
        note_empty_tail(texts, findings)
    for text in texts:
        yield from marked_sentences(text, findings)


def _with_denials(sentence: Sentence, path: Path) -> Sentence:
    """Move the spans of the type "no event" from the sentence's triggers to `denied`."""
    if not (denied := {span for span, name in sentence.triggers if means_no_event(name)}):
        return sentence
    triggers = tuple(trigger for trigger in sentence.triggers if not means_no_event(trigger.type))
    for span, name in triggers:
        if span in denied:
            raise UserError(
                f"{location(path)}: in the document {sentence.document!r:.60}, "
                f"{span.text(sentence.words)!r:.60} is labelled both {name!r:.60} and no event. Remove one."
            )
    return replace(sentence, triggers=triggers, denied=tuple(sorted(denied)))


def _in_order(sentence: Sentence) -> Sentence:
    """Sort a sentence's spans, which each format lists in its own order."""
    triggers, negatives = (
        tuple(sorted(sentence.triggers)),
        sentence.negatives and tuple(sorted(sentence.negatives)),
    )
    if (triggers, negatives) == (sentence.triggers, sentence.negatives):
        return sentence
    return replace(sentence, triggers=triggers, negatives=negatives)
