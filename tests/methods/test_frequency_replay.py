from collections import Counter

import numpy as np
import pytest
import torch

from ced.config.entries import read_overrides
from ced.config.resolve import resolve
from ced.config.schema import HeadSettings, TrainSettings
from ced.data.tasks import Examples
from ced.methods.contract import NEW, REPLAY
from ced.methods.learner import Learner
from ced.methods.registry import GENERATORS
from ced.methods.replay.frequency import FrequencyReplay, OrdinaryRows
from ced.methods.replay.gmm import GaussianMixtures, Mixture
from ced.methods.samplers import NewRows, SpanSampler
from ced.models.detector import SpanDetector
from ced.models.source import VectorSource
from ced.randomness import Randomness


def old_learner(variance=0.0):
    """Exemplars hold their class, and generated rows its negative. B has no mention, and C no mixture."""
    learner = Learner(
        SpanDetector(2, HeadSettings(width=4, dropout=0.5)), [("A", "B", "C")], mentions={"A": 118, "C": 2}
    )
    learner.detector.grow(torch.randn(3, 4))
    learner.exemplars = {"A": torch.full((20, 2), 1.0), "C": torch.full((20, 2), 3.0)}
    mixture = Mixture(torch.ones(1), -torch.ones(1, 2), torch.full((1, 2), variance))
    GaussianMixtures(state=learner.state.setdefault("mixtures", {})).keep("A", mixture)
    return learner


def replay_of(learner, held_out=0, **overrides):
    settings = resolve(read_overrides({"method": "retain", "generator.mix": "even", **overrides}))
    return FrequencyReplay(
        learner,
        GENERATORS[settings.generator.kind](settings.generator, learner.state["mixtures"]),
        settings,
        Randomness(0, 2),
        held_out,
    )


def an_epoch(replay, steps=4):
    replay.begin_epoch(steps)
    batches = [replay.draw() for _ in range(steps)]
    return torch.cat([b.labels for b in batches]), torch.cat([b.inputs[:, 0] for b in batches])


def tally(replay):
    return Counter(zip(*(column.tolist() for column in an_epoch(replay)), strict=True))


def test_an_epoch_has_each_types_mentions_half_real_and_half_generated():
    assert tally(replay_of(old_learner())) == {(1, 1): 59, (1, -1): 59, (3, 3): 2}


def test_a_mix_by_ratio_has_r_generated_rows_to_each_real_one():
    replay = replay_of(old_learner(), **{"generator.mix": "by_ratio", "generator.ratio": 58})
    assert tally(replay) == {(1, 1): 2, (1, -1): 116, (3, 3): 2}


def test_without_exemplars_every_row_is_generated():
    learner = old_learner()
    learner.exemplars = {}
    assert an_epoch(replay_of(learner), steps=2)[1].tolist() == [-1] * 118


def test_held_out_exemplars_are_not_replayed():
    learner = old_learner()
    learner.exemplars["A"][-2:] = 9
    assert (1, 9) in tally(replay_of(learner))
    assert (1, 9) not in tally(replay_of(learner, held_out=2))


def test_samples_are_fresh_and_have_their_components_spread():
    learner = old_learner(variance=9)
    learner.exemplars, learner.mentions = {}, {"A": 5000}
    replay = replay_of(learner)
    first, second = an_epoch(replay)[1], an_epoch(replay)[1]
    assert (first.mean().item(), first.std().item()) == pytest.approx((-1, 3), abs=0.15)
    assert not torch.equal(first.sort().values, second.sort().values)


def test_samples_of_one_piece_mentions_have_equal_halves_as_those_do():
    replay = replay_of(old_learner(variance=1))
    replay.begin_epoch(1)
    first, last = replay.draw().inputs.T
    assert torch.equal(first, last)


def test_the_teacher_stays_as_it_was_asked_and_has_no_dropout():
    learner = old_learner(variance=1)
    replay = replay_of(learner)
    replay.ask_teacher(with_hidden=False)
    replay.begin_epoch(1)
    before = SpanDetector(2, HeadSettings(width=4, dropout=0))
    before.restore({name: weight.clone() for name, weight in learner.detector.state_dict().items()})
    learner.detector.grow(torch.randn(2, 4))
    learner.detector.trunk[0].weight.data += 1
    batch = replay.draw()
    torch.testing.assert_close(batch.teacher, before(batch.inputs).logits)


def sampler_of(replay=None, **train):
    """40 events and 400 negatives. A row's vector holds its number."""
    source = VectorSource(np.arange(440.0)[:, None], torch.device("cpu"))
    examples = Examples(np.arange(440), np.where(np.arange(440) % 11 == 0, 4, 0))
    return SpanSampler(NewRows(source, examples, None), replay, TrainSettings(**train))


def test_an_epoch_has_every_event_and_a_fresh_share_of_negatives_that_weighs_as_all():
    sampler, rng = sampler_of(negative_share=0.25, batch_size=500), torch.Generator().manual_seed(0)
    first, second = (sampler.draw(*sampler.epoch(rng))[NEW] for _ in range(2))
    assert Counter(zip(first.labels.tolist(), first.sample_weight.tolist(), strict=True)) == {
        (4, 1): 40,
        (0, 4): 100,
    }
    assert len(first.inputs.unique()) == 140
    assert len(torch.cat([first.inputs, second.inputs]).unique()) > 200


def test_new_and_replayed_rows_share_a_step_and_weigh_as_in_the_whole_corpus():
    sampler = sampler_of(replay_of(old_learner()), negative_share=0.25, batch_size=65)
    steps = [sampler.draw(positions) for positions in sampler.epoch(torch.Generator().manual_seed(0))]
    assert [(len(step[NEW].labels), len(step[REPLAY].labels)) for step in steps] == [(35, 30)] * 4
    assert sampler.batch_shares(steps[0]) == pytest.approx({NEW: 440 / 560, REPLAY: 120 / 560})


@pytest.mark.parametrize(("noise", "variance"), [("auto", 1), ("shared", 1), ("independent", 0.5)])
def test_the_variance_of_a_samples_mean_half(noise, variance):
    learner = old_learner(variance=1.0)
    learner.exemplars, learner.mentions = {}, {"A": 20_000}
    replay = replay_of(learner, **{"generator.noise": noise})
    replay.begin_epoch(1)
    assert replay.draw().inputs.mean(dim=1).var().item() == pytest.approx(variance, rel=0.03)


def test_a_drawn_share_of_the_ordinary_rows_counts_as_all_of_them():
    learner, settings = old_learner(), resolve(read_overrides({"method": "retain"}))
    ordinary = OrdinaryRows(torch.zeros(9, 2), per_epoch=40, weight=4)
    generator = GENERATORS[settings.generator.kind](settings.generator, learner.state["mixtures"])
    replay = FrequencyReplay(learner, generator, settings, Randomness(0, 2), ordinary=ordinary)
    source = VectorSource(np.zeros((280, 2), np.float32), torch.device("cpu"))
    new = NewRows(source, Examples(np.arange(280), np.full(280, 4)), None)
    sampler = SpanSampler(new, replay, TrainSettings(batch_size=1000))
    batches = sampler.draw(sampler.epoch(torch.Generator())[0])
    assert batches[REPLAY].sample_weight[batches[REPLAY].labels == 0].sum() == 160
    # The old text had 120 mentions and 160 other spans, and so is as large as the new.
    assert sampler.batch_shares(batches) == pytest.approx({NEW: 0.5, REPLAY: 0.5})
