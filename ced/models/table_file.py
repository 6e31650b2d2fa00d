"""A cached table's file: a .npy array, followed by its checksums and its description.

They share one file so that one rename puts them all in place. After the array come a CRC-32 for each block of
rows, the description as JSON, the lengths of the two, and a CRC-32 of all that is not the array's data.
"""

import fcntl
import json
import os
import re
import struct
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

_BYTES_PER_BLOCK = 65536
# NumPy pads the header of every table to this length.
_HEADER_BYTES = 128
_HEADER = re.compile(rb"'descr': '([<>]f[24])'.*'shape': \((\d+), (\d+)\)")
_LENGTHS, _CHECKSUM = struct.Struct("<QQ"), struct.Struct("<I")


class DamagedTable(Exception):
    """The message says what is wrong with the file."""


class TableFile:
    """Opening one checks all but the rows, and reads none of them. `check` checks a block of rows."""

    def __init__(self, path: Path):
        self.path, self._file = path, path.open("rb")
        try:
            self._checksums, self.description = read_trailer(self._file)
            self._file.seek(0)
            shape, dtype = _read_header(self._file)
            self.rows = np.memmap(self._file, dtype, "r", _HEADER_BYTES, shape)
        except BaseException:
            self._file.close()
            raise
        # This tells `ced cache --clear` that the table is in use. A disk with no locks can still serve.
        with suppress(OSError):
            fcntl.lockf(self._file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        self.rows_per_block, self.blocks = _rows_per_block(self.rows), len(self._checksums)
        self._plain = np.asarray(self.rows)  # Slicing a memmap takes several times as long.

    def check(self, block: int) -> None:
        start = block * self.rows_per_block
        if zlib.crc32(self._plain[start : start + self.rows_per_block].data) != self._checksums[block]:
            raise DamagedTable(f"its rows from {start} on are not those that were written")

    def __del__(self) -> None:
        if hasattr(self, "_file"):  # The file may not have opened.
            self._file.close()


def append_trailer(path: Path, table: np.ndarray, description: dict[str, Any]) -> None:
    """Complete the .npy file that holds `table`."""
    step = _rows_per_block(table)
    checksums = [zlib.crc32(table[start : start + step].data) for start in range(0, len(table), step)]
    parts = np.array(checksums, "<u4").tobytes(), json.dumps(description).encode()
    trailer = b"".join(parts) + _LENGTHS.pack(*map(len, parts))
    with path.open("r+b") as file:
        header = file.read(_HEADER_BYTES)
        file.seek(0, os.SEEK_END)
        file.write(trailer + _CHECKSUM.pack(zlib.crc32(header + trailer)))


def read_trailer(file: BinaryIO) -> tuple[np.ndarray, dict[str, Any]]:
    """The blocks' checksums, and the description."""
    end_of_rows = _end_of_rows(file)
    length = file.seek(0, os.SEEK_END) - end_of_rows
    if length < _LENGTHS.size + _CHECKSUM.size:
        raise DamagedTable("it is cut short")
    file.seek(-_LENGTHS.size - _CHECKSUM.size, os.SEEK_END)
    of_checksums, of_description = _LENGTHS.unpack(file.read(_LENGTHS.size))
    (checksum,) = _CHECKSUM.unpack(file.read())
    if length != of_checksums + of_description + _LENGTHS.size + _CHECKSUM.size:
        raise DamagedTable("its length is not the one that it records")
    file.seek(0)
    header = file.read(_HEADER_BYTES)
    file.seek(end_of_rows)
    trailer = file.read(length - _CHECKSUM.size)
    if zlib.crc32(header + trailer) != checksum:
        raise DamagedTable("its header or its checksums are not those that were written")
    return np.frombuffer(trailer[:of_checksums], "<u4"), json.loads(trailer[of_checksums : -_LENGTHS.size])


def is_bare_array(file: BinaryIO) -> bool:
    """The first release wrote the array alone."""
    with suppress(DamagedTable):
        return _end_of_rows(file) == file.seek(0, os.SEEK_END)
    return False


def _end_of_rows(file: BinaryIO) -> int:
    file.seek(0)
    (rows, width), dtype = _read_header(file)
    return _HEADER_BYTES + rows * width * dtype.itemsize


def _read_header(file: BinaryIO) -> tuple[tuple[int, int], np.dtype]:
    # NumPy's own reader evaluates the header, and a damaged one can make that raise nearly anything.
    if not (found := _HEADER.search(file.read(_HEADER_BYTES))):
        raise DamagedTable("its header cannot be read")
    return (int(found[2]), int(found[3])), np.dtype(found[1].decode())


def _rows_per_block(table: np.ndarray) -> int:
    return max(1, _BYTES_PER_BLOCK // table.strides[0])


class CheckedTable:
    """Indexed like a read-only array. A block of rows is checked when this process first reads from it.

    So opening a table reads none of it, and damage is found even where the file's size and times hide it.
    `repair` is given the damage, and returns a file that is whole.
    """

    def __init__(self, file: TableFile, repair: Callable[[DamagedTable], TableFile]):
        self._file, self._repair = file, repair
        self.path = file.path
        self.shape, self.dtype, self.nbytes = file.rows.shape, file.rows.dtype, file.rows.nbytes
        self._block_of_row = np.arange(len(self), dtype=np.int32) // file.rows_per_block
        self._is_checked, self._unchecked = np.zeros(file.blocks, dtype=bool), file.blocks

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> np.ndarray:
        if self._unchecked:
            self._check(self._block_of_row[index[0] if isinstance(index, tuple) else index])
        return self._file.rows[index]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self[:], dtype=dtype, copy=copy)

    def _check(self, blocks: np.ndarray) -> None:
        if (is_checked := self._is_checked[blocks]).all():
            return
        new = np.unique(blocks[~is_checked])
        try:
            for block in new.tolist():
                self._file.check(block)
            self._is_checked[new] = True
        except DamagedTable as damage:
            self._file = self._repair(damage)
            self._is_checked[:] = True
        self._unchecked = int(np.count_nonzero(~self._is_checked))
