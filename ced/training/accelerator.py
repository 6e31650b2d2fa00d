"""An Accelerator for one run, which inherits nothing from earlier runs in the process."""

import atexit
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Protocol

import torch

# Its default arguments hold any process group that exists when it loads. The group's threads then outlive
# `destroy_process_group`, and can abort a rank as it exits.
import torch.distributed.nn

from ced.config.schema import TrainSettings
from ced.models.hardware import choose_device, uses_bfloat16

# The trials of a stack each have a block open, with the same device and precision.
_open_blocks = 0


class Accelerator(Protocol):
    """What training uses of Accelerate's class. `benchmarks/gpu.py` brings its own, to need only torch."""

    device: torch.device
    mixed_precision: str
    num_processes: int
    process_index: int
    is_main_process: bool

    def autocast(self) -> AbstractContextManager[object]: ...

    def prepare(self, optimizer: torch.optim.Optimizer, /) -> torch.optim.Optimizer: ...

    def reduce(self, tensor: torch.Tensor, reduction: str) -> torch.Tensor: ...

    def wait_for_everyone(self) -> None: ...


@contextmanager
def accelerated(settings: TrainSettings) -> Iterator[Accelerator]:
    import accelerate
    from accelerate.state import AcceleratorState

    global _open_blocks
    device = choose_device(settings.device)
    if device.type == "cuda" and not accelerate.utils.check_cuda_p2p_ib_support():
        # On several RTX 40 cards with an old driver, Accelerate refuses even one process without these.
        for name in ("NCCL_P2P_DISABLE", "NCCL_IB_DISABLE"):
            os.environ.setdefault(name, "1")
    # Accelerate keeps the first device and precision for the life of a process, and Ray reuses processes.
    # It has no public way to forget them.
    AcceleratorState._reset_state(reset_partial_state=True)
    precision = "bf16" if uses_bfloat16(settings.precision, device) else "no"
    _open_blocks += 1
    try:
        was_joined = torch.distributed.is_initialized()
        # Without `cpu`, ranks on CPUs would each train alone.
        accelerator = accelerate.Accelerator(cpu=device.type == "cpu", mixed_precision=precision)
        if accelerator.num_processes > 1 and not was_joined:
            atexit.register(_leave_process_group)  # Not before, as the process may train another run.
        yield accelerator
    finally:
        _open_blocks -= 1
        if not _open_blocks:
            AcceleratorState._reset_state(reset_partial_state=True)


def _leave_process_group() -> None:
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()
