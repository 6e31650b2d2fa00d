import pytest
import torch
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode

from ced.models.cpu_linear import linear

ROWS, WIDTH = 300, 512


def layer(uneven, dtype=torch.float32):
    rng = torch.Generator().manual_seed(0)
    inputs = torch.randn(ROWS, WIDTH // 2, generator=rng).repeat(1, 2)
    inputs[torch.randperm(ROWS, generator=rng)[:uneven], -1] += 3
    weight, bias = torch.randn(5, WIDTH, generator=rng) / 16, torch.randn(5, generator=rng)
    return inputs.to(dtype), weight.to(dtype).requires_grad_(), bias.to(dtype).requires_grad_()


@pytest.mark.parametrize("precision", ["float32", "bfloat16", "autocast"])
@pytest.mark.parametrize("uneven", [0, 1, 33, ROWS])
def test_it_has_the_outputs_and_gradients_of_torchs_layer(uneven, precision):
    inputs, *weights = layer(uneven, torch.bfloat16 if precision == "bfloat16" else torch.float32)

    def results(function):
        with torch.autocast("cpu", enabled=precision == "autocast"):
            outputs = function(inputs, *weights)
        return outputs, *torch.autograd.grad(outputs.square().mean(), weights)

    tolerance = 1e-5 if precision == "float32" else 2e-2
    torch.testing.assert_close(results(linear), results(functional.linear), rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(("uneven", "rows_of_work"), [(0, ROWS / 2), (33, (ROWS + 64) / 2), (ROWS, ROWS)])
def test_rows_with_equal_halves_take_half_the_work(uneven, rows_of_work):
    with FlopCounterMode(display=False) as counter:
        linear(*layer(uneven))
    assert counter.get_total_flops() == 2 * rows_of_work * WIDTH * 5


def test_inputs_that_need_a_gradient_get_it():
    inputs, weight, bias = layer(uneven=0)
    (gradient,) = torch.autograd.grad(linear(inputs.requires_grad_(), weight, bias).sum(), inputs)
    torch.testing.assert_close(gradient[0], weight.sum(dim=0))
