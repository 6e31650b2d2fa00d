import pytest

import ced
from ced.sweeping.resources import per_trial
from ced.sweeping.sweep_file import Resources


@pytest.mark.parametrize(
    ("asked", "device", "gpus", "given"),
    [
        (None, "auto", 4, 1),
        (None, "auto", 0, 0),
        (None, "cpu", 4, 0),
        (None, "cuda", 0, 1),
        (0.25, "auto", 4, 0.25),
    ],
)
def test_gpus_per_trial(asked, device, gpus, given):
    assert per_trial(Resources(gpu=asked), device, {"CPU": 8, "GPU": gpus}) == {"CPU": 1, "GPU": given}


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["resources.cpu=10000"], "needs 10000 CPU, but"),
        (["resources.gpu=0", "train.device=cuda"], "Change one"),
    ],
)
def test_an_impossible_request_is_refused_before_any_work(sweep_file, tmp_path, overrides, message):
    with pytest.raises(ced.UserError, match=message):
        ced.sweep(sweep_file("grid: {seed: [1]}"), overrides, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()
