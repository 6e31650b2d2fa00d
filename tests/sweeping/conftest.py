import pytest
import yaml

from tests.sweeping.harness import Sweeps


@pytest.fixture
def sweep_file(tmp_path, mini_settings):
    """Write a sweep over the mini settings. The lines given start at line 2."""

    def write(*lines, **base):
        (tmp_path / "base.yaml").write_text(
            yaml.safe_dump({**mini_settings, "method": "esco-sharpseq", **base})
        )
        (tmp_path / "sweep.yaml").write_text("\n".join(["base: base.yaml", *lines]))
        return tmp_path / "sweep.yaml"

    return write


@pytest.fixture
def sweeps(tmp_path):
    harness = Sweeps(tmp_path)
    yield harness
    harness.close()
