"""Pieces and layer outputs must be those of the whole model on the whole sentence."""

import re
from functools import cache

import numpy as np
import pytest
import torch
import transformers

from ced import UserError
from ced.config.schema import HeadSettings, PromptSettings
from ced.data.corpus import unlabelled_corpus
from ced.models.encoder import Encoder
from ced.models.encoder_spec import find_encoder
from ced.models.prompt_detector import PromptDetector
from ced.models.recipe import FAMILIES
from ced.models.source import SentenceSource
from tests import mini
from tests.models import tiny_encoders
from tests.models.tiny_encoders import write_family
from tests.support import ROOT

CPU = torch.device("cpu")
SENTENCES = [
    text.split() for text in ("The towns shut lately , it 's said , at 1234 café .", "met", "rain met")
]
CORPUS = unlabelled_corpus([(words, [(n, n + 1) for n in range(len(words))]) for words in SENTENCES])


def skip_if_too_new(family):
    if family in ("gte", "ultrabert") and family not in transformers.CONFIG_MAPPING:
        pytest.skip(f"transformers {transformers.__version__} has no {family}")


@cache
def whole_sentences(folder):
    """Each sentence's pieces, and by layer and word the outputs at its first and its last piece."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModel.from_pretrained(folder, dtype=torch.float32)
    pieces, vectors = [], []
    for words in SENTENCES:
        texts = ["".join(f" {word}" for word in words[:count]) for count in range(len(words) + 1)]
        starts = [len(ids) - 1 for ids in tokenizer(texts).input_ids]
        pieces.append(tokenizer(texts[-1]).input_ids)
        with torch.no_grad():
            states = model(input_ids=torch.tensor(pieces[-1:]), output_hidden_states=True).hidden_states
        ends = torch.tensor([starts[:-1], starts[1:]]).T - torch.tensor([0, 1])
        vectors.append(torch.cat(states)[:, ends].flatten(start_dim=2).float())
    return pieces, torch.cat(vectors, dim=1).numpy()


def encoded(encoder):
    table = np.empty((len(CORPUS.spans), 2 * encoder.width), np.float32)
    encoder.encode(CORPUS, table, shows_progress=False)
    return table


def assert_equals_the_whole_model(folder):
    pieces, vectors = whole_sentences(folder)
    spec = find_encoder(str(folder))
    for layers in [(0, 1), *((layer,) for layer in range(2, spec.depth + 1))]:  # Each cuts it elsewhere.
        encoder = Encoder(spec, layers, "float32", CPU)
        assert [window.pieces for window in encoder._windows(CORPUS)] == pieces
        expected = np.concatenate([vectors[n].reshape(-1, 2, spec.width) for n in layers], axis=2)
        np.testing.assert_allclose(encoded(encoder).reshape(expected.shape), expected, atol=1e-4)


@pytest.fixture(scope="module")
def folder_of(tmp_path_factory):
    return cache(lambda family: write_family(tmp_path_factory.mktemp(family), family))


@pytest.mark.parametrize("family", FAMILIES)
def test_features_equal_the_whole_models(folder_of, family):
    skip_if_too_new(family)
    assert_equals_the_whole_model(folder_of(family))


def test_an_albert_with_groups_of_layers(tmp_path):
    assert_equals_the_whole_model(write_family(tmp_path, "albert", num_hidden_layers=4, num_hidden_groups=2))


def test_the_space_is_the_tokenizers_matter_and_not_the_familys(tmp_path):
    assert_equals_the_whole_model(write_family(tmp_path, "megatron-bert", tiny_encoders.modernbert()))


def test_bfloat16_leaves_rotary_frequencies_exact(tmp_path):
    spec = find_encoder(str(write_family(tmp_path, "modernbert")))
    exact, reduced = (Encoder(spec, (3,), precision, CPU).model for precision in ("float32", "bfloat16"))
    torch.testing.assert_close(dict(reduced.named_buffers()), dict(exact.named_buffers()), rtol=0, atol=0)
    assert reduced.dtype == torch.bfloat16


@pytest.mark.parametrize("family", [name for name, family in FAMILIES.items() if family.takes_prompts])
def test_prompts_are_read_as_the_whole_model_reads_them(folder_of, family):
    """With words for prompts, the sequence is one that the whole model can be given as pieces."""
    skip_if_too_new(family)
    folder = folder_of(family)
    encoder = Encoder(find_encoder(str(folder)), (2,), "float32", CPU)
    model = transformers.AutoModel.from_pretrained(folder)
    checkpointing = model.supports_gradient_checkpointing
    detector = PromptDetector(encoder, HeadSettings(width=8), PromptSettings(checkpointing=checkpointing))
    detector.grow(torch.randn(1, 8), [["Rain"]])
    words = [20, 21, encoder.recipe.end]
    detector.na_prompt.data, detector.prompts.data = model.get_input_embeddings()(torch.tensor(words[:2]))[
        :, None
    ]
    inputs = SentenceSource(CORPUS, encoder).inputs(np.arange(len(CORPUS.spans)))

    pieces = whole_sentences(folder)[0][-1]
    states = model(input_ids=torch.tensor([pieces + words]), output_hidden_states=True).hidden_states
    expected = detector.eval().represent(states[2][:, -5].repeat(1, 2))
    torch.testing.assert_close(detector(inputs).representation[-1:], expected, atol=1e-4, rtol=0)
    (gradient,) = torch.autograd.grad(detector.train()(inputs).logits.sum(), detector.prompts)
    assert gradient.norm() > 0


@pytest.mark.parametrize("family", ["longformer", "bart", "gpt2", "t5", "xlnet", "canine", "yoso", "vit"])
def test_another_family_is_refused_before_any_work(train, tmp_path, family):
    transformers.AutoConfig.for_model(family).save_pretrained(tmp_path / "encoder")
    (tmp_path / "encoder" / "model.safetensors").touch()
    with pytest.raises(UserError, match=rf"encoder\.name.*'{family}'.*roberta"):
        train("finetune", {"encoder.name": tmp_path / "encoder"}, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("family", "method", "message"),
    [("ibert", "emp", "cannot take prompts"), ("xmod", "finetune", "names no default_language")],
)
def test_what_a_family_cannot_do_is_refused(train, tmp_path, family, method, message):
    with pytest.raises(UserError, match=message):
        train(method, {"encoder.name": mini.write_encoder(tmp_path, family)})


def test_the_manual_lists_the_families():
    listed = (ROOT / "docs" / "encoders.md").read_text("utf-8").split("These are supported:\n\n")[1]
    assert re.findall("`(.+?)`", listed.partition("\n\n")[0]) == sorted(FAMILIES)
