"""AdamW for a detector that grows between tasks."""

import torch
from torch import Tensor

from ced.model.detector import Detector
from ced.settings.schema import Train

Moments = dict[str, dict[str, Tensor]]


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


def copy_moments(detector: Detector, optimizer: torch.optim.Optimizer) -> Moments:
    return {
        name: {key: moment.to("cpu", copy=True) for key, moment in optimizer.state[parameter].items()}
        for name, parameter in detector.named_parameters()
    }
