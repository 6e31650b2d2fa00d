"""All that capturing a step asks of CUDA itself."""

import gc
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import torch

from ced.errors import first_line
from ced.training.branching import Branching
from ced.training.device_step import DeviceStep
from ced.training.step import StepRecord

logger = logging.getLogger(__name__)

_BRANCHES = 8


class CudaRecorder:
    def __init__(self, device: torch.device):
        self._device = device
        self._stream, *self._branches = _streams(device)
        self.step_class = _fastest_step(device)

    @contextmanager
    def rehearsing(self) -> Iterator[None]:
        """Work on the streams that will be captured, for which cuBLAS then allocates its workspaces."""
        # Autograd's own thread would need a second set of workspaces.
        with torch.autograd.set_multithreading_enabled(False), Branching(self._branches):
            yield

    def record(self, work: Callable[[], StepRecord]) -> tuple[Callable[[], None], StepRecord]:
        """Do none of the work. Returns a call that does it, and the tensors which that call fills."""
        graph, main = torch.cuda.CUDAGraph(), torch.cuda.current_stream(self._device)
        generator = torch.cuda.default_generators[main.device.index]
        untouched = generator.clone_state()
        gc.collect()  # Freeing an earlier graph in mid-capture would break this one.
        try:
            with torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"):
                with self.rehearsing():
                    record = work()
                return graph.replay, record
        except RuntimeError:
            # A capture that breaks off leaves its stream current, and the generator refusing to draw.
            torch.cuda.set_stream(main)
            generator.graphsafe_set_state(untouched)
            raise


def recorder_for(device: torch.device) -> CudaRecorder | None:
    return CudaRecorder(device) if device.type == "cuda" else None


def triton_fault(device: torch.device) -> str | None:
    """Why Triton cannot run a kernel here. It needs Linux, a C compiler and Python's headers."""
    try:
        from ced.optim import kernels

        kernels.gram_matrix(torch.ones(2, 16, device=device))
    except Exception as error:
        return first_line(error)
    return None


@cache
def _fastest_step(device: torch.device) -> type[DeviceStep]:
    if fault := triton_fault(device):
        logger.warning("Triton does not work here, so steps are slower (%s). See `ced doctor`.", fault)
        return DeviceStep
    from ced.training.triton_step import TritonStep

    return TritonStep


@cache
def _streams(device: torch.device) -> list[torch.cuda.Stream]:
    """Made once, as cuBLAS keeps a workspace for every stream that it has ever run on."""
    return [torch.cuda.Stream(device) for _ in range(1 + _BRANCHES)]
