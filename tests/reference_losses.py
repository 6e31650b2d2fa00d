"""Each method's losses in a short run. After a change that is meant to move them, write them anew with

python -m tests.reference_losses
"""

import json
import tempfile
from pathlib import Path

import ced
from ced.config.presets import PRESETS
from tests import mini
from tests.support import read_lines

FILE = Path(__file__).with_suffix(".json")
# With the presets, these reach every part in the registry.
VARIANTS = [
    "sharpseq sam.mode=shared generator.mix=even tasks.negatives=silver",
    "generated-replay generator.kind=vae generator.epochs=2 combiner.kind=pcgrad",
    "generated-replay generator.kind=cvae generator.epochs=2 combiner.kind=cagrad",
    "nash-mtl combiner.kind=imtl memory.selection=influence",
    "nash-mtl combiner.kind=mgda memory.selection=random",
    "retain memory.size=0",
    "esco separation.kind=contrastive memory.selection=influence sam.mode=shared",
]
_SHORT = {"tasks.groups": mini.GROUPS[:2], "train.epochs": 1, "train.min_steps": 0, "prompts.batch_size": 36}


def settings_of(case):
    method, *overrides = case.split()
    return {"method": method} | dict(pair.split("=") for pair in overrides)


def last_losses(case, mini_settings, out):
    """The mean of each loss term over the second task's last epoch."""
    ced.train(None, mini_settings | _SHORT | settings_of(case), out=out)
    *_, last_epoch = (row for row in read_lines(out / "history.jsonl") if "epoch" in row)
    return {key: round(value, 5) for key, value in last_epoch.items() if key.startswith("loss/")}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        paths = {"data.path": mini.write_corpus(root / "c"), "encoder.name": mini.write_encoder(root / "e")}
        lines = [
            f"{json.dumps(case)}: {json.dumps(last_losses(case, mini.SETTINGS | paths, root / str(number)))}"
            for number, case in enumerate([*PRESETS, *VARIANTS])
        ]
    FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
