import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from ced.methods.composed import ComposedStrategy
from ced.methods.context import TaskContext
from ced.methods.rebalancing import fit_correction
from ced.models.source import VectorSource
from ced.randomness import Randomness
from ced.training.synthetic import (
    GivenVectors,
    Sizes,
    authors_settings,
    fifth_task,
    fill_with_noise,
    trained_learner,
)
from tests.support import read_lines

SIZES, ROWS = Sizes(inputs=6, old_types=3, new_types=2), 2000


def begin(method):
    settings = authors_settings(method=method, **{"sam.mode": "none", "head.width": 8})
    table = fill_with_noise(np.empty((ROWS, SIZES.inputs), np.float32))
    learner, source = trained_learner(settings, SIZES), VectorSource(table, torch.device("cpu"))
    context = TaskContext(learner, fifth_task(ROWS, SIZES), GivenVectors(source), settings, Randomness(0, 2))
    return context, ComposedStrategy(context)


def whole_epoch(sampler):
    return sampler.draw(torch.cat(list(sampler.epoch(torch.Generator()))))


def test_icarl_predicts_the_nearest_mean_of_exemplars_or_of_true_negatives():
    context, strategy = begin("icarl")
    strategy.prepare_to_predict()
    strategy.remember()
    groups = [context.source.inputs(context.task.true_negatives), *context.learner.exemplars.values()]
    means = torch.stack([context.observe(rows).hidden.mean(dim=0) for rows in groups])
    output = context.observe(context.source.inputs(np.arange(200)))
    torch.testing.assert_close(context.learner.detector.class_means, means)
    assert context.learner.detector.decide(output).equal(torch.cdist(output.hidden, means).argmin(dim=1))


def test_eeil_goes_on_with_every_types_exemplars_and_four_times_as_many_negatives():
    _, strategy = begin("eeil")
    assert whole_epoch(strategy.remember().sampler)["new"].labels.bincount().tolist() == [400, *[20] * 5]


def test_eeil_has_five_more_epochs_from_the_second_task(train):
    rows = read_lines(train("eeil") / "history.jsonl")
    assert [row["task"] for row in rows if "loss/balanced" in row] == [2] * 5 + [3] * 5


def test_bic_never_trains_on_the_rows_that_it_fits_on():
    context, strategy = begin("bic")
    trained = torch.cat([batch.inputs for batch in whole_epoch(strategy.stage.sampler).values()])
    strategy.remember()
    seen = []
    context.learner.detector.register_forward_pre_hook(lambda _, arguments: seen.append(arguments[0]))
    strategy.end()
    fitted_on = torch.cat(seen)
    assert len(fitted_on) == 5 * 2 * (1 + 4)
    assert not (fitted_on[:, None] == trained).all(dim=2).any()


def test_bic_undoes_a_known_bias():
    rng = torch.Generator().manual_seed(0)
    logits = 2 * torch.randn(20_000, 5, generator=rng)
    labels = torch.multinomial(logits.softmax(dim=1), 1, generator=rng).squeeze(1)
    logits[:, 3:] = 2 * logits[:, 3:] + 3
    scale, shift = fit_correction(logits, labels, first_new_class=3).tolist()
    assert scale == pytest.approx([1, 1, 1, 0.5, 0.5], abs=0.03)
    assert shift == pytest.approx([0, 0, 0, -1.5, -1.5], abs=0.15)


def test_bics_model_corrects_the_last_tasks_types_alone(train):
    scale, shift = load_file(train("bic") / "model" / "weights.safetensors")["correction"]
    assert ((scale != 1) & (shift != 0)).tolist() == [False] * 5 + [True] * 2
