"""How many of the trials that a worker is offered it trains together."""

import logging
from collections.abc import Sequence

import torch

from ced.data.corpus import Corpus
from ced.errors import first_line
from ced.sweeps.cluster.nodes import memory_per_slot
from ced.sweeps.cluster.resources import Request
from ced.training.plan import RunPlan
from ced.training.stack.sizing import Memory, StepTimer, room_for, sizes_of

logger = logging.getLogger(__name__)


class StackLimits:
    def __init__(self, request: Request):
        self._request, self._timers = request, dict[str, StepTimer]()

    def find(self, kind: str, plans: Sequence[RunPlan], corpus: Corpus) -> int:
        """The largest stack of trials like these that fits and pays. Each kind of trial is timed once."""
        sizes, memory = sizes_of(plans[0], corpus), Memory(memory_per_slot(self._request), self._request.gpu)
        room = min(room_for(plan.settings, sizes, len(corpus.rows["train"]), memory) for plan in plans)
        timer = self._timers.setdefault(kind, StepTimer(plans[0].settings, sizes))
        try:
            return timer.best_size(len(plans), room)
        except Exception as error:  # If the fault is the trials' own, each of them raises it again.
            logger.warning("These trials cannot be stacked, and run one by one (%s).", first_line(error))
            return 1
        finally:
            torch.cuda.empty_cache()
