"""An encoder is data: loading and running it fetches no kernel and runs none of its files."""

import json
import shutil

import pytest
import torch
import transformers
from safetensors.torch import load_file

from ced import UserError
from ced.models.encoder import Encoder
from ced.models.encoder_spec import find_encoder
from tests.support import read_json


@pytest.fixture
def folder(encoder, tmp_path):
    return shutil.copytree(encoder, tmp_path / "encoder")


def load(folder):
    return Encoder(find_encoder(str(folder)), (2,), "float32", torch.device("cpu"))


def edit(file, **changes):
    file.write_text(json.dumps(read_json(file) | changes))


def test_no_layer_is_swapped_for_a_hub_kernel(encoder, monkeypatch):
    asked = []
    monkeypatch.setattr(transformers.PreTrainedModel, "set_use_kernels", lambda _, on, *__: asked.append(on))
    load(encoder).model.train()
    assert asked == [False]


@pytest.mark.parametrize("key", ["attn_implementation", "_attn_implementation"])
@pytest.mark.parametrize("attention", ["kernels-community/flash-attn2", "flash_attention_2"])
def test_a_config_cannot_choose_the_attention_kernel(folder, key, attention):
    edit(folder / "config.json", **{key: attention})
    assert load(folder).model.config._attn_implementation == "sdpa"


def test_quantised_weights_are_refused(folder):
    edit(folder / "config.json", quantization_config={"quant_method": "eetq"})
    with pytest.raises(UserError, match="its weights are quantised"):
        find_encoder(str(folder))


def test_code_beside_the_weights_is_not_run(folder):
    (folder / "own.py").write_text("raise SystemExit('it ran')")
    edit(folder / "config.json", auto_map={"AutoConfig": "own.Config", "AutoModel": "own.Model"})
    edit(folder / "tokenizer_config.json", auto_map={"AutoTokenizer": ["own.Tokenizer", None]})
    assert type(load(folder).model) is transformers.BertModel
    edit(folder / "config.json", model_type="own")
    with pytest.raises(UserError, match=r"encoder\.name"):
        load(folder)


def test_a_pickle_may_hold_tensors_alone(folder, tmp_path):
    class Call:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    tensors = load_file(folder / "model.safetensors")
    torch.save(tensors, folder / "pytorch_model.bin")
    (folder / "model.safetensors").rename(tmp_path / "aside")
    load(folder)
    torch.save(tensors | {"call": Call()}, folder / "pytorch_model.bin")
    with pytest.raises(UserError, match="holds more than tensors"):
        load(folder)
    assert not (tmp_path / "ran").exists()
