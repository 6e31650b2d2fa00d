"""Recording work as a CUDA graph. Tests put a stand-in in this recorder's place."""

import gc
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import torch

from ced.errors import first_line
from ced.training.flat_step import FlatStep

logger = logging.getLogger(__name__)

T = TypeVar("T")


class CudaRecorder:
    def __init__(self, device: torch.device):
        self._device, self._stream = device, _side_stream(device)

    @property
    def step_class(self) -> type[FlatStep]:
        return _fastest_step(self._device)

    @contextmanager
    def rehearsing(self) -> Iterator[None]:
        """Work on the stream that will be captured, for which cuBLAS then allocates its workspace."""
        main = torch.cuda.current_stream(self._device)
        self._stream.wait_stream(main)
        try:
            with torch.cuda.stream(self._stream):
                yield
        finally:
            main.wait_stream(self._stream)

    def new_pool(self) -> Any:
        """Memory for recordings that are never in use at the same time."""
        return torch.cuda.graph_pool_handle()

    def record(self, work: Callable[[], T], pool: Any = None) -> tuple[Callable[[], None], T]:
        """Do none of the work. Return a call that does it, and the tensors which that call fills."""
        graph, main = torch.cuda.CUDAGraph(), torch.cuda.current_stream(self._device)
        generator = torch.cuda.default_generators[main.device.index]
        untouched, collects = generator.clone_state(), gc.isenabled()
        gc.disable()  # Freeing an earlier graph in mid-capture would break this one.
        try:
            with torch.cuda.graph(graph, pool, self._stream, capture_error_mode="thread_local"):
                return graph.replay, work()
        except RuntimeError:
            # A capture that breaks off leaves its stream current, and the generator refusing to draw.
            torch.cuda.set_stream(main)
            generator.graphsafe_set_state(untouched)
            raise
        finally:
            if collects:
                gc.enable()


def recorder_for(device: torch.device) -> CudaRecorder | None:
    return CudaRecorder(device) if device.type == "cuda" else None


def triton_fault(device: torch.device) -> str | None:
    """Why Triton cannot run a kernel here. It needs Linux, a C compiler and Python's headers."""
    try:
        from ced.training.gpu import kernels

        kernels.gram_matrix(torch.ones(2, 16, device=device))
    except Exception as error:
        return first_line(error)
    return None


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    """One for the process, as cuBLAS keeps a workspace for each stream that it has seen."""
    return torch.cuda.Stream(device)


@cache
def _fastest_step(device: torch.device) -> type[FlatStep]:
    if fault := triton_fault(device):
        logger.warning("Triton does not work here, so steps are slower (%s). See `ced doctor`.", fault)
        return FlatStep
    from ced.training.gpu.kernels import TritonStep

    return TritonStep
