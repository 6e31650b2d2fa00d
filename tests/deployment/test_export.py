import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import ced
from ced.data.corpus import unlabelled_corpus
from ced.data.sentence import WordSpan
from ced.deployment.export import writer
from ced.deployment.export_folder import FILES, read_manifest
from ced.deployment.predict.classifier import open_scorer
from tests.methods.retain.sentences import few
from tests.mini import GROUPS
from tests.models.tiny_encoders import write_family
from tests.support import assert_flips_are_refused, python

pytest.importorskip("onnxscript")
onnx = pytest.importorskip("onnx")
pytestmark = pytest.mark.usefixtures("one_registry")

TEXTS = ["town bombed rain.", "crews shut down roads. nurse paid [SEP] crews.", "", "rain town bombed " * 100]


@pytest.fixture(scope="module")
def exported(export_updated):
    return export_updated()


def assert_same_scores(model, folder):
    sentences = [["town", "bombed", "[SEP]", "\u200b", "roadsly", "."], ["rain"], ["crews", "hired"] * 9]
    sentences += [["crews", "hired"] * 8, ["rain", "met"] * 9]  # These share a batch with it.
    corpus = unlabelled_corpus([(words, [WordSpan(0, len(words)), WordSpan(0, 1)]) for words in sentences])
    for expected, found in zip(
        *(open_scorer(path, {}).score(corpus) for path in (model, folder)), strict=True
    ):
        assert (expected is None) == (found is None)
        if expected is not None:
            np.testing.assert_allclose(found, expected, rtol=1e-3, atol=2e-3)


def test_float32_gives_the_models_own_logits_and_events(updated, export_updated, tmp_path):
    moved = export_updated(tmp_path, precision="float32", check=TEXTS)["moved"]
    assert (moved["documents"], moved["lost"], moved["gained"]) == (4, 0, 0)
    assert moved["events"] > 100
    assert moved["mean_score_change"] < 1e-4
    assert_same_scores(updated, tmp_path)


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("icarl", {"encoder.neighbours": True, "encoder.layers": [0, 1]}),
        ("esco", {}),
        ("kt", {"encoder.tuning": "lora", "encoder.learning_rate": 0.01}),
        ("retain", {"encoder.tuning": "full", "encoder.tuned_tasks": "first", "train.min_steps": 0}),
    ],
)
def test_every_kind_of_model_is_exported(train, tmp_path, method, settings):
    encoder = write_family(tmp_path / "encoder", "roberta" if method == "icarl" else "bert")
    small = {"encoder.name": encoder, "encoder.layers": [1], "tasks.groups": GROUPS[:2], "train.epochs": 1}
    run = train(method, small | settings)
    ced.export(run, out=tmp_path / "out", precision="float32", check=["rain"])
    assert_same_scores(run, tmp_path / "out")


def test_int8_scores_as_the_model_does_whatever_else_is_asked(updated, exported, phrased, monkeypatch):
    assert exported["moved"]["kept"] >= 0.95 * exported["moved"]["events"] > 0
    before, after = (ced.evaluate(path, phrased) for path in (updated, exported["folder"]))
    assert (after["f1"], list(after["by_type"])) == (
        pytest.approx(before["f1"], abs=3),
        list(before["by_type"]),
    )
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    detector = ced.load(exported["folder"])
    texts = [*TEXTS, *(" ".join(["crews hired rain"] * count) for count in range(4, 12))]
    for together, alone in zip(detector(texts), map(detector, texts), strict=True):
        assert together["events"] == [
            event | {"score": pytest.approx(event["score"], abs=5e-3)} for event in alone["events"]
        ]


def test_an_export_needs_neither_torch_nor_the_encoder(exported, phrased, tmp_path):
    folder = shutil.copytree(exported["folder"], tmp_path / "moved")
    script = (
        "import sys, ced, ced.cli\n"
        "ced.evaluate(sys.argv[2], sys.argv.pop())\n"
        "try: ced.cli.app()\n"
        "finally: print({'torch', 'transformers', 'onnx', 'filelock'} & set(sys.modules))"
    )
    answer, loaded = python("-c", script, "predict", folder, phrased, input="nurse paid.").stdout.splitlines()
    assert (json.loads(answer)["events"][0]["type"], loaded) == ("Fund", "set()")


def test_what_an_export_cannot_do_is_refused(updated, exported, tmp_path):
    folder = shutil.copytree(exported["folder"], tmp_path / "copy")
    with pytest.raises(ced.UserError, match="exists already"):
        ced.export(updated, out=folder)
    with pytest.raises(ced.UserError, match="copy is an export"):
        ced.learn(folder, few("Travel"), out=tmp_path / "next")
    with pytest.raises(ced.UserError, match="takes no settings"):
        ced.load(folder, ["train.device=cuda"])
    (folder / "encoder.weights").write_bytes((folder / "encoder.weights").read_bytes()[:-1])
    with pytest.raises(ced.UserError, match=r"encoder.weights: this file is damaged"):
        ced.load(folder)


def test_no_flipped_bit_of_the_manifest_goes_unnoticed(exported, tmp_path):
    folder = shutil.copytree(exported["folder"], tmp_path / "copy")
    assert_flips_are_refused(folder / "export.json", read_manifest)


def test_an_export_names_neither_its_corpus_nor_a_removed_type(exported, phrased):
    content = b"".join(file.read_bytes() for file in Path(exported["folder"]).iterdir())
    assert b"Fund" in content
    assert b"Meet" not in content
    assert str(phrased.parent).encode() not in content


def test_an_export_that_is_interrupted_in_its_comparison_can_be_given_again(
    export_updated, stop_at, tmp_path
):
    stop_at(writer, "_moved", call=1)
    with pytest.raises(KeyboardInterrupt):
        export_updated(tmp_path, check=TEXTS[:1])
    assert export_updated(tmp_path, check=TEXTS[:1])["moved"]["kept"] == 1
    assert {file.name for file in tmp_path.glob("[!.]*")} == set(FILES)
