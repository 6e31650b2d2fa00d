import multiprocessing
import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import transformers

from ced import UserError
from ced.data.loading import load_corpus
from ced.models.cache import cache_folder
from ced.models.encoder import Encoder
from ced.models.encoder_spec import find_encoder
from ced.models.features import CacheEntry
from tests.mini import FILLERS, window, write_encoder, write_lines

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CED_CACHE", str(tmp_path / "cache"))


def corpus_of(folder, *records):
    for split in ("train", "dev", "test"):
        write_lines(folder / "corpus" / f"{split}.json", records)
    return load_corpus(folder / "corpus", "all_words")


def features(corpus, encoder, layers=(2,), precision="float32"):
    return CacheEntry(corpus, find_encoder(str(encoder)), layers, precision, CPU).table()


def plain_vector(encoder, words, start, end, layers):
    """One sentence at a time, through the whole model."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(encoder)
    encoded = tokenizer(list(words), is_split_into_words=True, return_tensors="pt")
    model = transformers.AutoModel.from_pretrained(encoder)
    states = model(input_ids=encoded.input_ids, output_hidden_states=True).hidden_states
    ends = (encoded.word_to_tokens(start).start, encoded.word_to_tokens(end - 1).end - 1)
    return torch.cat([states[layer][0, end] for end in ends for layer in layers]).detach().numpy()


@pytest.mark.parametrize("architecture", ["bert", "roberta", "distilbert", "albert", "electra", "modernbert"])
def test_batched_features_equal_plain_ones(tmp_path, architecture):
    encoder = write_encoder(tmp_path / "encoder", architecture)
    corpus = corpus_of(tmp_path, window("towns shut lately .", (1, 3, "A")), window("met", (0, 1, "B")))
    table = features(corpus, encoder, layers=(0, 2))
    for row in corpus.rows["dev"]:
        sentence, start, end = corpus.spans[row].tolist()
        expected = plain_vector(encoder, corpus.sentences[sentence].words, start, end, (0, 2))
        np.testing.assert_allclose(table[row], expected, atol=1e-5)


def test_layers_past_the_last_needed_are_not_loaded(encoder):
    assert len(Encoder(find_encoder(str(encoder)), (0, 1), "float32", CPU).model.encoder.layer) == 1


@pytest.mark.parametrize("precision", ["auto", "bfloat16"])
def test_reduced_precision_stays_close(corpus, encoder, precision):
    corpus = load_corpus(corpus)
    table = features(corpus, encoder, precision=precision)
    assert table.dtype == np.float16
    np.testing.assert_allclose(table, features(corpus, encoder), atol=0.1)


@pytest.mark.parametrize("architecture", ["bert", "roberta"])
def test_a_sentence_longer_than_the_window_loses_no_span(tmp_path, architecture):
    encoder = write_encoder(
        tmp_path / "encoder", architecture, max_position_embeddings=22 + (architecture != "bert")
    )
    words = FILLERS * 4
    table = features(corpus_of(tmp_path, window(words, (19, 21, "A"))), encoder)
    np.testing.assert_allclose(table[38], plain_vector(encoder, words[20:], 19, 20, (2,)), atol=1e-5)
    np.testing.assert_allclose(table[19, 32:], plain_vector(encoder, words[20:], 0, 1, (2,))[32:], atol=1e-5)


def test_odd_words_stay_text(tmp_path, encoder):
    odd = [window([word, "met"], (0, 1, "A")) for word in ("\u200b", "", "unheard", "[SEP]")]
    table = features(corpus_of(tmp_path, *odd, window("[ SEP ] met", (0, 3, "A"))), encoder)
    np.testing.assert_allclose(table[[0, 2, 6]], table[[4, 4, 8]], atol=1e-5)


def test_the_cache_is_keyed_by_text_encoder_and_layers(tmp_path, corpus, encoder):
    corpus = load_corpus(corpus)
    table = features(corpus, encoder)
    assert isinstance(table[:], np.memmap)
    assert not table[:].flags.writeable
    assert features(corpus, shutil.copytree(encoder, tmp_path / "moved")).path == table.path
    others = [
        features(corpus, encoder, layers=(1,)),
        features(corpus, write_encoder(tmp_path / "moved", seed=1)),
        features(corpus_of(tmp_path, window("met", (0, 1, "A"))), encoder),
    ]
    assert len({other.path for other in [table, *others]}) == 4


def test_parallel_trials_encode_once(corpus, encoder, monkeypatch):
    corpus, spec, calls, encode = load_corpus(corpus), find_encoder(str(encoder)), [], Encoder.encode
    monkeypatch.setattr(Encoder, "encode", lambda *given, **options: calls.append(encode(*given, **options)))
    with ThreadPoolExecutor(4) as pool:
        tables = list(pool.map(lambda _: CacheEntry(corpus, spec, (2,), "float32", CPU).table(), range(4)))
    assert len(calls) == 1
    assert all(np.abs(table).sum(axis=1).all() for table in tables)


def test_a_kill_while_encoding_spoils_nothing(corpus, encoder):
    def encode():
        Encoder._forward = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
        features(load_corpus(corpus), encoder)

    (process := multiprocessing.get_context("fork").Process(target=encode)).start()
    process.join()
    assert process.exitcode == -signal.SIGKILL
    assert list(cache_folder().glob("*.partial"))
    assert np.abs(features(load_corpus(corpus), encoder)).sum(axis=1).all()
    assert not list(cache_folder().glob("*.partial"))


@pytest.mark.parametrize("lost", ["config.json", "model.safetensors", "tokenizer*"])
def test_an_incomplete_encoder_is_refused(tmp_path, corpus, encoder, lost):
    broken = shutil.copytree(encoder, tmp_path / "broken")
    for file in broken.glob(lost):
        file.unlink()
    with pytest.raises(UserError, match=r"cannot be loaded.*Set encoder\.name"):
        features(load_corpus(corpus), broken)
