from math import e

import pytest
import torch

from ced.methods.replay.autoencoders import fit_autoencoder, negative_elbo


def seeded():
    return torch.Generator().manual_seed(0)


def test_the_loss_is_half_the_squared_error_plus_the_divergence():
    reconstruction, target = torch.tensor([[3.0, 4.0], [0.0, 0.0]]), torch.zeros(2, 2)
    mean, log_variance = torch.tensor([[2.0], [0.0]]), torch.tensor([[0.0], [1.0]])
    expected = (12.5 + 2 + (e - 2) / 2) / 2
    assert negative_elbo(reconstruction, target, mean, log_variance).item() == pytest.approx(expected)


def test_a_conditional_one_samples_each_type_in_its_own_place():
    torch.manual_seed(0)
    centres = [torch.full([8], 50.0), torch.full([8], 70.0)]
    decoder = fit_autoencoder([centre + torch.randn(64, 8) for centre in centres], epochs=100)
    for index, centre in enumerate(centres):
        assert (decoder.sample(index, 200, seeded()).mean(dim=0) - centre).abs().max() < 3


def test_repeated_rows_are_sampled_as_they_are():
    rows = torch.tensor([[1e4, -2.0, 0.0]] * 3)
    torch.testing.assert_close(fit_autoencoder([rows], epochs=3).sample(0, 3, seeded()), rows)
