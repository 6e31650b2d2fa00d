import itertools

import pytest

from benchmarks.synthetic_runs import GROUPS, manifest, write_run


@pytest.fixture
def runs(tmp_path):
    return tmp_path / "runs"


@pytest.fixture
def add(runs):
    """Write a setting's runs, one for each test score, in orders 0, 1, ... Returns their folders."""
    numbers = itertools.count()

    def write(values, dev, tests, groups=GROUPS, data_hash="d1", **changes):
        values = {"method": values} if isinstance(values, str) else values
        return [
            write_run(
                runs / str(next(numbers)),
                manifest({"tasks.order": order} | values, groups, data_hash),
                dev,
                test,
                **changes,
            )
            for order, test in enumerate(tests)
        ]

    return write
