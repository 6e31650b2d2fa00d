from collections import Counter
from unittest import mock

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.mixture import GaussianMixture

from ced.config.entries import read_overrides
from ced.config.resolve import resolve
from ced.config.schema import HeadSettings
from ced.methods.learner import Learner
from ced.methods.registry import GENERATORS
from ced.methods.replay import gmm
from ced.methods.replay.gmm import GaussianMixtures, Mixture, fit_mixtures
from ced.methods.replay.rows import CyclicSampler, Replay
from ced.methods.replay.selection import herd
from ced.models.detector import SpanDetector
from ced.randomness import Randomness


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def fit_mixture(rows, components, **how):
    return fit_mixtures([rows], components, **how)[0]


def test_herding_by_hand():
    # The mean is 4: after 3 comes 7 (sum 10 for 8), not 2 (sum 5), though 2 is nearer the mean.
    assert herd([torch.tensor([[0.0], [2.0], [3.0], [7.0], [8.0]])], 3).tolist() == [[2, 3, 1]]


@given(st.integers(0, 10**6), st.lists(st.integers(3, 25), min_size=1, max_size=6), st.integers(1, 30))
def test_herding_follows_its_definition_for_each_type(seed, sizes, count):
    def plain(hidden):
        picks = []
        for k in range(1, len(hidden) + 1):
            distances = (k * hidden.mean(dim=0) - hidden - hidden[picks].sum(dim=0)).norm(dim=1)
            picks.append(min(set(range(len(hidden))) - set(picks), key=lambda row: distances[row]))
        return (picks * count)[:count]

    types = (torch.randn(sum(sizes), 4, generator=seeded(seed), dtype=torch.float64) + 3).split(sizes)
    assert herd(types, count).tolist() == list(map(plain, types))


def test_three_mentions_fill_a_quota_of_twenty_in_a_cycle():
    assert herd([torch.tensor([[0.0], [4.0], [5.0]])], 20).tolist() == [([1, 0, 2] * 7)[:20]]


def clustered(sizes, width):
    rng = seeded()
    centres = 1.5 * torch.randn(5, width, generator=rng)
    return [
        centres[torch.randint(5, (n,), generator=rng)] + torch.randn(n, width, generator=rng) for n in sizes
    ]


@pytest.mark.parametrize("components", [1, 2, 4])
@pytest.mark.parametrize("width", [3, 48])
def test_a_batch_of_types_gets_scikit_learns_mixtures(components, width):
    types = clustered([40, 33, 63, 70, 127, 300, 50], width)
    for rows, found in zip(types, fit_mixtures(types, components), strict=True):
        plain = GaussianMixture(components, covariance_type="diag", random_state=0).fit(rows.double().numpy())
        expected = (torch.tensor(part).float() for part in (plain.weights_, plain.means_, plain.covariances_))
        torch.testing.assert_close(found, Mixture(*expected))


@pytest.mark.parametrize("summarises", [False, True])
def test_a_types_mixture_does_not_depend_on_the_other_types(summarises):
    types = clustered([4, 5, 6, 7, 8, 9, 12, 15, 17, 30], 24)
    types += [types[2].repeat(2, 1), types[0][:2].repeat(5, 1)]
    together = fit_mixtures(types, 4, summarises)
    gmm._kept_fit.cache_clear()
    torch.testing.assert_close(together, [fit_mixture(rows, 4, summarises=summarises) for rows in types])


@pytest.mark.parametrize(("mentions", "components"), [(3, 3), (599, 4), (600, 8)])
def test_the_number_of_components(mentions, components):
    mixture = fit_mixture(torch.randn(mentions, 3, generator=seeded()), 4)
    assert len(mixture.weights) == components


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("spread", [0, 1e-3, 1])
@pytest.mark.parametrize("mentions", [3, 50])
def test_samples_stay_near_repeated_or_large_rows(mentions, spread):
    rows = 1e4 + spread * torch.randn(mentions, 8, generator=seeded())
    assert (fit_mixture(rows, 4).sample(200, seeded()) - 1e4).abs().max() < 0.01 + 8 * spread


def test_large_rows_that_repeat_get_no_negative_variance():
    rows = 1e6 * torch.randn(3, 64, generator=seeded()).repeat(7, 1)
    assert (fit_mixture(rows, 3).variances > 0).all()


def test_samples_follow_the_data():
    noise = torch.randn(500, 2, generator=seeded()) * torch.tensor([0.5, 2])
    samples = fit_mixture(torch.cat([noise[:400] - 20, noise[400:] + 20]), 2).sample(20_000, seeded())
    high = samples[:, 0] > 0
    assert high.float().mean().item() == pytest.approx(0.2, abs=0.02)
    assert samples[~high].std(dim=0).tolist() == pytest.approx([0.5, 2], rel=0.1)


@given(st.integers(1, 7), st.integers(1, 9))
def test_every_slot_is_drawn_before_any_comes_again(size, count):
    sampler = CyclicSampler(2, range(10, 10 + size), count, seeded())
    drawn = torch.cat([sampler.sample() for _ in range(size)], dim=1).reshape(2, count, size)
    assert (drawn.sort().values == torch.arange(10, 10 + size)).all()


def replay_of(**overrides):
    """Exemplars hold their class, and generated rows its negative. B has no mention, and C no mixture."""
    learner = Learner(SpanDetector(1, HeadSettings(width=4, dropout=0.5)), [("A", "B", "C")])
    learner.detector.grow(torch.randn(3, 4))
    learner.exemplars = {"A": torch.full((20, 1), 1.0), "C": torch.full((20, 1), 3.0)}
    mixtures = GaussianMixtures(state=learner.state.setdefault("mixtures", {}))
    mixtures.keep("A", Mixture(torch.ones(1), -torch.ones(1, 1), torch.zeros(1, 1)))
    return learner, replay_in_task(2, learner, resolve(read_overrides(overrides)))


def replay_in_task(number, learner, settings):
    return Replay(
        learner,
        GENERATORS[settings.generator.kind](settings.generator, learner.state["mixtures"]),
        settings,
        Randomness(0, number),
    )


def tally(batches):
    pairs = (zip(batch.labels.tolist(), batch.inputs[:, 0].tolist(), strict=True) for batch in batches)
    return Counter(pair for batch in pairs for pair in batch)


def test_an_even_draw_is_half_real_and_half_generated():
    _, replay = replay_of(generator={"mix": "even"})
    assert tally([replay.draw()]) == {(1, 1): 2, (1, -1): 2, (3, 3): 4}


def test_a_draw_by_ratio_has_r_generated_rows_to_each_real_one():
    _, replay = replay_of(generator={"mix": "by_ratio", "ratio": 5})
    assert tally(replay.draw() for _ in range(30)) == {(1, 1): 20, (1, -1): 100, (3, 3): 120}


def test_a_types_pool_is_the_same_in_every_later_task():
    learner, _ = replay_of()
    learner.state["mixtures"]["variances/A"] = torch.ones_like(learner.state["mixtures"]["variances/A"])
    settings = resolve(read_overrides({"generator.ratio": 1, "memory.draw": "all"}))
    second = replay_in_task(2, learner, settings)
    learner.tasks.append(("D",))
    learner.pools = None
    assert tally([replay_in_task(3, learner, settings).draw()]) == tally([second.draw()])


def test_a_pool_is_generated_again_only_if_its_mixture_is_new(monkeypatch):
    learner, _ = replay_of()
    settings = resolve(read_overrides({"generator.ratio": 1, "memory.draw": "all"}))
    mixtures, generate = learner.state["mixtures"], mock.create_autospec(Mixture.sample)
    generate.side_effect = Mixture.sample
    mixtures["variances/A"].fill_(1)
    monkeypatch.setattr(Mixture, "sample", generate)
    learner.pools = None
    first, again = (tally([replay_in_task(2, learner, settings).draw()]) for _ in range(2))
    assert (first, generate.call_count) == (again, 1)
    mixtures["means/A"] = mixtures["means/A"] + 100
    assert tally([replay_in_task(2, learner, settings).draw()]) != first


def test_an_old_types_first_mixture_gives_the_pools_of_a_resumed_run():
    learner, _ = replay_of()
    settings = resolve(read_overrides({"generator.ratio": 1, "memory.draw": "all"}))
    learner.pools = None
    replay_in_task(2, learner, settings)
    learner.tasks.append(("D",))
    GaussianMixtures(state=learner.state["mixtures"]).keep("C", Mixture(torch.ones(1), *torch.ones(2, 1, 1)))
    going_on = replay_in_task(3, learner, settings).draw()
    learner.pools = None
    assert torch.equal(replay_in_task(3, learner, settings).draw().inputs, going_on.inputs)


def test_kt_replays_the_whole_memory():
    _, replay = replay_of(method="kt")
    assert tally([replay.draw()]) == {(1, 1): 20, (3, 3): 20}


def test_cached_teacher_logits_are_those_without_dropout():
    learner, replay = replay_of()
    replay.ask_teacher(with_hidden=False)
    batch = replay.draw()
    torch.testing.assert_close(batch.teacher, learner.detector.eval()(batch.inputs).logits)


def test_a_summary_has_no_component_that_copies_a_mention():
    rows = torch.randn(21, 6, generator=seeded())
    rows[:10] += 20
    rows[-1] -= 50

    def copies(mixture):
        return int((torch.cdist(mixture.means, rows).min(dim=1).values < 0.1).sum())

    summary = fit_mixture(rows, 4, summarises=True)
    assert copies(fit_mixture(rows, 4)) > copies(summary) == 0
    assert len(summary.weights) > 1


def test_a_draw_of_several_steps_is_that_of_each_in_turn():
    one, several = (CyclicSampler(3, range(2, 9), 4, seeded()) for _ in range(2))
    in_turn = torch.cat([one.sample() for _ in range(9)], dim=1)
    assert torch.equal(torch.cat([several.sample(4), several.sample(5)], dim=1), in_turn)


def test_a_kept_mixture_serves_only_the_same_rows_and_components(monkeypatch):
    rows = torch.randn(40, 3, generator=seeded()) + 7
    first = fit_mixture(rows, 2)
    expected = first.means.clone()
    first.means.zero_()
    assert len(fit_mixture(rows, 3).weights) == 3
    assert not torch.allclose(fit_mixture(rows + 1, 2).means, expected)
    monkeypatch.delattr("ced.methods.replay.em.fit")
    assert torch.equal(fit_mixture(rows.clone(), 2).means, expected)
