"""Why a trial failed, as text that can cross processes, and what the sweep should do about it."""

import traceback
from dataclasses import dataclass
from typing import Literal

import torch

from ced.errors import explanation, is_disk_full


@dataclass(eq=False)
class Failure(Exception):
    cause: str
    details: str = ""
    # "retry" the trial in a new process, or "skip" it. Where the other trials would fail alike, "halt" the
    # sweep, or "refuse" it as the user's mistake.
    action: Literal["retry", "skip", "halt", "refuse"] = "skip"

    @staticmethod
    def of(error: Exception) -> "Failure":
        if isinstance(error, Failure):
            return error
        cause = (explanation(error) or f"{type(error).__name__}: {error}").partition("\n")[0]
        details = "".join(traceback.format_exception(error))
        if is_disk_full(error):
            return Failure(cause, details, "halt")
        # The network may recover, and after a CUDA error the process can use its GPU no more.
        may_pass = isinstance(error, OSError | torch.AcceleratorError | torch.distributed.DistError)
        return Failure(cause, details, "retry" if may_pass else "skip")

    def __reduce__(self) -> tuple[type, tuple[str, str, str]]:
        return Failure, (self.cause, self.details, self.action)

    def __str__(self) -> str:
        return f"{self.cause}\n\n{self.details}"
