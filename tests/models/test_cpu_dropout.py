"""The encoder's dropout on a CPU, against torch's own."""

import pytest
import torch
from torch.nn import functional

from ced.config.schema import HeadSettings, PromptSettings
from ced.models.cpu_dropout import CpuDropout
from ced.models.encoder import Encoder
from ced.models.encoder_spec import find_encoder
from ced.models.prompt_detector import PromptDetector

# It takes the faster form, and drops nothing.
ALMOST_NONE = 1e-9
VISIBLE = (torch.arange(5) < torch.tensor([5, 3])[:, None])[:, None, None]


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_values_are_dropped_independently_at_the_rate_and_by_torchs_seed(rate):
    with CpuDropout():
        torch.manual_seed(0)
        first, second = (functional.dropout(torch.ones(333, 301), rate) for _ in range(2))
        torch.manual_seed(0)
        assert torch.nn.Dropout(rate)(torch.ones(333, 301)).equal(first)
        assert functional.dropout(first, rate, training=False).equal(first)
    assert first.unique().tolist() == pytest.approx([0, 1 / (1 - rate)])
    assert (first == 0).float().mean() == pytest.approx(rate, abs=0.005)
    for other in (second, first.roll(1)):
        assert (first + other == 0).float().mean() == pytest.approx(rate**2, abs=0.005)


@pytest.mark.parametrize(
    "options",
    [{}, {"attn_mask": VISIBLE, "scale": 0.3}, {"attn_mask": VISIBLE.log()}, {"is_causal": True}],
    ids=["plain", "boolean mask", "added mask", "causal"],
)
def test_attention_and_its_gradients_equal_torchs(options):
    inputs, upstream = (
        [torch.randn(2, 3, 5, 4, requires_grad=True) for _ in range(3)],
        torch.randn(2, 3, 5, 4),
    )
    expected = functional.scaled_dot_product_attention(*inputs, **options)
    with CpuDropout():
        found = functional.scaled_dot_product_attention(*inputs, dropout_p=ALMOST_NONE, **options)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(own, inputs, upstream) for own in (found, expected)))


def test_attention_drops_its_weights():
    alike, one_hot = torch.zeros(50, 1, 20, 20), torch.eye(20)
    with CpuDropout():
        weights = functional.scaled_dot_product_attention(alike, alike, one_hot, dropout_p=0.2)
    assert weights.unique().tolist() == pytest.approx([0, 1 / 20 / 0.8])
    assert (weights == 0).float().mean() == pytest.approx(0.2, abs=0.02)


def test_a_recomputed_layer_drops_the_same_values(encoder):
    gradients = []
    for checkpointing in (False, True):
        model = Encoder(find_encoder(str(encoder)), (3,), "float32", torch.device("cpu"))
        torch.manual_seed(0)
        detector = PromptDetector(model, HeadSettings(width=8), PromptSettings(checkpointing=checkpointing))
        detector.grow(torch.randn(1, 8), [["Rain"]])
        total = detector.train()(torch.tensor([[0, 0, 7, 8]])).representation.sum()
        # A step may take several backward passes.
        gradients += [torch.autograd.grad(total, detector.prompts, retain_graph=True) for _ in range(2)]
    assert gradients[0][0].any()
    torch.testing.assert_close(gradients, gradients[:1] * 4)
