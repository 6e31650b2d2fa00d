"""A cached table's file, in the safetensors format, which is read through a memory map.

It holds the tensors `checksums` and `rows`, and a description as metadata. There is a CRC-32 for each block
of rows, and a last one for the description and the shape.
"""

import fcntl
import json
import os
import weakref
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from ced.files import Json

_BYTES_PER_BLOCK = 65536


class DamagedTable(Exception):
    """The message says what is wrong with the file."""


@contextmanager
def new_table(path: Path, shape: tuple[int, int], dtype: np.dtype, description: Json) -> Iterator[np.ndarray]:
    """Yield the rows of a new file for the caller to fill, and then write their checksums.

    The header is written here because safetensors saves only whole arrays, and a table may not fit in memory.
    """
    step, text = _rows_per_block(shape, dtype), json.dumps(description)
    starts, kind = range(0, shape[0], step), f"F{8 * dtype.itemsize}"
    first = 4 * (len(starts) + 1)
    end = first + shape[0] * shape[1] * dtype.itemsize
    tensors = {
        "checksums": {"dtype": "U32", "shape": [len(starts) + 1], "data_offsets": [0, first]},
        "rows": {"dtype": kind, "shape": shape, "data_offsets": [first, end]},
    }
    header = json.dumps({"__metadata__": {"description": text}, **tensors}).encode()
    header += b" " * (-(8 + len(header) + first) % 64)  # The rows are aligned.
    with path.open("w+b") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        file.truncate(8 + len(header) + end)
        if hasattr(os, "posix_fallocate"):  # Behind a memory map, a full disk would be a SIGBUS.
            os.posix_fallocate(file.fileno(), 0, 8 + len(header) + end)
        # The caller syncs the file. `rows.flush()` would hold the GIL, and stop the lease's heartbeat.
        yield (rows := np.memmap(file, dtype, "r+", 8 + len(header) + first, shape))
        checksums = [zlib.crc32(rows[start : start + step].data) for start in starts]
        file.seek(8 + len(header))
        file.write(np.array([*checksums, _checksum_of(text, kind, shape)], "<u4").tobytes())


def read_header(path: Path) -> tuple[Json, tuple[int, ...], np.dtype, np.ndarray]:
    """Return the description, the rows' shape and type, and the blocks' checksums. No row is read."""
    try:
        with safe_open(path, "numpy") as file:
            text, checksums = (file.metadata() or {}).get("description", ""), file.get_tensor("checksums")
            kind, shape = file.get_slice("rows").get_dtype(), tuple(file.get_slice("rows").get_shape())
    except SafetensorError as error:
        raise DamagedTable(f"it cannot be opened ({error})") from None
    if checksums.dtype != np.uint32 or checksums[-1:].tolist() != [_checksum_of(text, kind, shape)]:
        raise DamagedTable("its header is not the one that was written")
    return json.loads(text), shape, np.dtype(f"float{kind[1:]}"), checksums[:-1]


class TableFile:
    """An open table. Its rows are unchecked until `check` is called for their block."""

    def __init__(self, path: Path):
        self.path, file = path, path.open("rb")
        weakref.finalize(self, file.close)
        self.description, shape, dtype, self._checksums = read_header(path)
        # The rows end the file. safetensors would copy them, where this map is shared between processes.
        first = os.fstat(file.fileno()).st_size - shape[0] * shape[1] * dtype.itemsize
        if first < 0:
            raise DamagedTable("it was replaced while it was being opened")
        self.rows = np.memmap(file, dtype, "r", first, shape)
        # This tells `ced cache --clear` that the table is in use. A disk with no locks can still serve.
        with suppress(OSError):
            fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        self.rows_per_block, self.blocks = _rows_per_block(shape, dtype), len(self._checksums)
        self._plain = np.asarray(self.rows)  # Slicing a memmap takes several times as long.

    def check(self, block: int) -> None:
        start = block * self.rows_per_block
        if zlib.crc32(self._plain[start : start + self.rows_per_block].data) != self._checksums[block]:
            raise DamagedTable(f"its rows from {start} on are not those that were written")


def _checksum_of(description: str, kind: str, shape: tuple[int, ...]) -> int:
    return zlib.crc32(json.dumps([description, kind, shape]).encode())


def _rows_per_block(shape: tuple[int, ...], dtype: np.dtype) -> int:
    return max(1, _BYTES_PER_BLOCK // (shape[1] * dtype.itemsize))


class CheckedTable:
    """A read-only array that checks each block of rows when this process first reads from it.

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
