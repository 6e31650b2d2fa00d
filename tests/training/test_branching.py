"""Kernels that a graph may run at once must not depend on each other."""

import random
from graphlib import TopologicalSorter

import pytest
import torch

from ced.training.branching import Dependencies, Lanes
from tests.training.tape import Tape, tensors
from tests.training.test_capture import CASES, taped_steps


def dependencies(tape):
    found, after = Dependencies(), []
    tape.kernels = [entry for entry in tape.kernels if not entry[0].is_view]
    for kernel, arguments, options, result in tape.kernels:
        after.append(found.of(kernel, arguments, options))
        found.add(kernel, arguments, options, result)
    return after


def test_a_kernel_waits_for_its_inputs_writers_and_for_the_readers_of_what_it_overwrites():
    x, y = torch.ones(4), torch.ones(4)
    with Tape() as tape:
        double, triple = x * 2, x * 3
        x[:2].add_(1)
        torch.add(double, triple, out=y)
        torch._foreach_mul_([x, y], 2)
    assert dependencies(tape) == [set(), set(), {0, 1}, {0, 1}, {2, 3}]


def test_chains_keep_their_lanes_and_share_one_only_when_there_are_too_few():
    two_chains_and_their_join = [[], [0], [], [2], [1], [3, 4]]
    assert list(map(Lanes(3).assign, two_chains_and_their_join)) == [0, 0, 1, 1, 0, 0]
    assert list(map(Lanes(2).assign, [[], [0], [], []])) == [0, 0, 1, 1]


@pytest.mark.parametrize("name", CASES)
def test_a_step_gives_the_same_in_any_order_that_the_dependencies_allow(name):
    (tape,) = taped_steps(CASES[name] | {"head.dropout": 0, "head.input_dropout": 0}, old_types=3, steps=1)
    after, recorded = dependencies(tape), tape.kernels
    written = [tensor for tensor, _ in tape.overwritten]
    expected = [tensor.clone() for tensor in written]
    used, made = set(), []
    for _, arguments, options, result in recorded:
        used |= {tensor.untyped_storage().data_ptr() for tensor in tensors((arguments, options))}
        made += [
            t for t in tensors(result) if t.untyped_storage().data_ptr() not in used and t.is_floating_point()
        ]

    for seed in range(3):
        sorter, rng, ready, order = TopologicalSorter(dict(enumerate(after))), random.Random(seed), [], []
        sorter.prepare()
        while ready := [*ready, *sorter.get_ready()]:
            order.append(ready.pop(rng.randrange(len(ready))))
            sorter.done(order[-1])
        assert order != sorted(order)
        tape.undo()
        for tensor in made:  # So that a kernel which runs too early reads no right value.
            tensor.fill_(torch.nan)
        tape.kernels = [recorded[number] for number in order]
        tape.replay()
        torch.testing.assert_close(written, expected, rtol=0, atol=0)
