"""Spreading a step's kernels over several CUDA streams, so that a graph runs independent ones at once.

Each kernel of a step fills a small part of the GPU, and most do not depend on the one before. The
dependencies are found from the memory that each reads and writes, so the step's code knows no streams.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


class Dependencies:
    """Numbers kernels as they are added, and tells which earlier ones a kernel must wait for."""

    def __init__(self) -> None:
        # By the address of a tensor's storage.
        self._writer: dict[int, int] = {}
        self._readers: dict[int, list[int]] = defaultdict(list)
        # While a storage is held, no other tensor can be given its memory.
        self._held: list[list[torch.UntypedStorage]] = []

    def of(self, kernel: OpOverload, arguments: Sequence[Any], options: dict[str, Any]) -> set[int]:
        """The last writer of all that it uses, and the readers since then of all that it overwrites."""
        writers = {self._writer[used] for used in _addresses([arguments, options]) if used in self._writer}
        overwritten = _addresses(_overwritten(kernel, arguments, options))
        return writers.union(*(self._readers[address] for address in overwritten))

    def add(self, kernel: OpOverload, arguments: Sequence[Any], options: dict[str, Any], result: Any) -> None:
        number, used = len(self._held), _addresses([arguments, options])
        self._held.append([tensor.untyped_storage() for tensor in _tensors([arguments, options, result])])
        for address in used:
            self._readers[address].append(number)
        for address in _addresses(_overwritten(kernel, arguments, options)) | (_addresses(result) - used):
            self._writer[address], self._readers[address] = number, []


class Lanes:
    """Gives each kernel the lane on which it can start first, supposing that all take equally long."""

    def __init__(self, count: int):
        self._last: list[int | None] = [None] * count
        self._ends: list[int] = []

    def assign(self, after: Collection[int]) -> int:
        ready = max((self._ends[kernel] for kernel in after), default=0)
        free = [0 if kernel is None else self._ends[kernel] for kernel in self._last]
        # Of equally good lanes, prefer one that needs no waiting, and keep the emptier ones for later.
        lane = min(
            range(len(free)), key=lambda n: (max(ready, free[n]), self._last[n] not in after, -free[n])
        )
        self._last[lane] = len(self._ends)
        self._ends.append(max(ready, free[lane]) + 1)
        return lane


class Branching(TorchDispatchMode):
    """Within this, kernels run on the given streams. Afterwards the current stream waits for them all."""

    def __init__(self, streams: Sequence[torch.cuda.Stream]):
        super().__init__()
        self._streams, self._lanes, self._dependencies = streams, Lanes(len(streams)), Dependencies()
        self._finished: list[torch.cuda.Event] = []

    def __enter__(self) -> "Branching":
        for stream in self._streams:
            stream.wait_stream(torch.cuda.current_stream())
        return super().__enter__()

    def __exit__(self, *details: Any) -> None:
        super().__exit__(*details)
        for stream in self._streams:
            torch.cuda.current_stream().wait_stream(stream)

    def __torch_dispatch__(self, kernel: OpOverload, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        options = kwargs or {}
        if kernel.is_view:
            return kernel(*args, **options)
        after = self._dependencies.of(kernel, args, options)
        stream = self._streams[self._lanes.assign(after)]
        for earlier in after:
            stream.wait_event(self._finished[earlier])
        with torch.cuda.stream(stream):
            result = kernel(*args, **options)
        self._finished.append(stream.record_event())
        self._dependencies.add(kernel, args, options, result)
        return result


def _overwritten(kernel: OpOverload, arguments: Sequence[Any], options: dict[str, Any]) -> list[Any]:
    declared = kernel._schema.arguments
    given = dict(zip((argument.name for argument in declared), arguments, strict=False)) | options
    return [given.get(d.name) for d in declared if d.alias_info and d.alias_info.is_write]


def _tensors(tree: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def _addresses(tree: Any) -> set[int]:
    return {tensor.untyped_storage().data_ptr() for tensor in _tensors(tree) if tensor.numel()}
