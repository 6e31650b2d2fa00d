"""A CUDA graph's rules on any device: record the kernels once, and replay them without their Python."""

from contextlib import nullcontext
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from ced.training.flat_step import FlatStep

_READS = {"item", "tolist", "numpy", "cpu", "__bool__", "__float__", "__int__", "__index__", "__array__"}
_VALUE_DEPENDENT = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


def tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def pinned(tree):
    """The same memory with its present shapes, as a kernel knows its tensors."""
    return tree_map_only(torch.Tensor, torch.Tensor.detach, tree)


class NoReads(TorchFunctionMode):
    def __torch_function__(self, function, types, arguments=(), options=None):
        if getattr(function, "__name__", "") in _READS:
            raise RuntimeError(f"{function.__name__} reads a tensor's value")
        return function(*arguments, **options or {})


class Tape(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.kernels, self._overwritten = [], []

    def __torch_dispatch__(self, kernel, types, arguments=(), options=None):
        if kernel.namespace != "aten" or torch.Tag.inplace_view in kernel.tags:
            return kernel(*arguments, **options or {})
        is_indexing = kernel is torch.ops.aten.index.Tensor and all(
            index.dtype == torch.long for index in tensors(arguments[1])
        )
        if _VALUE_DEPENDENT.intersection(kernel.tags) and not is_indexing:
            raise RuntimeError(f"{kernel} depends on a tensor's value")
        for declared, argument in zip(kernel._schema.arguments, arguments, strict=False):
            if declared.alias_info and declared.alias_info.is_write:
                self._overwritten += [(tensor, tensor.clone()) for tensor in tensors(pinned(argument))]
        result = kernel(*arguments, **options or {})
        self.kernels.append((kernel, *pinned((arguments, options or {}, result))))
        return result

    def outline(self):
        return [(kernel, [t.shape for t in tensors(arguments)]) for kernel, arguments, _, _ in self.kernels]

    @torch.no_grad()
    def undo(self):
        for tensor, content in reversed(self._overwritten):
            tensor.copy_(content)

    @torch.no_grad()
    def replay(self):
        for kernel, arguments, options, result in self.kernels:
            if not kernel.is_view:
                for kept, fresh in zip(tensors(result), tensors(kernel(*arguments, **options)), strict=True):
                    kept.copy_(fresh)


class TapeRecorder:
    """Stands in for `CudaRecorder`."""

    rehearsing, step_class = nullcontext, FlatStep

    def __init__(self):
        self.replays = 0

    def new_pool(self):
        return None

    def record(self, work, pool=None):
        tape = Tape()
        try:
            # Transformers leaves its masks unread in a capture.
            capturing = patch.object(torch.cuda, "is_current_stream_capturing", lambda: True)
            with torch.random.fork_rng(devices=[]), capturing, NoReads(), tape:
                outputs = work()
        finally:
            tape.undo()

        def replay():
            self.replays += 1
            tape.replay()

        return replay, outputs
