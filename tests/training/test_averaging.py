import torch

from ced.training import loop
from ced.training.averaging import WeightAverage
from tests.support import read_lines, weights


def test_each_step_counts_by_its_age_and_the_parameters_get_their_own_values_back():
    average, parameters = WeightAverage(0.5), {"w": torch.nn.Parameter(torch.zeros(1))}
    for value in (7, 14, 21):
        parameters["w"].data.fill_(value)
        average.update(parameters)
    memory = parameters["w"].data_ptr()
    with average.swapped_into(parameters):
        torch.testing.assert_close(parameters["w"].data, torch.tensor([(7 + 2 * 14 + 4 * 21) / 7]))
    assert (parameters["w"].item(), parameters["w"].data_ptr()) == (21, memory)


def test_a_model_gets_the_average_of_steps_that_it_does_not_change(train, monkeypatch):
    settings, seen = {"tasks.joint": True, "train.epochs": 2, "train.early_stopping": False}, []
    averaged = train("finetune", settings | {"train.ema_decay": 0.9})
    monkeypatch.setattr(loop, "after_step", lambda state: seen.append(state.parameters["classifier"].clone()))
    plain = train("finetune", settings)
    shares = 0.9 ** torch.arange(len(seen)).flip(0)
    expected = torch.stack(seen, dim=2) @ shares / shares.sum()
    torch.testing.assert_close(weights(averaged)["classifier"], expected)
    losses = [[row.get("loss/ed") for row in read_lines(run / "history.jsonl")] for run in (plain, averaged)]
    assert losses[0] == losses[1]
