"""Why a trial failed, as text that can cross processes, and what the sweep should do about it."""

import re
import traceback
from dataclasses import dataclass
from typing import Literal

import torch

from ced.errors import DamagedFile, RefusedKeys, RunStopped, explanation, is_disk_full
from ced.lease import LeaseLost

# These libraries' failures reach Python as a plain RuntimeError.
_GPU_LIBRARY = re.compile(r"CU(BLAS|DNN|SOLVER|SPARSE)_STATUS_|(CUDA|CUDA driver|cuDNN|NCCL|Triton) [Ee]rror")


@dataclass(eq=False)
class Failure(Exception):
    cause: str
    details: str = ""
    # "retry" the trial in a new process, "restart" it without its damaged files, or "skip" it. Where the
    # other trials would fail alike, "halt" the sweep, or "refuse" it as the user's mistake.
    # "stop" is no fault: the user has stopped the trial.
    action: Literal["retry", "restart", "skip", "halt", "refuse", "stop"] = "skip"

    @staticmethod
    def of(error: Exception) -> "Failure":
        if isinstance(error, Failure):
            return error
        cause = (explanation(error) or f"{type(error).__name__}: {error}").partition("\n")[0]
        details = "".join(traceback.format_exception(error))
        if isinstance(error, RunStopped):
            return Failure(cause, action="stop")
        if is_disk_full(error) or isinstance(error, RefusedKeys):
            return Failure(cause, details, "halt")
        if isinstance(error, DamagedFile):
            return Failure(cause, details, "restart")
        return Failure(cause, details, "retry" if _may_pass(error) else "skip")

    def __reduce__(self) -> tuple[type, tuple[str, str, str]]:
        return Failure, (self.cause, self.details, self.action)

    def __str__(self) -> str:
        return f"{self.cause}\n\n{self.details}"


def _may_pass(error: Exception) -> bool:
    """Whether a retry may help: the network can recover, and so can a GPU in a new process."""
    kinds = OSError | torch.AcceleratorError | torch.OutOfMemoryError | torch.distributed.DistError
    return isinstance(error, kinds | LeaseLost) or (
        isinstance(error, RuntimeError) and bool(_GPU_LIBRARY.search(str(error)))
    )
