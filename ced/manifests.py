"""The JSON file that describes a model or an export. It carries a checksum of its own content."""

from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from ced.errors import DamagedFile
from ced.files import Json, digest, parse_versioned, write_json

M = TypeVar("M", bound=BaseModel)


def write_checked(path: Path, manifest: BaseModel) -> None:
    content = manifest.model_dump(mode="json")
    write_json(path, content | {"checksum": digest(content)})


def read_checked(path: Path, kind: type[M], newest_format: int, checked_since: int) -> M:
    """Formats before `checked_since` have no checksum, so only their keys and values are checked."""
    content = parse_versioned(path.read_bytes() if path.exists() else b"", path, newest_format)
    checksum = content.pop("checksum", None)
    if (checksum or content["format"] >= checked_since) and checksum != digest(content):
        raise DamagedFile(f"{path}: this file is damaged or edited: its checksum is wrong. Restore it.")
    try:
        return kind.model_validate(content)
    except ValidationError as error:
        key = ".".join(map(str, error.errors()[0]["loc"][:3])) or "its types"
        raise DamagedFile(
            f"{path}: this file is damaged at '{key}', or from a later release. Restore it, or upgrade ced."
        ) from None


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


R = TypeVar("R", bound=Record)


def parse_record(
    content: bytes, location: Path | str, kind: type[R], newest_format: int = 1
) -> tuple[Json, R]:
    """All of a file's content, and the part that `kind` describes. Raises `DamagedFile` if that is amiss."""
    stored = parse_versioned(content, location, newest_format)
    try:
        return stored, kind.model_validate(stored)
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"][:3])) or "its content"
        raise DamagedFile(
            f"{location}: this file is damaged, or from a newer ced ({place}: {fault['msg']}). Restore it."
        ) from None
