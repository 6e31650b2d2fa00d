import json
import shutil

from tests.support import python, read_json
from tests.test_feature_versions import EXPECTED, FIXTURE, TRAINED_WITH, scores


def test_a_first_release_sweep_goes_on_with_its_features_in_every_trial(sweep_file, tmp_path):
    out, identity = tmp_path / "out", read_json(FIXTURE / "unfinished" / "run.json")["identity"]
    begun = shutil.copytree(FIXTURE / "unfinished", out / "trials" / identity)
    (first_task,) = read_json(begun / "progress.json")["tasks"]
    (out / "sweep.json").write_text(json.dumps({"format": 1, "trials": {identity: {}}}))
    base = TRAINED_WITH | {"encoder.name": str(FIXTURE / "encoder"), "method": "kt"}
    sweep = python("-m", "ced", "sweep", sweep_file("grid: {seed: [2147483647, 1]}", **base), "--out", out)
    assert sweep.returncode == 0, sweep.stderr
    assert [read_json(path)["feature_version"] for path in out.glob("trials/*/result.json")] == [1, 1]
    assert read_json(begun / "result.json")["tasks"][0] == first_task
    assert scores(begun) == EXPECTED["unbroken"]["scores"]
