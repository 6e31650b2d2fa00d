import pytest
import torch
from torch.nn import functional

from ced.config.schema import HeadSettings
from ced.methods.replay.selection import fuse, influence, lowest_of_each_cluster
from ced.models.detector import SpanDetector


def test_one_forward_mode_pass_equals_a_gradient_per_example():
    torch.manual_seed(0)
    detector = SpanDetector(5, HeadSettings(width=8, dropout=0.5))
    detector.grow(torch.randn(3, 8))
    candidates, held = ((torch.randn(rows, 5), torch.randint(4, (rows,))) for rows in (6, 9))

    def gradient(inputs, labels):
        loss = functional.cross_entropy(detector.eval()(inputs).logits, labels)
        return torch.cat([part.flatten() for part in torch.autograd.grad(loss, list(detector.parameters()))])

    plain = [
        -gradient(row[None], label[None]) @ gradient(*held) for row, label in zip(*candidates, strict=True)
    ]
    torch.testing.assert_close(influence(detector.train(), candidates, held), torch.stack(plain))


def test_fusing_ignores_the_scale_of_either_vector():
    assert fuse(torch.tensor([5.0, 0.0]), torch.tensor([0.0, 0.1])).tolist() == pytest.approx([0.5, 0.5])
    assert fuse(torch.tensor([3.0, 4.0]), torch.tensor([3.0, 4.0])).tolist() == pytest.approx([0.6, 0.8])


def test_each_cluster_gives_its_most_helpful_row():
    hidden, influences = torch.tensor([[0.0], [0.1], [9.0], [9.1]]), torch.tensor([2.0, 1.0, -4.0, -3.0])
    assert lowest_of_each_cluster(hidden, influences, 2).tolist() == [2, 1]


@pytest.mark.filterwarnings("error")
def test_too_few_distinct_rows_repeat_in_a_cycle():
    hidden, influences = torch.tensor([[0.0], [0.0], [9.0]]), torch.tensor([2.0, 1.0, 3.0])
    assert lowest_of_each_cluster(hidden, influences, 5).tolist() == [1, 2, 1, 2, 1]
