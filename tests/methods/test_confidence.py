from types import SimpleNamespace

import numpy as np
import pytest
import torch

from ced.data.tasks import Examples
from ced.methods.confidence import calibrate, confidence_of, set_shift
from ced.methods.learner import Learner

ROWS = 8000


class Bold(torch.nn.Module):
    """Its one logit is 2·x + 1, where x is the true log-odds."""

    classifier = torch.empty(1, 1)

    def forward(self, inputs):
        return SimpleNamespace(logits=torch.nn.functional.pad(2 * inputs + 1, (1, 0)))

    def final_logits(self, output):
        return output.logits


@pytest.fixture
def learner():
    return Learner(Bold(), tasks=[("Attack",)])


def scorer(learner):
    return lambda chances, labels: torch.tensor(
        confidence_of(learner)(chances.numpy(), labels.numpy())
    ).float()


def calibrated(learner, rows):
    rng = torch.Generator().manual_seed(0)
    odds = 2 * torch.randn(rows, 1, generator=rng)
    labels = odds[:, 0].sigmoid().bernoulli(generator=rng).long().numpy()
    calibrate(learner, SimpleNamespace(passes=lambda rows: [odds[rows]]), Examples(np.arange(rows), labels))
    return scorer(learner)


def test_the_true_chances_are_recovered_from_a_model_that_is_too_bold(learner):
    odds = torch.linspace(-1.5, 3, 10)
    scores = calibrated(learner, ROWS)((2 * odds + 1).sigmoid(), torch.ones(10, dtype=torch.long))
    torch.testing.assert_close(scores, odds.sigmoid(), rtol=0, atol=0.02)


def test_too_little_dev_data_changes_nothing(learner):
    assert calibrated(learner, 20)(torch.tensor([0.9]), torch.tensor([1])).item() == pytest.approx(0.9)


def test_a_shifted_type_loses_its_shift_and_takes_no_part_in_the_fit(learner):
    set_shift(learner, 1, 1.5)
    score = calibrated(learner, ROWS)(torch.tensor([1.5]).sigmoid(), torch.tensor([1]))
    assert score.item() == pytest.approx(0.561, abs=1e-3)  # σ(0.7·0.35)


def test_a_model_that_is_always_sure_and_right_half_the_time_loses_its_confidence(learner):
    inputs, labels = torch.full([ROWS, 1], 6.0), np.arange(ROWS) % 2
    calibrate(learner, SimpleNamespace(passes=lambda rows: [inputs]), Examples(np.arange(ROWS), labels))
    assert scorer(learner)(torch.tensor([13.0]).sigmoid(), torch.tensor([1])).item() < 0.7
