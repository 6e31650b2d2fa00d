"""What `gpu` needs in order to train with torch alone: an accelerator, a timer, and ready-made settings."""

import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

import torch

from ced.config.keys import nest
from ced.config.schema import Settings, TrainSettings
from ced.models.hardware import choose_device, uses_bfloat16


class OneDevice:
    """The `Accelerator` of a single process."""

    num_processes, process_index, is_main_process = 1, 0, True

    def __init__(self, settings: TrainSettings):
        self.device = choose_device(settings.device)
        self.mixed_precision = "bf16" if uses_bfloat16(settings.precision, self.device) else "no"

    def autocast(self) -> AbstractContextManager[object]:
        is_mixed = self.mixed_precision == "bf16"
        return torch.autocast(self.device.type, torch.bfloat16) if is_mixed else nullcontext()

    def prepare(self, optimizer: torch.optim.Optimizer) -> torch.optim.Optimizer:
        return optimizer

    def reduce(self, tensor: torch.Tensor, reduction: str) -> torch.Tensor:
        return tensor

    def wait_for_everyone(self) -> None: ...


def seconds(work: Callable[[], object], device: torch.device) -> float:
    started = time.perf_counter()
    work()
    if device.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - started


def changed(settings: Settings, changes: Mapping[str, Any]) -> Settings:
    """`Settings.replace` for keys within sections, which neither converts nor checks the values."""
    sections = {name: replace(getattr(settings, name), **own) for name, own in nest(changes).items()}
    return replace(settings, **sections)


class _WithoutCode(Settings):
    @property
    def has_code(self) -> bool:
        """The answer is known, and `Settings` would read the presets for it."""
        return False


# A test holds these three to their presets. The first two have the pools of `authors_settings`.
_REPLAY = {"memory.size": 20, "generator.kind": "gmm", "generator.mix": "even", "generator.ratio": 20}
SHARPSEQ = changed(
    _WithoutCode(method="sharpseq"),
    {
        **_REPLAY,
        "memory.draw": 2,
        "head.init": "transfer",
        "train.epsilon": 1e-8,
        "train.keep_optimizer": False,
        "loss.reweight": True,
        "loss.distillation": "transfer",
        "sam.mode": "per_objective",
        "combiner.kind": "nash",
    },
)
RETAIN = changed(
    _WithoutCode(method="retain"),
    {
        **_REPLAY,
        "memory.draw": "frequency",
        "encoder.layers": (0, "2/3"),
        "head.depth": 1,
        "head.pooling": "mean",
        "head.input_dropout": 0.3,
        "head.standardise": True,
        "train.epochs": 6,
        "train.min_steps": 600,
        "train.early_stopping": False,
        "train.batch_size": 512,
        "train.negative_share": 0.25,
        "train.learning_rate": 1.5e-3,
        "train.rate_schedule": "one_cycle",
        "train.weight_decay": 0.1,
        "train.keep_optimizer": False,
        "loss.distillation": "background",
        "background.size": 8192,
    },
)
ESCO = changed(
    _WithoutCode(method="esco"),
    {
        "prompts.enabled": True,
        "prompts.init": "previous",
        "train.epochs": 20,
        "memory.size": 20,
        "separation.enabled": True,
        "calibration.enabled": True,
    },
)
