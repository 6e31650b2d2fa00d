"""Checks of the places that a sweep writes to. They leave nothing behind."""

import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from rich import filesize

from ced.files import write_bytes
from ced.sweeps.doctor.diagnosis import Finding
from ced.sweeps.storage.base import Disk
from ced.sweeps.storage.sweep_folder import Claim, SweepFolder

# About the features of MAVEN with bert-large, or a few hundred trials.
_MIN_FREE_BYTES = 2 * 10**9


def check_folder(folder: Path, fix: str) -> Finding:
    """Try what caches and runs rely on: writing and renaming."""
    with _made(folder), tempfile.TemporaryDirectory(dir=folder, prefix=".doctor-") as scratch:
        write_bytes(Path(scratch, "file"), bytes(2**20))
        free = shutil.disk_usage(scratch).free
    detail = f"{folder} can be written, and has {filesize.decimal(free)} free."
    return Finding("ok", detail) if free >= _MIN_FREE_BYTES else Finding("warning", f"{detail} {fix}")


def check_output(folder: SweepFolder, marker: Claim | None, fix: str) -> Finding:
    """`marker` is a file of the driver's, which a node that shares the folder can see."""
    if marker and not folder.shows(marker):
        return Finding(
            "failed",
            f"this node does not share {folder} with the driver. Give --out a folder that every node mounts "
            "at the same path, or s3://BUCKET/FOLDER.",
        )
    if isinstance(folder.storage, Disk):
        return check_folder(folder.storage.path, fix)
    with marked(folder):
        return Finding("ok", f"{folder} can be written.")


@contextmanager
def marked(folder: SweepFolder) -> Iterator[Claim]:
    """A file in the folder, like the one by which a sweep's nodes know that they share it."""
    storage, claim = folder.storage, Claim(wandb_group="", marker=f"drivers/doctor-{uuid.uuid4().hex}")
    with ExitStack() as stack:
        if isinstance(storage, Disk):
            stack.enter_context(_made(storage.path / "drivers"))
        storage.write(claim.marker, b"")
        stack.callback(storage.remove, claim.marker)
        yield claim


@contextmanager
def _made(folder: Path) -> Iterator[None]:
    """Make the folder, and afterwards remove whatever part of its path is new and still empty."""
    new = [path for path in (folder, *folder.parents) if not path.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    finally:
        for path in new:
            with suppress(OSError):
                path.rmdir()
