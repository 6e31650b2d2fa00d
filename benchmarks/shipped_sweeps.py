"""Every sweep file of the papers, through `ced sweep` and `ced report`, at the smallest size that trains.

    python -m benchmarks.shipped_sweeps maven OUT data.path=FOLDER [key=value ...]
    python -m benchmarks.shipped_sweeps ace05 OUT [key=value ...]

This shows that the files run, and its scores mean nothing. ACE 2005 is licensed, so without a data.path the
corpus is a generated one with ACE's type names. `--only` takes a pattern such as 'esco-*'.
"""

import argparse
import random
import sys
from pathlib import Path

from ced.cli import app
from ced.data.groups import published_groups
from ced.training.verify import mini

TUNE = Path(__file__).parent.parent / "tune"
SMALL = {
    "encoder.name": "google/bert_uncased_L-2_H-128_A-2",
    "encoder.layers": 1,
    "tasks.order": 0,
    "head.width": 64,
    "train.epochs": 1,
    "train.learning_rate": 3e-3,
    "generator.epochs": 3,
    "wandb.mode": "disabled",
}


def write_ace_like_corpus(folder: Path) -> Path:
    """The trigger of Life:Be-Born is "be born", among filler words. Half the training sentences have none."""
    rng, types = random.Random(0), [name for group in published_groups("ace05") for name in group]
    for split, copies in (("train", 6), ("dev", 2), ("test", 2)):
        records = []
        for number, name in enumerate(types * copies):
            trigger, before = name.partition(":")[2].lower().split("-"), rng.choices(mini.FILLERS, k=2)
            words, document = [*before, *trigger, rng.choice(mini.FILLERS), "."], f"{split}-{number // 4}"
            records.append(mini.window(words, (2, 2 + len(trigger), name), document=document))
            if split == "train":
                records.append(mini.window([*rng.choices(mini.FILLERS, k=3), "."], document=document))
        mini.write_lines(folder / f"{split}.jsonl", records)
    return folder


def main() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("corpus", choices=["maven", "ace05"])
    parser.add_argument("out", type=Path)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--only", default="*")
    given = parser.parse_args()
    settings = SMALL | dict(pair.split("=", 1) for pair in given.overrides)
    if given.corpus == "ace05" and "data.path" not in settings:
        settings["data.path"] = write_ace_like_corpus(given.out / "corpus")

    failed = []
    for file in sorted((TUNE / given.corpus).glob(f"{given.only}.yaml")):
        out, overrides = given.out / file.stem, [f"{key}={value}" for key, value in settings.items()]
        sweep = ["sweep", str(file), *overrides, "--out", str(out)]
        report = ["report", str(out), "--out", str(out / "report.html")]
        if any(app(command, standalone_mode=False) for command in (sweep, report)):
            failed.append(file.name)
        print(f"{file.name}: {'FAILED' if file.name in failed else 'ok'}", flush=True)
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
