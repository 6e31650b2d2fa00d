import math

import pytest
import torch

from ced.methods.kt import borrowed_directions, gated
from ced.models.detector import Output

OLD_ROWS = torch.tensor([[2.0, 0.0], [0.0, 2.0], [-2.0, 0.0]])


def example(*probabilities):
    return Output(torch.tensor([probabilities]).log(), torch.tensor([[3.0, 4.0]]))


@pytest.mark.parametrize(
    ("probabilities", "na", "borrowed"),
    [
        ((0.02, 0.62, 0.31, 0.05), 0.02 / 0.95, [4 / 3, 2 / 3]),
        ((0.95, 0.01, 0.03, 0.01), 0.95 / 0.98, [0, 2]),
        ((1.0, 1e-8 * 3, 1e-9, 1e-9), 1.0, [2, 0]),
    ],
    ids=["NA is always kept", "two classes at least", "NA is all but certain"],
)
def test_borrowed_directions_by_hand(probabilities, na, borrowed):
    expected = na / 2 * torch.tensor([1.2, 1.6]) + (1 - na / 2) * torch.tensor(borrowed)
    torch.testing.assert_close(borrowed_directions(OLD_ROWS, example(*probabilities))[0], expected)


def test_the_gate_mixes_the_borrowed_direction_with_noise():
    borrowed = torch.tensor([[1.0, 2], [3, 4]])
    noise = gated(OLD_ROWS, borrowed, [0, 0], torch.Generator().manual_seed(0))
    rows = gated(OLD_ROWS, borrowed, [20, 0], torch.Generator().manual_seed(0))
    gate = 0.25 / math.e
    torch.testing.assert_close(rows, torch.stack([gate * borrowed[0] + (1 - gate) * noise[0], noise[1]]))


def test_the_noise_has_the_old_rows_norm():
    old_rows = torch.full((2, 10_000), 0.03)
    assert gated(old_rows, old_rows[:1], [0], torch.Generator().manual_seed(0)).norm() == pytest.approx(
        3, rel=0.05
    )
