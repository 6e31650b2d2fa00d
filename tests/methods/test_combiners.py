import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ced.methods.registry import COMBINERS

KINDS = ["nash", "pcgrad", "imtl", "mgda", "cagrad"]
problems = st.tuples(st.integers(0, 10**6), st.integers(2, 4))


def combine(kind, gram):
    return COMBINERS[kind]().combine(torch.from_numpy(gram), list("abcd"[: len(gram)]))


def gradients(seed, count):
    random = np.random.default_rng(seed)
    return random.normal(size=(count, 6)) * 10 ** random.uniform(-1, 1, size=(count, 1))


def direction(kind, rows):
    rows = np.array(rows, dtype=float)
    return np.array(combine(kind, rows @ rows.T).alpha) @ rows


def test_pcgrad_projects_conflicting_gradients_and_sums_them():
    # (1, 0) loses its part along (-1, 1) and becomes (½, ½); (-1, 1) becomes (0, 1).
    assert direction("pcgrad", [[1, 0], [-1, 1]]) == pytest.approx([0.5, 1.5])
    assert direction("pcgrad", [[1, 0], [1, 1]]) == pytest.approx([2, 1])


def test_pcgrad_gives_the_classifier_the_plain_sum():
    assert combine("pcgrad", np.array([[1.0, -1], [-1, 2]])).classifier == [1, 1]


@given(problems)
def test_imtl_projects_equally_on_every_unit_gradient(problem):
    rows = gradients(*problem)
    alpha = np.array(combine("imtl", rows @ rows.T).alpha)
    projections = rows @ (alpha @ rows) / np.linalg.norm(rows, axis=1)
    assert alpha.sum() == pytest.approx(1)
    assert projections == pytest.approx(projections[0], rel=1e-6)


@given(problems)
def test_mgda_finds_the_shortest_mix(problem):
    rows = gradients(*problem)
    alpha = np.array(combine("mgda", rows @ rows.T).alpha) / len(rows)
    mix = alpha @ rows
    assert alpha.min() >= 0
    assert alpha.sum() == pytest.approx(1)
    # A point of a convex hull is its shortest when no corner lies nearer the origin along it.
    assert (rows @ mix).min() >= mix @ mix * (1 - 1e-6)


@given(problems)
def test_cagrad_best_serves_the_worst_objective_within_its_ball(problem):
    rows = gradients(*problem)
    mean, found = rows.mean(axis=0), direction("cagrad", rows) * 1.16 / len(rows)
    radius = 0.4 * np.linalg.norm(mean)
    assert np.linalg.norm(found - mean) == pytest.approx(radius, rel=1e-4)
    others = np.random.default_rng(0).dirichlet(np.ones(len(rows)), size=500) @ rows
    others = mean + radius * others / np.linalg.norm(others, axis=1, keepdims=True)
    assert (rows @ found).min() >= (others @ rows.T).min(axis=1).max() - 1e-4 * (rows @ rows.T).max()


@pytest.mark.parametrize("kind", KINDS)
def test_a_zero_gradient_gets_no_weight_and_is_counted(kind):
    result = combine(kind, np.diag([4.0, 0, 1]))
    assert result.alpha[1] == 0
    assert min(result.alpha[0], result.alpha[2]) > 0
    assert not result.solved


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "rows", [[[1, 0], [-1, 0]], [[1, 2], [1, 2]], [[0, 0], [0, 0]], [[1e-12, 0], [0, 1e6]]]
)
def test_degenerate_gradients_give_a_finite_direction(kind, rows):
    assert np.isfinite(direction(kind, rows)).all()
