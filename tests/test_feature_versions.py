"""What was trained on the first release's features keeps them, and all that is new gets the right ones.

That release wrote the fixture, and `expected.json` holds what it computed from there.
"""

import json
import shutil
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import torch
import transformers

import ced
from ced.config.entries import read_overrides
from ced.data.sentence import WordSpan
from ced.deployment.predict.classifier import Classifier
from ced.models.decoding import Confidence
from ced.models.encoder import Encoder
from ced.models.encoder_spec import find_encoder
from ced.sweeps.storage.base import Disk
from ced.sweeps.storage.trials import stored_runs
from ced.training.plan import Planner
from ced.training.run import execute
from ced.training.run_folder import RunFolder
from tests import mini
from tests.models.tiny_encoders import write_family
from tests.support import ROOT, read_json

FIXTURE = ROOT / "tests" / "fixtures" / "format-1-modernbert"
EXPECTED = read_json(FIXTURE / "expected.json")
HERE = {"encoder.name": FIXTURE / "encoder", "train.device": "cpu"}
TRAINED_WITH = {**HERE, "head.width": 16, "memory.size": 3}


def scores(model):
    """Before calibration, as the fixture's are."""
    question = (None, ["town", "bombed", "rain"], [WordSpan(n, n + 1) for n in range(3)])
    with mock.patch.object(Confidence, "__call__", lambda _, probabilities, labels: probabilities):
        ((_, verdicts),) = Classifier(model, read_overrides(HERE)).classify([question])
    return pytest.approx([verdict.score for verdict in verdicts], abs=2e-4)


@pytest.fixture
def unfinished(tmp_path):
    return shutil.copytree(FIXTURE / "unfinished", tmp_path / "sweep" / "trials" / "first")


@pytest.mark.parametrize("name", ["vectors", "prompts"])
def test_a_stored_modernbert_model_predicts_scores_and_learns_as_it_did(name, corpus, tmp_path):
    assert scores(FIXTURE / name) == EXPECTED[name]["scores"]
    evaluation = ced.evaluate(FIXTURE / name, corpus, HERE, mode="candidates")
    assert [evaluation["correct"], evaluation["predicted"]] == EXPECTED[name]["counts"]
    if name == "prompts":
        ced.learn(FIXTURE / name, corpus, HERE | {"train.epochs": 1}, out=tmp_path / "next", force=True)
        assert scores(tmp_path / "next") == EXPECTED[name]["scores_after_learning"]
    else:
        learnt = ced.learn(
            FIXTURE / name, corpus, HERE, out=tmp_path / "next", background=corpus / "train.jsonl"
        )
        assert learnt["new_types"]
        assert read_json(tmp_path / "next" / "model.json")["feature_version"] == 1


def test_a_stored_run_ends_as_it_would_have_and_a_new_one_gets_other_features(train, unfinished):
    (first_task,) = read_json(unfinished / "progress.json")["tasks"]
    new = train("kt", TRAINED_WITH)  # First, so that its table is in the cache.
    result = read_json(train("kt", TRAINED_WITH, out=unfinished) / "result.json")
    assert result["tasks"][0] == first_task
    assert scores(unfinished) == EXPECTED["unbroken"]["scores"] != scores(new)
    assert (result["feature_version"], read_json(new / "result.json")["feature_version"]) == (1, 2)


def test_a_run_keeps_its_features_whatever_planned_it(mini_settings, unfinished):
    planner = Planner(lambda: [{}])  # It knows the presets' version, and nothing of the features.
    plan = planner.plan(read_overrides({**mini_settings, "method": "kt", **TRAINED_WITH}))
    execute(plan, planner.corpus(plan.settings), RunFolder(unfinished), "run")
    assert scores(unfinished) == EXPECTED["unbroken"]["scores"]


@pytest.mark.parametrize("is_finished", [False, True])
def test_a_sweeps_further_trials_take_the_current_features(mini_settings, unfinished, is_finished):
    sweep = unfinished.parent.parent
    (sweep / "sweep.json").touch()
    (sweep / "trials" / "damaged").mkdir()
    (sweep / "trials" / "damaged" / "run.json").write_text("{")
    if is_finished:
        (unfinished / "result.json").touch()
    planner = Planner(lambda: stored_runs(Disk(sweep)))
    assert planner.plan(read_overrides(mini_settings | HERE | {"seed": 7})).encoder.feature_version == 2


def test_version_1_still_normalises_a_cut_layer(tmp_path):
    spec = replace(find_encoder(str(write_family(tmp_path, "megatron-bert"))), feature_version=1)
    ids, whole = torch.tensor([[2, 9, 3]]), transformers.AutoModel.from_pretrained(tmp_path)
    expected = whole.encoder.ln(whole(ids, output_hidden_states=True).hidden_states[2])
    encoder = Encoder(spec, (2,), "float32", torch.device("cpu"))
    np.testing.assert_allclose(encoder.states(ids > 0, input_ids=ids), expected.detach(), atol=1e-5)


def test_a_family_that_is_now_refused_goes_on_where_it_had_begun(train, mini_settings, tmp_path):
    keys = {"encoder.name": mini.write_encoder(tmp_path / "encoder", "longformer", attention_window=4)}
    revision = find_encoder(str(keys["encoder.name"])).revision
    planner = Planner(lambda: [{"config": {"encoder": {"revision": revision}}}])
    plan = planner.plan(read_overrides({**mini_settings, **keys, "method": "finetune"}))
    with RunFolder(tmp_path / "run").claimed(plan.manifest() | {"feature_version": 1}):
        pass
    assert list(ced.predict(train("finetune", keys, out=tmp_path / "run"), ["town bombed rain."]))


def test_features_of_a_later_release_are_refused(tmp_path):
    model = shutil.copytree(FIXTURE / "vectors", tmp_path / "model")
    (model / "model.json").write_text(json.dumps(read_json(model / "model.json") | {"feature_version": 3}))
    with pytest.raises(ced.UserError, match=r"features of version 3.*Upgrade ced"):
        ced.predict(model, ["rain"], HERE)
