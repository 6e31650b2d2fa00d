"""Reading and writing the JSON files that describe a model, an export, a run or a sweep."""

import json
from pathlib import Path
from typing import ClassVar, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from ced.errors import DamagedFile, NewerFormat
from ced.files import Json, digest, write_json


class Record(BaseModel):
    """The keys that a stored JSON file must have. The file also has a `format` number."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)
    # The first format in which the file has a checksum, if it ever has one.
    checked_since: ClassVar[int | None] = None

    @classmethod
    def migrated(cls, stored: Json) -> Json:
        """Return a file's content as this release would have written it."""
        return stored


R = TypeVar("R", bound=Record)


def write_checked(path: Path, record: Record) -> None:
    content = record.model_dump(mode="json")
    write_json(path, content | {"checksum": digest(content)})


def parse_record(
    content: bytes, location: Path | str, kind: type[R], newest_format: int = 1
) -> tuple[Json, R]:
    """Check and migrate a file's content. Returns all of it, and the part that `kind` describes."""
    try:
        stored = json.loads(content)
        is_newer = stored["format"] > newest_format
    except (ValueError, KeyError, TypeError, RecursionError):
        raise DamagedFile(
            f"{location}: this file is damaged or was not written by ced. Restore it, or use another folder."
        ) from None
    if is_newer:
        raise NewerFormat(
            f"{location}: its format {stored['format']} is newer than this release's ({newest_format}). "
            "Upgrade ced to open it."
        )
    if kind.checked_since:
        checksum = stored.pop("checksum", None)
        if (checksum or stored["format"] >= kind.checked_since) and checksum != digest(stored):
            raise DamagedFile(
                f"{location}: this file is damaged or edited: its checksum is wrong. Restore it."
            )
    try:
        return (stored := kind.migrated(stored)), kind.model_validate(stored)
    except ValidationError as error:
        fault = error.errors()[0]
        key = ".".join(map(str, fault["loc"][:3])) or "its content"
        # Pydantic words an unknown key of a dataclass, such as the settings, as a mistake in a call.
        is_unknown = fault["type"] == "unexpected_keyword_argument"
        reason = "Extra inputs are not permitted" if is_unknown else fault["msg"]
        raise DamagedFile(
            f"{location}: this file is damaged at '{key}' ({reason}), or from a newer ced. Restore it, "
            "or upgrade ced."
        ) from None
