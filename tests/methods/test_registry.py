import pytest
import torch
import yaml

import ced
from ced.config import choices
from ced.config.own_code import OWN
from ced.config.presets import CODE, PRESETS
from ced.config.schema import GeneratorSettings
from ced.methods import registry
from ced.methods.registry import SELECTIONS
from ced.methods.replay.gmm import GaussianMixtures, Mixture
from tests.support import ROOT


@pytest.mark.parametrize("name", ["DISTILLATIONS", "SELECTIONS", "GENERATORS", "REBALANCERS", "COMBINERS"])
def test_every_value_of_a_key_has_its_class(name):
    assert getattr(choices, name).keys() - {OWN} == getattr(registry, name).keys()


def test_every_presets_code_has_its_class():
    assert set(CODE.values()) == registry.METHODS.keys()
    for name, method in registry.METHODS.items():
        assert method.__name__ == name
        assert method.settings == method.options == {}, (
            f"These have no effect in {name}. Put them in its preset."
        )


def test_no_two_presets_have_one_name():
    files = (ROOT / "ced" / "config" / "presets").glob("*.yaml")
    names = [key.value for file in files for key, _ in yaml.compose(file.read_bytes()).value]
    assert sorted(names) == sorted(PRESETS)


def test_a_preset_may_write_a_number_with_an_exponent_and_no_point():
    assert PRESETS["sharpseq"]["train.epsilon"] == 1e-8


def test_a_generator_keeps_its_tensors_in_the_state_that_it_was_given():
    generator = GaussianMixtures(GeneratorSettings(components=1), state := {})
    generator.fit({"A": torch.tensor([[0.0, 1], [2, 1], [4, 1]])}, ["A"])
    assert state["means/A"].tolist() == [[2, 1]]
    assert state["variances/A"].tolist() == [pytest.approx([8 / 3, 0], abs=1e-5)]


@pytest.mark.parametrize(("noise", "variance"), [("auto", 0.5), ("independent", 0.5), ("shared", 1)])
def test_the_variance_of_a_pooled_samples_mean_half(noise, variance):
    generator = GaussianMixtures(GeneratorSettings(noise=noise))
    generator.keep("A", Mixture(torch.ones(1), torch.zeros(1, 2), torch.ones(1, 2)))
    samples = generator.generate("A", 20_000, torch.Generator().manual_seed(0))
    assert samples.mean(dim=1).var().item() == pytest.approx(variance, rel=0.03)


def test_random_selection_draws_distinct_mentions_evenly():
    rows = ced.Rows(
        logits=None, representation=None, labels=torch.ones(4), teacher_logits=None, parameters={}
    )
    torch.manual_seed(0)
    picks = torch.stack([SELECTIONS["random"]().choose_exemplars(rows, 2) for _ in range(2000)])
    assert (picks[:, 0] != picks[:, 1]).all()
    assert picks.flatten().bincount().tolist() == pytest.approx([1000] * 4, rel=0.07)
