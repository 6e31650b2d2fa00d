"""An Accelerator for one run, which inherits nothing from earlier runs in the process."""

from collections.abc import Iterator
from contextlib import contextmanager

from accelerate import Accelerator
from accelerate.state import AcceleratorState

from ced.errors import UserError
from ced.model.hardware import choose_device, uses_bfloat16
from ced.settings.schema import Train


@contextmanager
def accelerated(settings: Train) -> Iterator[Accelerator]:
    device = choose_device(settings.device)
    # Accelerate keeps the first device and precision for the life of a process, and Ray reuses processes.
    # It has no public way to forget them.
    AcceleratorState._reset_state(reset_partial_state=True)
    precision = "bf16" if uses_bfloat16(settings.precision, device) else "no"
    try:
        accelerator = Accelerator(cpu=device.type == "cpu", mixed_precision=precision)
        if accelerator.num_processes > 1:
            raise UserError("a run uses one device. Start one process, and sweep to fill several GPUs.")
        yield accelerator
    finally:
        AcceleratorState._reset_state(reset_partial_state=True)
