import numpy as np
import pytest
import torch

from ced.config.schema import HeadSettings
from ced.data.score import Score
from ced.models.detector import SpanDetector
from ced.models.source import infer
from ced.training.scoring import score, score_by_type


def test_a_confusion_costs_both_precision_and_recall():
    labels, predictions = np.array([1, 1, 2, 2, 0, 0, 0]), np.array([1, 2, 2, 0, 1, 1, 0])
    total = score(predictions, labels)
    assert total == Score(correct=2, predicted=5, gold=4)
    assert (total.precision, total.recall, total.f1) == pytest.approx((40, 50, 400 / 9))
    assert score_by_type(predictions, labels, "ABC") == {
        "A": Score(1, 3, 2),
        "B": Score(1, 2, 2),
        "C": Score(0, 0, 0),
    }


def test_no_events_score_zero():
    assert score(np.zeros(3, int), np.zeros(3, int)).as_dict() == dict.fromkeys(Score(1, 1, 1).as_dict(), 0)


def test_a_large_pass_through_onednn_scores_as_the_plain_one():
    detector = SpanDetector(256, HeadSettings(width=16)).eval()
    detector.grow(torch.randn(3, 16))
    inputs = torch.randn(600, 256)
    with torch.profiler.profile() as profile:
        found = infer(detector, [inputs], len(inputs), lambda output: output.logits)
    assert "aten::mkldnn_linear" in {event.key for event in profile.key_averages()}
    torch.testing.assert_close(found, detector(inputs).logits)
