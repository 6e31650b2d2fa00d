"""Continual event detection. These names are the public interface; every submodule is private."""

from ced.api import sweep, train
from ced.errors import TrainingError, UserError

__all__ = ["TrainingError", "UserError", "sweep", "train"]
