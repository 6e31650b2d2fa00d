"""AdamW for a detector that grows between tasks."""

import math

import torch
from torch import Tensor

from ced.model.detector import Detector
from ced.settings.schema import Train

Moments = dict[str, dict[str, Tensor]]

_RISING_SHARE = 0.3


def build_optimizer(detector: Detector, settings: Train, carried: Moments) -> torch.optim.Optimizer:
    """The rows that a parameter has gained since the carried moments were taken start with none."""
    optimizer = torch.optim.AdamW(
        detector.parameters(),
        lr=settings.learning_rate,
        eps=settings.epsilon,
        weight_decay=settings.weight_decay,
        fused=True,
    )
    for name, parameter in detector.named_parameters():
        for key, moment in carried.get(name, {}).items():
            moment = moment.to(parameter.device, copy=True)
            if moment.dim():
                moment = torch.cat([moment, torch.zeros_like(parameter[len(moment) :])])
            optimizer.state[parameter][key] = moment
    return optimizer


def one_cycle(progress: float) -> float:
    """The rate as a share of its peak: half a cosine up from 0, and a longer one back down."""
    height = min(progress / _RISING_SHARE, (1 - progress) / (1 - _RISING_SHARE))
    return (1 - math.cos(math.pi * height)) / 2


def set_rate(optimizer: torch.optim.Optimizer, settings: Train, progress: float) -> None:
    """`progress` runs from 0 to 1 over a stage."""
    if settings.rate_schedule == "one_cycle":
        for group in optimizer.param_groups:
            rate = settings.learning_rate * one_cycle(progress)
            # A captured step reads its rate from a tensor.
            group["lr"] = group["lr"].fill_(rate) if isinstance(group["lr"], Tensor) else rate


def copy_moments(detector: Detector, optimizer: torch.optim.Optimizer) -> Moments:
    return {
        name: {key: moment.to("cpu", copy=True) for key, moment in optimizer.state[parameter].items()}
        for name, parameter in detector.named_parameters()
    }
