import itertools

import pytest

import ced
from tests.mini import GROUPS, TO_CONVERGENCE, write_lines


@pytest.fixture(scope="session")
def first(train):
    """It knows four types. The mentions of Hire and Travel were no events to it."""
    return train("retain", TO_CONVERGENCE | {"tasks.groups": GROUPS[:2]}) / "model"


@pytest.fixture
def learn(tmp_path):
    """Learn these records, and return the new model."""
    numbers = itertools.count()

    def run(model, records, *overrides, **options):
        folder = tmp_path / f"update-{next(numbers)}"
        file = write_lines(folder / "update.jsonl", records)
        ced.learn(model, file, ["train.device=cpu", *overrides], out=folder / "model", **options)
        return folder / "model"

    return run
