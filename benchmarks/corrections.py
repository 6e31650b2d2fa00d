"""Correcting a model: the wrong sense of a word, and then the model's own errors on dev.

    python -m benchmarks.corrections MAVEN OUT [key=value ...] [--split dev|test]

The senses go through `ced.learn` and `ced.predict`. They are counted again after twelve further updates.
"""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import yaml

import ced
from benchmarks.updating import Bench, arguments
from ced.data.corpus import NA
from ced.data.tasks import few_shot_task, labelled_split, labelled_task
from ced.training.model_folder import save_model
from ced.training.scoring import predict
from ced.training.verify.mini import window, write_lines

Sense = dict[str, Any]
GROUPS = ("corrected", "alike", "true")


def as_denial(marked: str) -> dict[str, Any]:
    words = marked.replace(".", " .").split()
    place = next(number for number, word in enumerate(words) if word.startswith("["))
    return window([word.strip("[]") for word in words], (place, place + 1, "no event"))


def fired(model: Path, senses: list[Sense]) -> str:
    """In how many of each group's sentences the marked word gets the type."""
    cases = [
        (group, sense["type"], marked) for sense in senses for group in GROUPS for marked in sense[group]
    ]
    texts = (marked.replace("[", "").replace("]", "").replace(" .", ".") for *_, marked in cases)
    hits: dict[str, list[bool]] = {group: [] for group in GROUPS}
    for (group, name, marked), document in zip(cases, ced.predict(model, texts), strict=True):
        hits[group].append((marked.index("["), name) in {(e["start"], e["type"]) for e in document["events"]})
    return ", ".join(f"{group} {sum(own)}/{len(own)}" for group, own in hits.items())


def correct_senses(bench: Bench) -> None:
    senses = yaml.safe_load(Path(__file__).with_name("senses.yaml").read_text())[bench.split]
    shutil.rmtree(folder := bench.out / "senses", ignore_errors=True)
    model = bench.first_model
    print(f"Before: {fired(model, senses)}; old types {bench.f1(bench.load(model))[0]:.2f}")
    for sense in senses:
        file = write_lines(folder / f"{sense['type']}.jsonl", map(as_denial, sense["corrected"]))
        model = Path(ced.learn(model, file, out=folder / sense["type"])["folder"])
    learner = bench.load(model)
    print(f"Corrected: {fired(model, senses)}; old types {bench.f1(learner)[0]:.2f}")
    for name in bench.new_types:
        bench.learn(learner, few_shot_task(bench.corpus, learner.types, (name,), 5, 0), 0)
    save_model(folder / "later", learner, bench.plan.settings, bench.plan.encoder)
    print(f"Later: {fired(folder / 'later', senses)}; old types {bench.f1(learner)[0]:.2f}", flush=True)


def correct_errors(bench: Bench, count: int) -> None:
    """Errors are drawn from one of dev and test, and the other is scored."""
    first, scores = bench.load(bench.first_model), []
    spans = labelled_split(bench.corpus, "dev" if bench.split == "test" else "test", first.types)
    wrong = np.flatnonzero(predict(first.detector, bench.backbone.source(first), spans) != spans.labels)
    for seed in range(bench.draws):
        stated = spans[np.sort(np.random.default_rng(seed).permutation(wrong)[:count])]
        denied = stated.rows[stated.labels == NA]
        task = replace(
            labelled_task(bench.corpus, first.types, ()), train=stated, denied=denied, certain=denied
        )
        learner = bench.after(first, task, seed)
        right = predict(learner.detector, bench.backbone.source(learner), stated) == stated.labels
        scores.append((100 * right.mean(), bench.f1(learner)[0]))
    print("{} errors: {:.1f}% are right afterwards; old types {:.2f}".format(count, *np.mean(scores, axis=0)))


def main() -> None:
    bench = Bench(arguments().parse_args())
    correct_senses(bench)
    for count in (20, 200):
        correct_errors(bench, count)


if __name__ == "__main__":
    main()
