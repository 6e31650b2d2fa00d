"""The files of an exported model, and the manifest that describes them."""

import zlib
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel

from ced.data.conventions import Conventions
from ced.errors import UserError
from ced.files import Json
from ced.manifests import Record, parse_record, write_checked
from ced.training import migrate

EXPORT_MANIFEST = "export.json"

EXPORT_FORMAT = 2
ENCODER, WEIGHTS, HEAD, TOKENIZER = "encoder.onnx", "encoder.weights", "head.onnx", "tokenizer.json"
REQUIREMENTS = "requirements.txt"
_CHECKED = (ENCODER, WEIGHTS, HEAD, TOKENIZER)
FILES = (*_CHECKED, REQUIREMENTS, EXPORT_MANIFEST)


class Description(BaseModel):
    """All that it takes to turn text into candidates, and their logits into events."""

    classes: list[str]
    conventions: Conventions
    # The lines of its `Confidence`.
    confidence: list[tuple[float, float]]
    # The value of data.candidates.
    rule: str
    # The training corpus's `corpus_id`.
    trained_on: str | None


class Framing(BaseModel):
    """How words become the encoder's input, as in its `Recipe`. `room` is the most pieces of a window."""

    word_prefix: str
    start: int
    end: int
    unknown: int
    room: int


class ExportManifest(Description, Record, extra="forbid"):
    format: int
    precision: str
    framing: Framing
    crc32: dict[str, int]

    checked_since = 2

    @classmethod
    def migrated(cls, stored: Json) -> Json:
        return migrate.export_manifest(stored)

    def model_post_init(self, _: object) -> None:
        self.conventions.require_openings(self.classes)


def write_manifest(folder: Path, description: Description, framing: Framing, precision: str) -> None:
    manifest = ExportManifest(
        format=EXPORT_FORMAT,
        precision=precision,
        framing=framing,
        crc32={name: _checksum(folder / name) for name in _CHECKED},
        **dict(_without_removed_types(description)),
    )
    write_checked(folder / EXPORT_MANIFEST, manifest)


def read_manifest(folder: Path) -> ExportManifest:
    path = folder / EXPORT_MANIFEST
    _, manifest = parse_record(path.read_bytes(), path, ExportManifest, EXPORT_FORMAT)
    for name in _CHECKED:
        if not (folder / name).is_file() or manifest.crc32.get(name) != _checksum(folder / name):
            raise UserError(f"{folder / name}: this file is damaged or missing. Copy or export it again.")
    return manifest


def _without_removed_types(description: Description) -> Description:
    """Blank the names of removed types' classes, which keep their numbers, and drop the counts."""
    classes, conventions = description.classes, description.conventions
    numbers = conventions.type_numbers(classes)[1:]
    classes = [name if number else "" for name, number in zip(classes, numbers, strict=True)]
    shown_as = {name: shown for name, shown in conventions.shown_as.items() if shown}
    names = {*classes, *shown_as.values()}
    type_ids = {name: number for name, number in conventions.type_ids.items() if name in names}
    conventions = replace(conventions, shown_as=shown_as | {"": None}, type_ids=type_ids, mentions={})
    return description.model_copy(update={"classes": classes, "conventions": conventions})


def _checksum(path: Path) -> int:
    """Compute a file's CRC-32, which shows a broken copy and is quick enough for every start."""
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            checksum = zlib.crc32(block, checksum)
    return checksum
