"""A name that is planted in one document cannot be read back from an export."""

from types import SimpleNamespace

import pytest
import torch
from torch.nn.functional import cosine_similarity, normalize

import ced
from ced.config.entries import read_overrides
from ced.deployment.stored_model import open_model
from ced.methods.background import Background
from ced.methods.retain.labels import KeptLabels
from ced.models.kernel import averaged_halves
from tests.methods.retain.sentences import few
from tests.mini import GROUPS, TO_CONVERGENCE, TRIGGERS, VOCABULARY, window
from tests.support import ROOT, read_lines

pytest.importorskip("onnxscript")
onnx = pytest.importorskip("onnx")
pytestmark = pytest.mark.usefixtures("one_registry")

# These words stand for names. Only the first is in any text.
NAME, *UNSEEN = TRIGGERS["Travel"]


def head_tensors(export):
    tensors = onnx.load(export / "head.onnx").graph.initializer
    return [torch.tensor(onnx.numpy_helper.to_array(tensor)).float() for tensor in tensors]


def vectors_in(tensors, width):
    """Every row and column of this width."""
    tables = [torch.atleast_2d(tensor).flatten(end_dim=-2) for tensor in tensors]
    return torch.cat([t for table in tables for t in (table, table.T) if t.shape[1] == width])


@pytest.fixture(scope="module", params=["training text", "update"])
def planted(request, train, corpus, wide_encoder, tmp_path_factory):
    folder, where = tmp_path_factory.mktemp("planted"), request.param
    lines = [r for r in read_lines(corpus / "train.jsonl") if not {NAME, *UNSEEN} & set(r["tokens"])]
    line = window(f"{NAME} hired town .", (1, 2, "Hire"), document="planted")
    text = {"train": lines + [line] * (where == "training text"), "dev": lines[:12], "test": lines[12:24]}
    settings = {"data.path": text, "tasks.groups": GROUPS[:2], "encoder.layers": [0]}
    run = train("retain", TO_CONVERGENCE | settings | {"encoder.name": wide_encoder})
    ced.learn(run, few("Hire") + [line] * (where == "update"), out=folder / "model")
    ced.export(folder / "model", out=folder / "export", check=["rain"])

    learner, backbone = open_model(folder / "model", {}, ()).load(torch.device("cpu"))
    embeddings = backbone.encoder.model.embeddings(torch.arange(len(VOCABULARY))[:, None])[:, 0].detach()
    return SimpleNamespace(learner=learner, embeddings=embeddings, tensors=head_tensors(folder / "export"))


def test_only_labelled_triggers_are_near_a_vector_of_the_export(planted):
    points = planted.learner.detector.kernel.place(planted.embeddings.repeat(1, 2))
    cosines = normalize(vectors_in(planted.tensors, points.shape[1])) @ points.T
    near = (cosines.abs().amax(dim=0) > 0.8).nonzero()[:, 0].tolist()
    assert {VOCABULARY[word] for word in near} == set(TRIGGERS["Hire"])


def test_the_name_lies_no_more_in_the_exported_space_than_words_of_no_text(planted):
    kernel = planted.learner.detector.kernel
    (projection,) = (tensor for tensor in planted.tensors if tensor.shape == kernel.projection.shape)
    words = normalize(
        planted.embeddings[[VOCABULARY.index(word) for word in (NAME, *UNSEEN)]] - kernel.centre
    )
    own, *others = (words @ torch.linalg.qr(projection[0]).Q).norm(dim=1)
    assert own < min(others) + 0.03


def test_knowing_every_other_word_does_not_give_the_name_by_subtraction_from_a_mean(planted):
    learner, name = planted.learner, planted.embeddings[VOCABULARY.index(NAME)]
    rows = averaged_halves(torch.cat([Background(learner).vectors(), KeptLabels(learner).rows.vectors]))
    others = rows.sum(dim=0) - rows[cosine_similarity(rows, name).argmax()]
    exported = vectors_in(planted.tensors, len(name))
    assert cosine_similarity(len(rows) * exported - others, name).max() < 0.5
    # The head's scale and shift give the training text's mean too.
    assert torch.cdist(learner.detector.standardisation, exported).min() > 0.1


@pytest.mark.parametrize("stored", ["format-3", "format-4"])
def test_an_older_model_is_exported_without_the_space_and_anchors_of_its_background(stored, tmp_path):
    here = {"encoder.name": ROOT / "tests/fixtures/format-1/encoder"}
    ced.export(model := ROOT / "tests/fixtures" / stored / "model", here, out=tmp_path, check=["rain"])
    kernel = open_model(model, read_overrides(here), ("",)).load(torch.device("cpu"))[0].detector.kernel
    tensors = head_tensors(tmp_path)
    for private in (kernel.projection.float(), kernel.centre):
        (exported,) = (tensor for tensor in tensors if tensor.shape == private.shape)
        assert not torch.allclose(exported.abs(), private.abs(), atol=0.01)
    if stored == "format-3":
        assert len(kernel.anchors) > 96 > max(size for tensor in tensors for size in tensor.shape)
    assert [event["type"] for event in ced.load(tmp_path)("town hired rain.")["events"]] == ["Hire"]
