"""Folders, archives, compressed files and workbooks as one tree. Nothing is unpacked onto a disk."""

import bz2
import gzip
import io
import lzma
import os
import tarfile
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path, PurePath
from typing import IO, Any

from ced.data.readers.workbooks import WORKBOOK_SUFFIXES, read_sheets
from ced.errors import UserError, first_line
from ced.files import decode_text

# Of one archive or compressed file, with all that is packed within it.
MAX_UNPACKED_BYTES = 1_000_000_000
MAX_DEPTH = 50
_COMPRESSIONS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".tgz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
}
# zipfile raises RuntimeError for a password or an unknown compression, and ValueError for a wrong offset.
_DAMAGE = (
    OSError,
    EOFError,
    RuntimeError,
    ValueError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    tarfile.TarError,
)
# Editors' copies, the resource forks that macOS adds to a zip, and the lock of a workbook that is open.
_HIDDEN = (".", "__MACOSX", "~$")
_LFS_POINTER = b"version https://git-lfs.github.com/"

Opener = Callable[[], AbstractContextManager[IO[bytes]]]


@dataclass
class _Allowance:
    """What the outermost archive or compressed file may still unpack to."""

    path: Path
    used: int = 0

    def take(self, size: int) -> None:
        self.used += size
        if self.used > MAX_UNPACKED_BYTES:
            raise UserError(
                f"{self.path} unpacks to over {MAX_UNPACKED_BYTES:,} bytes, which is the limit. Unpack it "
                "yourself, and give what it holds."
            )


@dataclass(eq=False)
class Node:
    """A file or a folder. An archive is a folder, and so is a workbook, whose files are its sheets."""

    # As messages name it, such as corpus.zip/data/train.jsonl.gz.
    path: Path
    # Without the suffix of an archive or a compression.
    name: str
    parent: "Node | None" = field(repr=False)
    opener: Opener | None = None
    lister: Callable[["Node"], Iterable["Node"]] | None = None
    # Whether it is itself an archive, a compressed file or a workbook.
    is_packed: bool = False
    is_link: bool = False
    # A sheet's rows, each as a line of CSV.
    rows: list[str] | None = field(default=None, repr=False)
    is_hidden: bool = False

    @property
    def is_folder(self) -> bool:
        return self.lister is not None

    @property
    def is_pipe(self) -> bool:
        """Whether it can be read only once."""
        return self.path.exists() and not (self.path.is_file() or self.path.is_dir())

    @property
    def is_workbook(self) -> bool:
        return self.is_packed and self.suffix in WORKBOOK_SUFFIXES

    @cached_property
    def stem(self) -> str:
        return (
            self.name if self.is_folder and not self.is_workbook else self.name[: -len(self.suffix) or None]
        )

    @cached_property
    def suffix(self) -> str:
        return PurePath(self.name).suffix.lower()

    @cached_property
    def children(self) -> list["Node"]:
        """Those of a folder or an archive in the order of their names, and a workbook's in its own."""
        found = self.lister(self) if self.lister else ()
        return sorted(found, key=lambda child: "" if child.rows else child.path.name)

    def files(self) -> Iterator["Node"]:
        """Yield the files at any depth, without entering an archive, a workbook or a link."""
        for child in self.children:
            if not child.is_folder:
                yield child
            elif not (child.is_packed or child.is_link):
                yield from child.files()

    def beside(self, suffix: str) -> "Node | None":
        """Return the file next to this one that has its stem and this suffix."""
        return self.parent._files_by_name.get((self.stem, suffix)) if self.parent else None

    @cached_property
    def _files_by_name(self) -> dict[tuple[str, str], "Node"]:
        return {(own.stem, own.suffix): own for own in reversed(self.children) if not own.is_folder}

    def open(self) -> AbstractContextManager[IO[bytes]]:
        return self.opener() if self.opener else io.BytesIO("".join(self.rows or ()).encode())

    def lines(self) -> Iterator[bytes]:
        with self.open() as stream:
            yield from stream

    def read_bytes(self, limit: int = -1) -> bytes:
        with self.open() as stream:
            return stream.read(limit)

    def read_text(self, verbatim: bool = False) -> str:
        return decode_text(self.read_bytes(), self.path, verbatim)


def locate(path: Path) -> Node | None:
    """Return the node at a path, which may lead into an archive, as in corpus.zip/en or labels.xlsx/March."""
    if path.exists():
        return _on_disk(path, Node(path.parent, path.parent.name, None, lister=_disk_children))
    parent = locate(path.parent) if path.parent != path else None
    return next((child for child in parent.children if child.path == path), None) if parent else None


def common_folder(files: Iterable[Node]) -> Path:
    return Path(os.path.commonpath([file.path.parent for file in files]))


def refuse_pointer(file: Node) -> None:
    if file.read_bytes(len(_LFS_POINTER)) == _LFS_POINTER:
        raise UserError(f"{file.path} is only a pointer of Git LFS. Fetch the file with `git lfs pull`.")


def _on_disk(path: Path, parent: Node) -> Node:
    if path.is_dir():
        return Node(path, path.name, parent, lister=_disk_children, is_link=path.is_symlink())
    return _file(path, parent, lambda: path.open("rb"), _Allowance(path))


def _disk_children(folder: Node) -> Iterator[Node]:
    for path in folder.path.iterdir():
        if not path.name.startswith(_HIDDEN) and (path.is_file() or (path.is_dir() and not _is_loop(path))):
            yield _on_disk(path, folder)


def _is_loop(path: Path) -> bool:
    return path.is_symlink() and any(above.resolve().is_relative_to(path.resolve()) for above in path.parents)


def _file(path: Path, parent: Node, opener: Opener, allowance: _Allowance) -> Node:
    """Make the node that a file's suffixes call for."""
    name = PurePath(path.name)
    if decompress := _COMPRESSIONS.get(suffix := name.suffix.lower()):
        opener = _Decompressed(path, opener, decompress, allowance)
        name = name.with_suffix(".tar" if suffix == ".tgz" else "")
    file = Node(path, name.name, parent, opener, is_packed=bool(decompress))
    if file.suffix in WORKBOOK_SUFFIXES:
        return Node(path, name.name, parent, lister=partial(_sheets, file, allowance), is_packed=True)
    if members := {".zip": _zip_members, ".tar": _tar_members}.get(file.suffix):
        return Node(
            path, name.stem, parent, lister=partial(_unpacked, file, members, allowance), is_packed=True
        )
    return file


@contextmanager
def _unpacking(path: Path) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise UserError(
            f"{path} cannot be unpacked ({first_line(error):.200}). It may be cut short, locked, or one of "
            "several parts. Unpack it yourself, and give what it holds."
        ) from None


@dataclass
class _Decompressed:
    """Opens a compressed file, once a first pass has shown that it is whole and within the limit."""

    path: Path
    opener: Opener
    decompress: Callable[[IO[bytes]], Any]
    allowance: _Allowance
    is_measured: bool = False

    @contextmanager
    def __call__(self) -> Iterator[IO[bytes]]:
        if not self.is_measured:
            refuse_pointer(Node(self.path, self.path.name, None, self.opener))
            with _unpacking(self.path), self.opener() as packed, self.decompress(packed) as stream:
                while chunk := stream.read(1 << 20):
                    self.allowance.take(len(chunk))
            self.is_measured = True
        with self.opener() as packed, self.decompress(packed) as stream:
            yield stream


Members = dict[tuple[str, ...], Opener]


def _unpacked(
    file: Node, members: Callable[[Node, _Allowance], dict[str, Opener]], allowance: _Allowance, folder: Node
) -> Iterator[Node]:
    refuse_pointer(file)
    with _unpacking(file.path):
        found = members(file, allowance)
    by_parts = {
        tuple(part for part in name.replace("\\", "/").split("/") if part not in ("", ".", "..")): opener
        for name, opener in found.items()
    }
    if len(file.path.relative_to(allowance.path).parts) + max(map(len, by_parts), default=0) > MAX_DEPTH:
        raise UserError(
            f"{allowance.path} nests over {MAX_DEPTH} folders or archives. Pack it again with fewer."
        )
    return _archive_children(by_parts, allowance, folder)


def _archive_children(members: Members, allowance: _Allowance, folder: Node) -> Iterator[Node]:
    below = defaultdict[str, Members](dict)
    for parts, opener in members.items():
        if parts and not parts[0].startswith(_HIDDEN):
            if parts[1:]:
                below[parts[0]][parts[1:]] = opener
            else:
                yield _file(folder.path / parts[0], folder, opener, allowance)
    for name, own in below.items():
        yield Node(folder.path / name, name, folder, lister=partial(_archive_children, own, allowance))


def _zip_members(file: Node, allowance: _Allowance) -> dict[str, Opener]:
    archive = zipfile.ZipFile(
        file.path if file.path.is_file() and not file.is_packed else io.BytesIO(file.read_bytes())
    )
    allowance.take(sum(member.file_size for member in archive.infolist()))  # zipfile reads no more than this.

    @contextmanager
    def opened(member: zipfile.ZipInfo) -> Iterator[IO[bytes]]:
        with _unpacking(file.path), archive.open(member.filename) as stream:
            content = stream.read(member.file_size + 1)
        yield io.BytesIO(content)

    return {
        own.filename: partial(opened, own)
        for own in archive.infolist()
        if not own.filename.endswith(("/", "\\"))
    }


def _tar_members(file: Node, allowance: _Allowance) -> dict[str, Opener]:
    """Read all members at once, as a compressed tar can be read only from its start."""
    members: dict[str, Opener] = {}
    with file.open() as stream, tarfile.open(fileobj=stream, mode="r:") as archive:
        for member in archive:
            if member.issym() or member.islnk():
                members[member.name] = partial(_refuse_link, file.path / member.name.lstrip("/"))
            elif member.isfile() and (content := archive.extractfile(member)):
                allowance.take(0 if file.is_packed and not member.issparse() else member.size)
                members[member.name] = partial(io.BytesIO, content.read())
    return members


def _refuse_link(path: Path) -> IO[bytes]:
    raise UserError(f"{path} is a link. Unpack the archive yourself, or pack the file in the link's place.")


def _sheets(file: Node, allowance: _Allowance, workbook: Node) -> Iterator[Node]:
    refuse_pointer(file)
    if zipfile.is_zipfile(content := io.BytesIO(file.read_bytes())):
        with _unpacking(file.path), zipfile.ZipFile(content) as archive:
            allowance.take(sum(member.file_size for member in archive.infolist()))
    for name, rows, is_hidden in read_sheets(content.getvalue(), file.path):
        yield Node(
            file.path / name.replace("/", "_"), f"{name}.csv", workbook, rows=rows, is_hidden=is_hidden
        )
