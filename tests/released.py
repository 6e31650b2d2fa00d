"""What release 2d36c98 computed, which every later one must reproduce.

`fixtures/released.json` was written with that release's package first on the path:

    python -m tests.released > tests/fixtures/released.json
"""

import json
import tempfile
from pathlib import Path
from unittest.mock import patch

import torch
from safetensors.torch import load_file

import ced
from ced.config.entries import read_overrides
from ced.data.groups import published_groups
from ced.models.encoder_spec import EncoderSpec
from ced.sweeps.search import Search
from ced.sweeps.spec import read_sweep
from ced.training.plan import Planner
from tests import mini
from tests.support import ROOT

FILE = ROOT / "tests" / "fixtures" / "released.json"
PRESETS = [
    *("finetune", "joint", "icarl", "eeil", "bic", "kcn", "kt", "generated-replay", "nash-mtl"),
    *("sharpseq-g-a", "sharpseq-g", "sharpseq", "esco-sharpseq", "retain"),
    *("prompt-finetune", "prompt-joint", "emp", "esco"),
]
# With the presets, these reach every component that was released.
VARIANTS = [
    "sharpseq sam.mode=shared generator.mix=even tasks.negatives=silver",
    "generated-replay generator.kind=vae generator.epochs=2 combiner.kind=pcgrad",
    "generated-replay generator.kind=cvae generator.epochs=2 combiner.kind=cagrad",
    "nash-mtl combiner.kind=imtl memory.selection=influence",
    "nash-mtl combiner.kind=mgda",
    "retain memory.size=0 train.min_steps=0",
    "esco separation.kind=contrastive memory.selection=influence sam.mode=shared train.epochs=1",
]

# A shipped sweep whose axes have changed since.
AS_RELEASED = {"tune/demo.yaml": "tests/fixtures/format-1/demo.yaml"}


def settings_of(case):
    method, *overrides = case.split()
    return {"method": method} | dict(pair.split("=") for pair in overrides)


def summary(run):
    """Two numbers for each weight: its norm, and its length along a fixed direction."""
    found = {}
    for name, weight in load_file(run / "model" / "weights.safetensors").items():
        if name.startswith("kernel."):  # A released run stored one without terms, which changes no logit.
            continue
        flat = weight.flatten().double().nan_to_num()
        direction = torch.arange(len(flat)).double().sin()
        found[name] = [round(float(value), 5) for value in (flat.norm(), flat @ direction / direction.norm())]
    return found


def identities(folder, sweeps):
    """On a corpus with the published type names. A folder's revision varies with Transformers' version."""
    types = {name for corpus in ("maven", "ace05") for group in published_groups(corpus) for name in group}
    for split in ("train", "dev", "test"):
        records = [mini.window("rain again", (0, 1, name), document=split) for name in sorted(types)]
        mini.write_lines(folder / f"{split}.jsonl", records)
    corpus = read_overrides({"data.path": folder})
    with patch("ced.training.plan.find_encoder", lambda name, _: EncoderSpec(name, "fixed", 24, 1024, 512)):
        # As in a folder that the release began, whose runs record no version of the presets.
        planner = Planner(begun_runs=lambda: [{}])
        found = {
            case: planner.plan(corpus | read_overrides(settings_of(case))).identity
            for case in PRESETS + VARIANTS
        }
        for name in sweeps:
            trials = Search(read_sweep(ROOT / AS_RELEASED.get(name, name), corpus), planner).trials
            found[name] = " ".join(trial.plan.identity for trial in trials)
    return found


def record(folder):
    paths = {
        "data.path": mini.write_corpus(folder / "corpus"),
        "encoder.name": mini.write_encoder(folder / "encoder"),
    }
    weights = {}
    for number, case in enumerate(PRESETS + VARIANTS):
        ced.train(None, mini.SETTINGS | paths | settings_of(case), out=folder / str(number))
        weights[case] = summary(folder / str(number))
    sweeps = sorted(path.relative_to(ROOT).as_posix() for path in ROOT.glob("tune/**/*.yaml"))
    return {"identities": identities(folder / "named", sweeps), "weights": weights}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(record(Path(scratch))))
