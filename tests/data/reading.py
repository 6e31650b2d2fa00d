"""What a file is read as, in a form that is short to write down."""

from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import pytest

from ced.data.inspection import inspect_corpus
from ced.data.readers.flaws import Findings, ReadOptions
from ced.data.readers.reader import read_sentences
from ced.deployment.predict.inputs import read_documents


def saved(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def read(path, **options):
    """Each sentence's text followed by its triggers and types, and each flaw's line and kind."""
    findings = Findings(options=ReadOptions(**options))
    sentences = read_sentences(path, findings)
    found = [(s.text, *(f"{span.text(s.words)}={name}" for span, name in s.triggers)) for s in sentences]
    return found, [(flaw.line, flaw.kind) for flaw in findings.flaws]


def texts(source):
    return [document["text"] for document in read_documents(source)]


def zipped(path, members):
    """Write a zip of a folder, or of contents by name."""
    if isinstance(members, Path):
        files = (file for file in members.rglob("*") if file.is_file())
        members = {file.relative_to(members.parent).as_posix(): file.read_bytes() for file in files}
    path.parent.mkdir(parents=True, exist_ok=True)
    with ZipFile(path, "w", ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def workbook(path, merged=(), **sheets):
    book = pytest.importorskip("openpyxl").Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for cells in merged:
            sheet.merge_cells(cells)
    path.parent.mkdir(parents=True, exist_ok=True)
    book.save(path)
    return path


def summary(path, **options):
    """Each split's documents, sentences and mentions, and the name and kind of each flaw."""
    report = inspect_corpus(path, "content_words", ReadOptions(**options), fills_splits=False)
    counts = {
        name: (own["documents"], own["sentences"], own["mentions"]) for name, own in report["splits"].items()
    }
    assert not report["shared_documents"]
    return counts, [(Path(flaw["file"]).name, flaw["kind"]) for flaw in report["flaws"]]
