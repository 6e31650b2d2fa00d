"""What releases stored keeps its identity and its predictions, and no method's losses move by accident."""

import pytest

import ced
from ced.config.entries import read_overrides
from ced.data.groups import published_groups
from ced.models.encoder_spec import EncoderSpec
from ced.sweeps.search import Search
from ced.sweeps.spec import read_sweep
from ced.training.plan import Planner
from tests import mini, reference_losses
from tests.support import ROOT, read_json
from tests.test_stored_formats import FIXTURES, HERE

# As release 2d36c98 gave them: one for a method's settings, and those of all its trials for a sweep file.
IDENTITIES = read_json(FIXTURES / "released.json")["identities"]
# A shipped sweep whose axes have changed since.
AS_RELEASED = {"tune/demo.yaml": "tests/fixtures/format-1/demo.yaml"}
PREDICTIONS, LOSSES = read_json(FIXTURES / "methods" / "expected.json"), read_json(reference_losses.FILE)


@pytest.fixture
def identities(tmp_path, monkeypatch):
    """Plans as in a folder that the release began, on a corpus with the published type names."""
    types = {name for corpus in ("maven", "ace05") for group in published_groups(corpus) for name in group}
    for split in ("train", "dev", "test"):
        records = [mini.window("rain again", (0, 1, name), document=split) for name in sorted(types)]
        mini.write_lines(tmp_path / f"{split}.jsonl", records)
    monkeypatch.setattr(
        "ced.training.plan.find_encoder", lambda name, _: EncoderSpec(name, "fixed", 24, 1024, 512)
    )
    corpus, planner = read_overrides({"data.path": tmp_path}), Planner(begun_runs=lambda: [{}])

    def of(case):
        if not case.endswith(".yaml"):
            return planner.plan(corpus | read_overrides(reference_losses.settings_of(case))).identity
        search = Search(read_sweep(ROOT / case, corpus), planner, draws="independent")
        # The release had no `include`, so those rows have been added since.
        return " ".join(trial.plan.identity for trial in search.trials if not trial.is_included)

    return of


def test_every_preset_and_shipped_sweep_keeps_its_identities(identities):
    assert {case: identities(AS_RELEASED.get(case, case)) for case in IDENTITIES} == IDENTITIES
    # A folder is refused only if it has no trial in common with the sweep.
    assert len(set(identities("tune/demo.yaml").split()) & set(IDENTITIES["tune/demo.yaml"].split())) == 32


@pytest.mark.parametrize("method", PREDICTIONS)
def test_a_methods_stored_model_predicts_the_same_and_learns(method, corpus, tmp_path):
    """Release aa191b1 stored them: with class means, a bias correction, prompts and a cVAE's decoder."""
    model, expected = FIXTURES / "methods" / method, PREDICTIONS[method]
    for document, events in zip(ced.predict(model, list(expected), HERE), expected.values(), strict=True):
        found = [[event["trigger"], event["type"], event["score"]] for event in document["events"]]
        assert found == [[*names, pytest.approx(score, abs=2e-3)] for *names, score in events]
    settings = HERE | {"train.epochs": 1, "tasks.groups": mini.GROUPS[2:]}
    assert ced.learn(model, corpus, settings, out=tmp_path, force=True)["new_types"] == mini.GROUPS[2]


@pytest.mark.parametrize("case", LOSSES)
def test_a_method_has_its_reference_losses(case, mini_settings, tmp_path):
    """The margin is for other processors, which round in other ways."""
    found = reference_losses.last_losses(case, mini_settings, tmp_path)
    assert found == pytest.approx(LOSSES[case], rel=2e-3, abs=2e-4), reference_losses.__doc__
