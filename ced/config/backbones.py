"""What the settings need to know of each backbone. The backbones themselves are in `ced.models.backbones`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ced.config.schema import Settings


@dataclass(frozen=True)
class BackboneKind:
    implementation: str
    # If span vectors change after the first task: the cause, and how to get fixed ones.
    changes_features: str = ""
    to_fix_features: str = ""
    # Whether a step is whole sentences with now and then one exemplar, in place of spans of every old type.
    steps_by_sentence: bool = False
    # How many of the encoder's positions each type takes from a sentence.
    positions_per_type: int = 0

    @property
    def has_fixed_features(self) -> bool:
        return not self.changes_features


_CACHED = BackboneKind("ced.models.backbones.cached:CachedFeatures")
_PROMPTS = BackboneKind(
    "ced.models.backbones.prompts:Prompts",
    "prompts change them at every step",
    "Switch it off, or use esco-sharpseq, which has ESCO's losses and no prompts.",
    steps_by_sentence=True,
    positions_per_type=1,
)
_TUNED = {
    "all": BackboneKind(
        "ced.models.backbones.tuned:TunedEncoder",
        "the encoder is tuned in every task",
        "Switch it off, or set encoder.tuned_tasks=first.",
    ),
    "first": BackboneKind("ced.models.backbones.tuned:TunedOnce"),
}


def backbone_kind(settings: Settings) -> BackboneKind:
    if settings.prompts.enabled:
        return _PROMPTS
    return _CACHED if settings.encoder.tuning == "none" else _TUNED[settings.encoder.tuned_tasks]
