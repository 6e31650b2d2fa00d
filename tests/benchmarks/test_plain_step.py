from copy import deepcopy

import torch

from benchmarks.plain_step import PlainStep
from ced.methods.sharpseq import event_weight
from tests.training.test_step import ROWS, SIZES, begin, our_direction


def test_the_baseline_makes_the_same_update_as_our_step():
    """Otherwise the benchmark would compare two different pieces of work."""
    settings, learner, _, stage, batches = begin(method="sharpseq")
    new, replay = batches["new"], batches["replay"]
    events = int(new.labels.count_nonzero())
    student = deepcopy(learner.detector)
    plain = PlainStep(student, SIZES.old_types, [], event_weight(events, ROWS - events, 0.8), settings)
    plain.replay = lambda: (replay.inputs, replay.labels)
    plain.optimizer = torch.optim.SGD(student.parameters(), lr=1)

    plain(list(new.inputs), new.labels, [torch.arange(3)] * ROWS)
    our_direction(settings, learner, stage, batches)
    torch.testing.assert_close(student.state_dict(), learner.detector.state_dict(), atol=1e-3, rtol=0)
