"""Opening a run's backbone."""

import torch

from ced.data.corpus import Corpus
from ced.methods.backbones import Backbone, backbone_key, new_backbone
from ced.models.hardware import choose_device
from ced.training.plan import RunPlan


def open_backbone(plan: RunPlan, corpus: Corpus, device: torch.device | None = None) -> Backbone:
    device = device or choose_device(plan.settings.train.device)
    backbone = new_backbone(plan.encoder, plan.settings, device, corpus)
    backbone.prepare()
    return backbone


class LastBackbone:
    """`open_backbone` for a process that runs many trials: the next one mostly has the same backbone."""

    def __init__(self) -> None:
        self._open: dict[object, Backbone] = {}

    def __call__(self, plan: RunPlan, corpus: Corpus, device: torch.device) -> Backbone:
        key = (backbone_key(plan.encoder, plan.settings, corpus), device)
        if key not in self._open:
            self._open.clear()
            self._open[key] = open_backbone(plan, corpus, device)
        return self._open[key]


def warm_up(plan: RunPlan, corpus: Corpus) -> None:
    """Do once what a sweep's trials would all do: encode the corpus, or fetch and check the encoder."""
    open_backbone(plan, corpus).new_detector(plan.settings)
