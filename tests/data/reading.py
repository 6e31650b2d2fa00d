"""What a file is read as, in a form that is short to write down."""

from ced.data.readers.flaws import Findings, ReadOptions
from ced.data.readers.reader import read_sentences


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
