"""Methods in HANet's protocol, on a corpus in MAVEN's format.

    python -m benchmarks.few_shot CORPUS OUT METHOD [key=value ...] [--draws 5]

The ten most frequent types make five tasks of two. The first has 100 sentences a type, and the others 5.
Only sentences with one of them are kept, and other types' triggers are no candidates. So it is easier than
real text.
"""

import argparse
import json
from collections import Counter
from pathlib import Path
from typing import Any

import ced
from ced.files import read_text
from ced.training.verify.mini import write_lines

TYPES, TYPES_PER_TASK, FIRST_SHOTS, SHOTS = 10, 2, 100, 5
Document = dict[str, Any]


def restricted(document: Document, types: list[str]) -> Document:
    events = [event for event in document["events"] if event["type"] in types]
    kept = {mention["sent_id"] for event in events for mention in event["mention"]}
    negatives = [negative for negative in document["negative_triggers"] if negative["sent_id"] in kept]
    return document | {"events": events, "negative_triggers": negatives}


def write_corpus(source: Path, folder: Path) -> list[str]:
    """Returns the types that are kept, the most frequent first."""
    splits = {
        name: [json.loads(line) for line in read_text(source / name).splitlines()]
        for name in ("train.jsonl", "dev.jsonl", "test.jsonl")
    }
    events = (event for document in splits["train.jsonl"] for event in document["events"])
    counts = Counter(event["type"] for event in events for _ in event["mention"])
    types = [name for name, _ in counts.most_common(TYPES)]
    folder.mkdir(parents=True, exist_ok=True)
    for name, documents in splits.items():
        write_lines(folder / name, (restricted(document, types) for document in documents))
    return types


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("corpus", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("method")
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--draws", type=int, default=5)
    given = parser.parse_args()

    types = write_corpus(given.corpus, given.out / "corpus")
    groups = [types[first : first + TYPES_PER_TASK] for first in range(0, TYPES, TYPES_PER_TASK)]
    settings = [
        f"data.path={given.out / 'corpus'}",
        f"tasks.groups={json.dumps(groups)}",
        f"tasks.first_shots={FIRST_SHOTS}",
        f"tasks.shots={SHOTS}",
        f"method={given.method}",
        "wandb.mode=disabled",
        *given.overrides,
    ]
    for seed in range(given.draws):
        result = ced.train(None, [*settings, f"seed={seed}"], out=given.out / f"{given.method}-{seed}")
        print(
            f"Draw {seed}: final dev F1 {result['dev_f1'][-1]:.2f} in {result['seconds']:.0f} s", flush=True
        )
    print(ced.report(given.out, only=["scores"]))


if __name__ == "__main__":
    main()
