"""How far an update moved the old types' predictions. This needs no labels."""

import logging

import numpy as np
import torch
from torch import Tensor

from ced.data.corpus import NA
from ced.files import Json
from ced.methods.background import Background
from ced.methods.learner import Learner
from ced.models.backbones.base import Backbone
from ced.models.source import ROWS_PER_PASS, infer

logger = logging.getLogger(__name__)

_SPANS = 4096
# Training on new text moves about a tenth of the predictions, for better or worse.
_NOTABLE_SHARE, _NOTABLE_COUNT = 0.25, 20


class Drift:
    """Making it takes the predictions before the update: on the background, or else on the update's text."""

    def __init__(self, learner: Learner, backbone: Backbone):
        self._learner, self._backbone = learner, backbone
        background, rows = Background(learner), backbone.corpus.rows["train"]
        self._vectors = background.vectors(slice(_SPANS)) if len(background) else None
        self._rows = np.arange(rows.start, rows.stop, -(-len(rows) // _SPANS))
        self._old_types = len(learner.conventions.labels_by_type(learner.types))
        self._before = self._types()

    def after(self) -> Json:
        before, after = self._before, self._types()
        was_event, is_new = before != NA, after > self._old_types
        counts = {
            "events": was_event,
            "kept": was_event & (after == before),
            "to_new_type": was_event & is_new,
            "to_other_type": was_event & (after != before) & (after != NA) & ~is_new,
            "lost": was_event & (after == NA),
            "gained": ~was_event & (after != NA) & ~is_new,
        }
        drift = {name: int(rows.sum()) for name, rows in counts.items()}
        moved = drift["to_other_type"] + drift["lost"] + drift["gained"]
        if moved >= max(_NOTABLE_COUNT, _NOTABLE_SHARE * drift["events"]):
            logger.warning("The old types' predictions moved a lot. Score the new model before you use it.")
        return {
            "measured_on": "corpus" if self._vectors is None else "background",
            "spans": len(before),
            **drift,
        }

    def _types(self) -> Tensor:
        learner, device = self._learner, self._backbone.device
        detector = learner.detector.to(device)
        if self._vectors is None:
            passes, count = self._backbone.source(learner).passes(self._rows), len(self._rows)
        else:
            passes, count = (
                (part.to(device) for part in self._vectors.split(ROWS_PER_PASS)),
                len(self._vectors),
            )
        classes = infer(detector, passes, count, detector.decide).cpu()
        return torch.tensor(learner.conventions.type_numbers(learner.types))[classes]
