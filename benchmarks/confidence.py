"""How often an event with a given score is right, before and after calibration.

    python -m benchmarks.confidence CORPUS OUT [key=value ...]

The first model is calibrated on dev. The new types have five sentences each, and no dev data.
"""

import numpy as np
import torch
from torch import Tensor

from benchmarks.updates import updated
from benchmarks.updating import Bench, arguments
from ced.data.corpus import NA
from ced.data.tasks import labelled_split
from ced.methods.confidence import confidence_of
from ced.models.source import infer

_BINS = 10


def events(bench: Bench, seed: int) -> Tensor:
    """For each predicted event: if its type is new, if it is right, its probability, and its score."""
    learner, _ = updated(bench, 5, seed)
    examples = labelled_split(bench.corpus, bench.split, learner.types)
    passes = bench.backbone.source(learner).passes(examples.rows)
    chances, labels = infer(learner.detector, passes, len(examples), lambda out: out.logits).softmax(1).max(1)
    is_right = labels.cpu() == torch.from_numpy(examples.labels)
    scores = torch.from_numpy(confidence_of(learner)(chances.cpu().numpy(), labels.cpu().numpy()))
    columns = (labels > len(bench.old_types), is_right, chances, scores)
    return torch.stack([column.cpu() for column in columns], dim=1)[labels.cpu() != NA]


def describe(scores: np.ndarray, is_right: np.ndarray) -> str:
    bins = np.minimum(scores * _BINS, _BINS - 1).astype(int)
    error = np.abs(np.bincount(bins, scores - is_right)).sum() / len(scores)
    cells = (
        f"{b / _BINS:.1f}: {is_right[bins == b].mean():.2f} of {(bins == b).sum()}" for b in np.unique(bins)
    )
    return f"expected calibration error {error:.3f}\n    " + ", ".join(cells)


def main() -> None:
    bench = Bench(arguments().parse_args())
    is_new, is_right, *kinds = torch.cat([events(bench, seed) for seed in range(bench.draws)]).numpy().T
    for types, rows in (("Old", is_new == 0), ("New", is_new == 1)):
        for kind, scores in zip(("softmax", "calibrated"), kinds, strict=True):
            print(f"{types} types, {kind}: {describe(scores[rows], is_right[rows])}")


if __name__ == "__main__":
    main()
