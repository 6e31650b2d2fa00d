"""A hash of any object's content, which tells whether a method has changed its attributes."""

import hashlib
import pickle
from collections.abc import Collection
from types import FunctionType, MappingProxyType, MethodType, SimpleNamespace
from typing import Any

import torch
from torch import Tensor


def fingerprint(value: Any, left_out: Collection[Tensor]) -> bytes | None:
    """None if pickle cannot read the value. The content of the tensors `left_out` does not count."""
    found, ignored = hashlib.sha256(), set(map(id, left_out))

    class Hasher(pickle.Pickler):
        def persistent_id(self, part: Any) -> int | None:
            if isinstance(part, Tensor):
                if id(part) not in ignored:
                    found.update(part.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
                return part.numel()
            # Through a method such as `rows.forward`, pickle would reach the whole run.
            return id(part) if isinstance(part, type | FunctionType | MethodType | MappingProxyType) else None

    try:
        Hasher(SimpleNamespace(write=found.update)).dump(value)
    except Exception:  # An object's own `__reduce__` may raise anything.
        return None
    return found.digest()
