"""The configs, sweeps and manual in the repository agree with the code."""

import json
import re
from importlib.resources import files

import jsonschema
import pytest
import yaml

from ced.settings.entries import read_file
from ced.settings.relevance import ignored_keys
from ced.settings.resolve import resolve
from ced.settings.schema import DESCRIPTIONS, Settings
from ced.sweeping.sweep_file import read_sweep
from tests.support import ROOT

SIX_AXES = "separation.margin separation.weight sam.rho loss.nu generator.ratio generator.components"


@pytest.mark.parametrize("path", sorted(ROOT.glob("configs/*.yaml")), ids=lambda path: path.name)
def test_a_config_sets_only_what_its_method_uses(path):
    entries = read_file(path)
    assert entries.keys().isdisjoint(ignored_keys(resolve(entries)))


@pytest.mark.parametrize("path", sorted(ROOT.glob("tune/*.yaml")), ids=lambda path: path.name)
def test_every_value_of_a_sweep_is_valid_and_the_six_axes_vary(path):
    sweep = read_sweep(path, {})
    first = sweep.base | {key: sweep.values(key)[0] for key in sweep.grid}
    for key in sweep.grid:
        assert all(key not in ignored_keys(resolve(first | {key: value})) for value in sweep.values(key))
    assert all(len(sweep.values(key)) > 1 for key in SIX_AXES.split())


def test_the_cluster_file_fits_rays_schema():
    schema = json.loads((files("ray") / "autoscaler" / "ray-schema.json").read_text())
    jsonschema.validate(yaml.safe_load((ROOT / "launch" / "cluster.yaml").read_text()), schema)


def test_the_manual_lists_every_setting_with_its_default():
    rows = re.findall(
        r"^\| `([a-z_.]+)` \| `(.*?)` \|", (ROOT / "docs" / "settings.md").read_text("utf-8"), re.M
    )
    assert [key for key, _ in rows] == list(DESCRIPTIONS)
    assert Settings().replace({key: yaml.safe_load(default) for key, default in rows}) == Settings()
