"""Continual event detection. These names are the public interface; every submodule is private."""

from ced.api import (
    cache,
    check,
    dashboard,
    doctor,
    evaluate,
    learn,
    predict,
    report,
    sweep,
    train,
    verify,
    write_submission,
)
from ced.errors import TrainingError, UserError
from ced.extension import Method, Rows, Task

__all__ = [
    "Method",
    "Rows",
    "Task",
    "TrainingError",
    "UserError",
    "cache",
    "check",
    "dashboard",
    "doctor",
    "evaluate",
    "learn",
    "predict",
    "report",
    "sweep",
    "train",
    "verify",
    "write_submission",
]
