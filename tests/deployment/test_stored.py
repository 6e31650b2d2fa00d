import json
import shutil

import pytest

import ced
from ced.files import digest
from ced.training.model_folder import read_manifest
from tests import mini
from tests.support import assert_flips_are_refused, read_json

TEXTS = ["town bombed rain.", "crews shut down roads."]


@pytest.fixture
def model(trained, tmp_path):
    return shutil.copytree(trained() / "model", tmp_path / "moved")


def edit(model, change):
    manifest = read_json(model / "model.json")
    del manifest["checksum"]
    change(manifest)
    (model / "model.json").write_text(json.dumps(manifest | {"checksum": digest(manifest)}))


def test_a_model_from_another_machines_gpu_opens_here_with_its_own_encoder_alone(
    model, trained, encoder, tmp_path
):
    def elsewhere(manifest):
        manifest["config"]["train"]["device"] = "cuda"
        manifest["config"]["data"]["path"] = "/elsewhere/corpus"
        manifest["config"]["encoder"]["name"] = "/elsewhere/encoder"

    edit(model, elsewhere)
    with pytest.raises(ced.UserError, match=r"'/elsewhere/encoder' cannot be loaded.* Set encoder.name"):
        ced.predict(model, TEXTS)
    with pytest.raises(ced.UserError, match=r"revision.*encoder\.name"):
        ced.predict(model, TEXTS, {"encoder.name": mini.write_encoder(tmp_path / "other", seed=1)})
    here = {"encoder.name": shutil.copytree(encoder, tmp_path / "copy")}
    assert list(ced.predict(model, TEXTS, here)) == list(ced.predict(trained(), TEXTS))


@pytest.mark.parametrize("name", ["weights.safetensors", "state.safetensors"])
@pytest.mark.parametrize("damage", [lambda b: b[:-1] + bytes([b[-1] ^ 1]), lambda b: b[:100], None])
def test_a_damaged_file_is_named(model, name, damage):
    if damage:
        (model / name).write_bytes(damage((model / name).read_bytes()))
    else:
        (model / name).unlink()
    with pytest.raises(ced.UserError, match=f"{name}: .*damaged"):
        ced.predict(model, TEXTS)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda manifest: manifest.update(format=5), "its format 5 is newer"),
        (lambda manifest: manifest.update(feature_version=0), "damaged at 'feature_version'"),
        (lambda manifest: manifest.pop("tasks"), "damaged at 'tasks'"),
        (lambda manifest: manifest["config"]["head"].update(unheard=1), "damaged at 'config.head.unheard'"),
        (lambda manifest: manifest["tasks"].pop(), "do not fit the weights"),
        (lambda manifest: manifest["config"]["head"].update(width=7), "do not fit the weights"),
    ],
)
def test_a_manifest_that_cannot_be_right_is_named(model, change, message):
    edit(model, change)
    with pytest.raises(ced.UserError, match=f"model.json: .*{message}"):
        ced.predict(model, TEXTS)


def test_no_flipped_bit_of_the_manifest_goes_unnoticed(model):
    assert_flips_are_refused(model / "model.json", read_manifest)
