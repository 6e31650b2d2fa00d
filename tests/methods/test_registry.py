import pytest
import torch

import ced
from ced.config.schema import Settings
from ced.methods.registry import COMBINERS, GENERATORS, SELECTIONS
from ced.methods.replay.generators.gmm import GaussianMixtures, Mixture
from tests.support import python


def test_declarations_are_read_without_torch():
    code = "import sys, ced.config.resolve as r; r.resolve({}); print({'torch', 'numpy'} & set(sys.modules))"
    assert python("-c", code).stdout == "set()\n"


@pytest.mark.parametrize(
    ("registry", "part"),
    [(SELECTIONS, ced.Selection), (GENERATORS, ced.Generator), (COMBINERS, ced.Combiner)],
)
def test_built_in_parts_are_written_against_the_public_classes(registry, part):
    assert all(issubclass(kind, part) for kind in registry.values())


def test_a_component_sees_its_own_settings_and_state_alone():
    settings, states = Settings().replace({"generator.kind": "gmm", "generator.components": 1}), {}
    generator = GENERATORS.build(settings, states)
    generator.fit({"A": torch.tensor([[0.0, 1], [2, 1], [4, 1]])}, ["A"])
    assert dict(generator.options) == {"components": 1, "noise": "auto"}
    assert states["mixtures"]["means/A"].tolist() == [[2, 1]]
    assert states["mixtures"]["variances/A"].tolist() == [pytest.approx([8 / 3, 0], abs=1e-5)]


@pytest.mark.parametrize(("noise", "variance"), [("auto", 0.5), ("independent", 0.5), ("shared", 1)])
def test_the_variance_of_a_pooled_samples_mean_half(noise, variance):
    generator = GaussianMixtures(GaussianMixtures.Options(noise=noise))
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
