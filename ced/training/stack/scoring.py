"""Scoring a stack's members together, so that a split is read once and each pass serves them all."""

import time
from collections.abc import Hashable, Sequence

from ced.models.hardware import computing_in
from ced.models.source import infer
from ced.training.scoring import Scored, Scoring, evidence_for, outcomes_of
from ced.training.stack.ensemble import Ensemble, kind_of


def outline(scoring: Scoring) -> Hashable | None:
    """Equal for scorings that can be done together. None if it must be done alone."""
    detector, source, split, dtype = scoring
    tags = split.key and (tuple(split.key.type_of_class), tuple(split.key.is_inside))
    kind = kind_of(detector) if len(split) else None
    return kind and (kind, id(source), split.rows.tobytes(), tags, dtype)


def score_together(scorings: Sequence[Scoring]) -> list[Scored]:
    """They must have one `outline`."""
    (first, source, split, dtype), started = scorings[0], time.perf_counter()
    ensemble = Ensemble([scoring.detector for scoring in scorings], dtype)
    with computing_in(dtype, source.device):
        evidence = infer(ensemble, source.passes(split.rows), len(split), evidence_for(first, split))
    found = [
        outcomes_of(own, scoring.split) for own, scoring in zip(evidence.unbind(1), scorings, strict=True)
    ]
    seconds = (time.perf_counter() - started) / len(scorings)
    return [Scored(outcomes, seconds) for outcomes in found]
