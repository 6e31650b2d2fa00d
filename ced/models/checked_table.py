"""A cached table that serves no row before it has checked it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ced.models.table_file import DamagedTable, TableFile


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
