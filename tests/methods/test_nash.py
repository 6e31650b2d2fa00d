import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ced.methods.optim.nash_solver import nash_weights, nash_weights_on_device

pytestmark = pytest.mark.filterwarnings("error")


def solve(gradients):
    gradients = np.array(gradients, dtype=float)
    return nash_weights(gradients @ gradients.T)


def solve_on_device(gradients):
    gradients = torch.tensor(np.array(gradients, dtype=float))
    alpha, solved = nash_weights_on_device(gradients @ gradients.T)
    return alpha.numpy(), bool(solved)


@st.composite
def independent_gradients(draw):
    random = np.random.default_rng(draw(st.integers(0, 10**6)))
    count, shared = draw(st.integers(1, 5)), draw(st.floats(0, 10))
    gradients = random.normal(size=(count, 12)) + shared * random.normal(size=(count, 1)) * random.normal(
        size=12
    )
    return gradients * 10 ** random.uniform(-6, 6, size=(count, 1))


def test_hand_worked_values():
    np.testing.assert_allclose(solve([[2, 0], [0, 5]]).alpha, [1 / 2, 1 / 5])
    np.testing.assert_allclose(solve([[3, 4]]).alpha, [1 / 5])
    # Two unit gradients with the cosine 0.6: α²·(1 + 0.6) = 1.
    np.testing.assert_allclose(solve([[1, 0], [0.6, 0.8]]).alpha, [1.6**-0.5] * 2)
    np.testing.assert_allclose(solve([[1, 0], [4, 0]]).alpha, [2**-0.5, 2**-0.5 / 4])


@given(independent_gradients())
def test_the_bargaining_equation_holds(gradients):
    alpha, clipped, solved = solve(gradients)
    assert solved
    assert (alpha > 0).all()
    np.testing.assert_allclose(alpha * (gradients @ (alpha @ gradients)), 1, rtol=1e-7)
    assert np.square(alpha @ gradients).sum() == pytest.approx(len(gradients))
    assert np.linalg.norm(clipped @ gradients) == pytest.approx(1)


@given(independent_gradients())
def test_scaling_a_loss_leaves_the_direction(gradients):
    scaled = np.concatenate([1e4 * gradients[:1], gradients[1:]])
    np.testing.assert_allclose(solve(scaled).alpha @ scaled, solve(gradients).alpha @ gradients, atol=1e-6)


@given(independent_gradients())
def test_the_device_finds_the_same_weights(gradients):
    alpha, solved = solve_on_device(gradients)
    assert solved
    np.testing.assert_allclose(alpha, solve(gradients).alpha, rtol=1e-3)


@pytest.mark.parametrize(("cosine", "solved"), [(-0.999, True), (-0.99999, False)])
def test_the_device_gives_up_only_on_gradients_that_all_but_cancel(cosine, solved):
    alpha, found = solve_on_device([[1, 0], [cosine, np.sqrt(1 - cosine**2)]])
    assert found == solved
    np.testing.assert_allclose(alpha, (1 + cosine) ** -0.5 if solved else 1, rtol=1e-3)


def test_gradients_that_cancel_but_for_rounding_fall_back():
    pairs = torch.randn(200, 1, 50, generator=torch.Generator().manual_seed(0)) * torch.tensor([[1], [-0.3]])
    assert not nash_weights((pairs @ pairs.mT).numpy()).solved.any()


def test_each_member_of_a_stack_gets_the_weights_that_it_gets_alone():
    members = np.array(
        [[[1, 0], [0.6, 0.8]], [[3, 4], [-6, -8]], [[np.nan, 0], [0, 1]], [[1, 0], [-1, 0.01]]]
    )
    together = nash_weights(members @ members.mT)
    assert together.solved.tolist() == [True, False, False, True]
    for found, alone in zip(together, zip(*map(solve, members), strict=True), strict=True):
        np.testing.assert_array_equal(found, alone)


@pytest.mark.parametrize("solver", [solve, solve_on_device])
@pytest.mark.parametrize(
    ("gradients", "alpha"),
    [
        ([[2, 0], [0, 0], [0, 4]], [1 / 2, 0, 1 / 4]),
        ([[0, 0], [0, 0]], [0, 0]),
        ([[3, 4], [-6, -8]], [1 / 5, 1 / 10]),
        ([[1, 0], [0, 1], [-1, -1]], [1, 1, 2**-0.5]),
        ([[np.nan, 0], [0, 1]], [0, 0]),
    ],
    ids=["a zero row", "all zeros", "opposites", "a mix cancels", "NaN"],
)
def test_degenerate_gradients_fall_back(solver, gradients, alpha):
    found, *_, solved = solver(gradients)
    np.testing.assert_allclose(found, alpha)
    assert not solved
