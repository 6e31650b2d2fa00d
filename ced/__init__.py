"""Continual event detection. These names are the public interface; every submodule is private."""

from ced.api.checks import cache, check, doctor, verify
from ced.api.experiments import dashboard, status, sweep, train
from ced.api.lifecycle import (
    Detector,
    evaluate,
    export,
    learn,
    load,
    predict,
    serve,
    suggest,
    types,
    write_submission,
)
from ced.api.reporting import report, results
from ced.errors import TrainingError, UserError
from ced.methods.custom import Combiner, Generator, Method, Rows, Selection, Span, Task, objective

__version__ = "0.1.0"

__all__ = [
    "Combiner",
    "Detector",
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
    "export",
    "learn",
    "load",
    "objective",
    "predict",
    "report",
    "results",
    "serve",
    "status",
    "suggest",
    "sweep",
    "train",
    "types",
    "verify",
    "write_submission",
]
