import torch

from ced.methods.optim.sam import perturbed


def test_the_perturbation_has_length_rho_over_all_parameters_and_leaves_them_alone():
    theta = {"a": torch.tensor([1.0]), "b": torch.tensor([[2.0, 2.0]])}
    point = perturbed(theta, [torch.tensor([3.0]), torch.tensor([[0.0, -4.0]])], rho=0.5)
    torch.testing.assert_close(point, {"a": torch.tensor([1.3]), "b": torch.tensor([[2.0, 1.6]])})
    assert (theta["a"].tolist(), theta["b"].tolist()) == ([1], [[2, 2]])


def test_a_zero_gradient_moves_nothing():
    assert perturbed({"a": torch.ones(2)}, [torch.zeros(2)], rho=0.5)["a"].tolist() == [1, 1]
