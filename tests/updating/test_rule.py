"""The choice between a rehearsed rule and the standard one."""

import pytest
import torch

from ced.updating import rule
from ced.updating.evidence import Evidence, centre
from tests.mini import GROUPS, TO_CONVERGENCE
from tests.support import stored_state
from tests.updating.sentences import few


def is_standard(model):
    weights, standard = stored_state(model)["rule/weights"], torch.stack(list(rule._standard(2).values()))
    return weights.shape == standard.shape and torch.equal(weights, standard)


def test_few_types_are_rehearsed_only_where_the_standard_rule_clearly_fails(first):
    """The mini encoder is random, and its text has thirty words."""
    assert not is_standard(first)


@pytest.mark.parametrize(("least_types", "expected"), [(5, True), (4, False)])
def test_without_a_clear_lead_the_number_of_types_decides(train, learn, monkeypatch, least_types, expected):
    monkeypatch.setattr(rule, "_CLEAR_LEAD", 1)
    monkeypatch.setattr(rule, "_LEAST_TYPES", least_types)
    model = train("retain", TO_CONVERGENCE | {"tasks.groups": GROUPS[:2], "seed": least_types}) / "model"
    assert is_standard(model) == is_standard(learn(model, few("Hire"))) == expected


@pytest.mark.parametrize("layers", [1, 2, 4])
def test_the_standard_rule_finds_a_cluster_among_other_points(layers):
    rng, width = torch.Generator().manual_seed(0), 192 // layers

    def points(count, around=0):
        parts = around + torch.randn(count, layers, width, generator=rng)
        return torch.nn.functional.normalize(parts, dim=2).flatten(1) / layers**0.5

    middle = torch.randn(layers, width, generator=rng)
    events = centre(points(50), layers)
    evidence = Evidence.of(points(5, middle), points(60), points(96), torch.ones(96), events)
    *blend, bias, shift = rule._standard(layers)[5].tolist()

    def share_found(spans):
        return (evidence.at(spans) @ torch.tensor(blend) + bias + shift > 0).float().mean()

    assert share_found(points(200, middle)) > 0.9
    assert share_found(points(2000)) < 0.01
