"""The files of an exported model, and the manifest that describes them."""

import zlib
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ced.data.conventions import Conventions
from ced.errors import UserError
from ced.files import read_versioned, write_json
from ced.model.confidence import Confidence
from ced.serving.scorer import EXPORT_MANIFEST, Description

EXPORT_FORMAT = 1
ENCODER, WEIGHTS, HEAD, TOKENIZER = "encoder.onnx", "encoder.weights", "head.onnx", "tokenizer.json"
REQUIREMENTS = "requirements.txt"
_CHECKED = (ENCODER, WEIGHTS, HEAD, TOKENIZER)
FILES = (*_CHECKED, REQUIREMENTS, EXPORT_MANIFEST)


class Framing(NamedTuple):
    """How words become the encoder's input, as in its `Recipe`. `room` is the most pieces of a window."""

    word_prefix: str
    start: int
    end: int
    unknown: int
    room: int


def write_manifest(folder: Path, description: Description, framing: Framing, precision: str) -> None:
    manifest = {
        "format": EXPORT_FORMAT,
        "precision": precision,
        "classes": description.classes,
        "conventions": asdict(description.conventions),
        "confidence": description.confidence.lines.tolist(),
        "rule": description.rule,
        "trained_on": description.trained_on and str(description.trained_on),
        "framing": framing._asdict(),
        "crc32": {name: _checksum(folder / name) for name in _CHECKED},
    }
    write_json(folder / EXPORT_MANIFEST, manifest)


def read_manifest(folder: Path) -> tuple[Description, Framing]:
    manifest = read_versioned(folder / EXPORT_MANIFEST, EXPORT_FORMAT)
    try:
        for name in _CHECKED:
            if not (folder / name).is_file() or manifest["crc32"][name] != _checksum(folder / name):
                raise UserError(f"{folder / name}: this file is damaged or missing. Copy or export it again.")
        stored, trained_on = manifest["conventions"], manifest["trained_on"]
        words = {"phrases": tuple(map(tuple, stored["phrases"])), "other_words": tuple(stored["other_words"])}
        description = Description(
            manifest["classes"],
            Conventions(**stored | words),
            Confidence(np.array(manifest["confidence"], float).reshape(1 + len(manifest["classes"]), 2)),
            manifest["rule"],
            trained_on and Path(trained_on),
        )
        return description, Framing(**manifest["framing"])
    except (KeyError, TypeError, ValueError):
        raise UserError(
            f"{folder / EXPORT_MANIFEST}: this file is damaged. Export the model again."
        ) from None


def _checksum(path: Path) -> int:
    """It guards against a broken copy, and is quick enough for every start."""
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            checksum = zlib.crc32(block, checksum)
    return checksum
