"""Scoring a stack's members together, so that a split is read once and each pass serves them all."""

import time
from collections.abc import Hashable, Sequence

from ced.models.hardware import computing_in
from ced.models.source import infer
from ced.training.scoring import Scored, Scoring, evidence_for, outcomes_of
from ced.training.stack.ensemble import Ensemble, kind_of

# Tagging holds each tag's chance for every word and member until the whole split is scored.
_MAX_NUMBERS_HELD = 2**26


def outline(scoring: Scoring) -> Hashable | None:
    """Equal for scorings that can be done together. None if it must be done alone."""
    detector, source, split, dtype = scoring
    tags = split.key and (tuple(split.key.type_of_class), tuple(split.key.is_inside))
    kind = kind_of(detector) if len(split) else None
    return kind and (kind, id(source), split.rows.tobytes(), tags, dtype)


def score_together(scorings: Sequence[Scoring]) -> list[Scored]:
    """They must have one `outline`."""
    split = scorings[0].split
    numbers = len(split) * (len(split.key.type_of_class) if split.key else 1)
    size = max(1, _MAX_NUMBERS_HELD // numbers)
    return [own for start in range(0, len(scorings), size) for own in _scored(scorings[start : start + size])]


def _scored(scorings: Sequence[Scoring]) -> list[Scored]:
    (first, source, split, dtype), started = scorings[0], time.perf_counter()
    ensemble = Ensemble([scoring.detector for scoring in scorings], dtype)
    with computing_in(dtype, source.device):
        evidence = infer(
            ensemble, source.passes(split.rows), len(split), evidence_for(first, split, source.device)
        )
    found = [
        outcomes_of(own, scoring.split) for own, scoring in zip(evidence.unbind(1), scorings, strict=True)
    ]
    seconds = (time.perf_counter() - started) / len(scorings)
    return [Scored(outcomes, seconds) for outcomes in found]
