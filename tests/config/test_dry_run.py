import pytest
import transformers
import yaml

import ced
from ced.config.presets import PRESETS
from ced.models.encoder_spec import find_encoder
from ced.models.recipe import FAMILIES
from tests.support import python, snapshot

WITHOUT_TORCH = """
import runpy, sys
for command in (["train", "run.yaml", "method=hanet"], ["sweep", "sweep.yaml"]):
    sys.argv = ["ced", *command, "--dry-run"]
    try:
        runpy.run_module("ced", run_name="__main__")
    except SystemExit as end:
        assert not end.code
print("loaded:", sorted({"torch", "transformers", "ray"} & sys.modules.keys()))
"""


def test_a_dry_run_of_any_preset_loads_no_torch_and_writes_nothing(mini_settings, tmp_path):
    (tmp_path / "run.yaml").write_text(yaml.safe_dump(mini_settings))
    sweep = {"base": mini_settings, "grid": {"method": list(PRESETS)}}
    (tmp_path / "sweep.yaml").write_text(yaml.safe_dump(sweep))
    before = snapshot(tmp_path)
    done = python("-c", WITHOUT_TORCH, cwd=tmp_path)
    assert done.stdout.endswith("loaded: []\n"), done.stderr
    assert "augmentation: 6.0" in done.stdout
    assert all(name in done.stdout for name in PRESETS)
    assert snapshot(tmp_path) == before


def test_a_dry_runs_config_gives_the_same_run(mini_settings, caplog):
    caplog.set_level("INFO")
    planned = ced.train(None, mini_settings | {"method": "ledot", "options.words": 7}, dry_run=True)
    assert planned["config"]["options"]["words"] == 7
    assert ced.train(planned["config"], dry_run=True)["identity"] == planned["identity"]
    assert "--out" not in caplog.text


@pytest.mark.parametrize("family", sorted(FAMILIES.keys() - {"xmod"}))
def test_an_encoders_sizes_are_those_that_transformers_reads(tmp_path, family):
    transformers.AutoConfig.for_model(family).save_pretrained(tmp_path)
    (tmp_path / "model.safetensors").touch()
    spec, config = find_encoder(str(tmp_path)), transformers.AutoConfig.from_pretrained(tmp_path)
    sizes = (config.num_hidden_layers, config.hidden_size, config.max_position_embeddings)
    assert (spec.depth, spec.width, spec.positions, spec.family) == (*sizes, config.model_type)
