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
    suggest,
    sweep,
    train,
    types,
    verify,
    write_submission,
)
from ced.errors import TrainingError, UserError
from ced.extension import Combiner, Generator, Method, Rows, Selection, Span, Task, objective

__all__ = [
    "Combiner",
    "Generator",
    "Method",
    "Rows",
    "Selection",
    "Span",
    "Task",
    "TrainingError",
    "UserError",
    "cache",
    "check",
    "dashboard",
    "doctor",
    "evaluate",
    "learn",
    "objective",
    "predict",
    "report",
    "suggest",
    "sweep",
    "train",
    "types",
    "verify",
    "write_submission",
]
