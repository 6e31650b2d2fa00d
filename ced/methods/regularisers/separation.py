"""ESCO's embedding space separation: the task's spans are kept away from the old types' prototypes."""

from dataclasses import replace
from typing import Annotated, Literal

from pydantic import Field

from ced.config.fields import Number
from ced.config.needs import LATER_TASKS, OLD_EXEMPLARS, PROMPTS, ActsIf, Need, Requires
from ced.methods import losses
from ced.methods.contract import NEW, REPLAY, Term, Terms, View
from ced.methods.custom.views import NA
from ced.methods.regularisers.base import Prototypes, Regulariser

_ENABLED = (LATER_TASKS, Need(lambda s: s.separation.enabled, "separation.enabled is false"))
_HINGE = ActsIf(
    *_ENABLED,
    Need(lambda s: s.separation.weight > 0, "separation.weight is 0"),
    Need(lambda s: s.separation.kind == "margin", "separation.kind is contrastive"),
)
# The contrastive loss pairs an exemplar with the sentence that replays it.
_PAIRS = replace(PROMPTS, is_met=lambda s: PROMPTS.is_met(s) or not s.separation.enabled)


class Separation(Regulariser):
    joins = "ed"

    class Options(Regulariser.Options):
        enabled: Annotated[bool, ActsIf(LATER_TASKS), Requires(OLD_EXEMPLARS)] = Field(
            False, description="true to keep new spans away from old prototypes"
        )
        kind: Annotated[Literal["margin", "contrastive"], ActsIf(*_ENABLED), Requires(_PAIRS)] = Field(
            "margin", description="margin (ESCO's) or contrastive (the variant that it is compared with)"
        )
        margin: Annotated[Number, _HINGE] = Field(
            -0.1, ge=-1, le=1, description="the margin: the highest free cosine, from -1 to 1"
        )
        weight: Annotated[Number, ActsIf(*_ENABLED)] = Field(
            0.1, ge=0, description="λ, the weight of the separation loss, 0 or more"
        )
        spans: Annotated[Literal["all", "events"], _HINGE] = Field(
            "all", description="the spans kept away: all, or events alone"
        )

    def terms(self, view: View, prototypes: Prototypes) -> Terms:
        (output, batch), options = view[NEW], self.options
        cosines = prototypes.cosines(output)
        if options.kind == "margin":
            counted = (batch.labels != NA) | (options.spans == "all")
            return {
                "loss/sim": Term(losses.separation(cosines, counted, options.margin), options.weight),
                "train/active_hinges": Term(losses.active_hinges(cosines, counted, options.margin), scale=0),
            }
        if batch.partners is None:
            return {}
        replayed, replay = view[REPLAY]
        loss = losses.contrast(cosines, prototypes.cosines(replayed), prototypes.own(replay), batch.partners)
        return {"loss/con": Term(loss, options.weight)}
