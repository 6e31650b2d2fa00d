"""AdamW for a detector that grows between tasks."""

import math
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from ced.config.schema import Settings, TrainSettings
from ced.models.detector import SpanDetector
from ced.models.tuning import learning_rate

Moments = dict[str, dict[str, Tensor]]

_RISING_SHARE = 0.3


def build_optimizer(
    detector: SpanDetector, settings: Settings, carried: Moments, others: Iterable[Tensor] = ()
) -> torch.optim.Optimizer:
    """The rows that a parameter has gained since the carried moments were taken start with none."""
    head, train = dict(detector.named_parameters()), settings.train
    encoder = [head.pop(name) for name in detector.parameter_groups().encoder]
    groups: list[tuple[Sequence[Tensor], float]] = [([*head.values(), *others], train.learning_rate)]
    groups += [(encoder, learning_rate(settings.encoder))] if encoder else []
    optimizer = torch.optim.AdamW(
        [{"params": parameters, "lr": rate, "peak_lr": rate} for parameters, rate in groups],
        eps=train.epsilon,
        weight_decay=train.weight_decay,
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


def set_rate(optimizer: torch.optim.Optimizer, settings: TrainSettings, progress: float) -> None:
    """`progress` runs from 0 to 1 over a stage."""
    if settings.rate_schedule == "one_cycle":
        for group in optimizer.param_groups:
            rate = group["peak_lr"] * one_cycle(progress)
            # A captured step reads its rate from a tensor.
            group["lr"] = group["lr"].fill_(rate) if isinstance(group["lr"], Tensor) else rate


def copy_moments(detector: SpanDetector, optimizer: torch.optim.Optimizer) -> Moments:
    """An encoder's are left out, as they would triple a stored model."""
    encoder = set(detector.parameter_groups().encoder)
    return {
        name: {key: moment.to("cpu", copy=True) for key, moment in optimizer.state[parameter].items()}
        for name, parameter in detector.named_parameters()
        if name not in encoder
    }
