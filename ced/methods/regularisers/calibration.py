"""ESCO's memory calibration: each replayed row is pulled towards its own type's prototype."""

from typing import Annotated

from pydantic import Field

from ced.config.needs import LATER_TASKS, OLD_EXEMPLARS, ActsIf, Requires
from ced.methods import losses
from ced.methods.contract import REPLAY, Term, Terms, View
from ced.methods.regularisers.base import Prototypes, Regulariser


class Calibration(Regulariser):
    joins = "r"

    class Options(Regulariser.Options):
        enabled: Annotated[bool, ActsIf(LATER_TASKS), Requires(OLD_EXEMPLARS)] = Field(
            False, description="true to pull replayed rows towards their own prototype"
        )

    def terms(self, view: View, prototypes: Prototypes) -> Terms:
        output, batch = view[REPLAY]
        return {"loss/cal": Term(losses.calibration(prototypes.cosines(output), prototypes.own(batch)))}
