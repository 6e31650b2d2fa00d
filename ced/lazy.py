"""Stand-ins for heavy libraries, which import them on first use.

A component's declarations are read by dry runs and reports, which should not wait for torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = ["functional", "np", "torch"]


class _LazyModule:
    def __init__(self, name: str):
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        return getattr(import_module(self._name), attribute)


if TYPE_CHECKING:
    import numpy as np
    import torch
    from torch.nn import functional
else:
    functional, np, torch = map(_LazyModule, ("torch.nn.functional", "numpy", "torch"))
