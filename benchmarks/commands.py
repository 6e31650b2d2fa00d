"""The wall time of each command, and of its Python call in a process that has made that call before.

    python -m benchmarks.commands MODEL CORPUS SWEEP

MODEL is a run of `retain` on CORPUS, and SWEEP a sweep's folder. The text is that of the corpus's dev split.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from pathlib import Path

import torch

import ced
from benchmarks.prompt_speed import seconds
from ced.config.entries import read_overrides
from ced.training.plan import Planner

NEW_TYPES = Path(__file__).parents[1] / "examples" / "new_types.jsonl"
SENTENCE = "Steam scalded the cook."
CPU = torch.device("cpu")
LARGE_GRID = {"sam.rho": [n / 1000 for n in range(1, 101)], "seed": list(range(100))}

# What is timed, the command's arguments, and the call.
Work = tuple[str, list[object], Callable[[], object]]


def works(model: Path, corpus: Path, sweep: Path, scratch: Path) -> Iterator[Work]:
    data, planner = {"data.path": str(corpus), "method": "sharpseq"}, Planner()
    read = planner.corpus(planner.plan(read_overrides(data)).settings)
    numbers = sorted(set(read.spans[read.rows["dev"], 0].tolist()))
    texts = [" ".join(read.sentences[number].words) for number in numbers]
    (text := scratch / "text.txt").write_text("\n".join(texts), encoding="utf-8")
    (sentence := scratch / "sentence.txt").write_text(SENTENCE, encoding="utf-8")
    outs = (scratch / str(number) for number in count())

    yield "cache", ["cache"], ced.cache
    yield "check", ["check", corpus], partial(ced.check, corpus)
    (grid := scratch / "grid.yaml").write_text(json.dumps({"base": data, "grid": LARGE_GRID}))
    yield (
        "sweep --dry-run, 10,000 trials",
        ["sweep", grid, "--dry-run"],
        partial(ced.sweep, grid, dry_run=True),
    )
    yield "status", ["status", sweep], partial(ced.status, sweep)
    yield "report", ["report", sweep], partial(ced.report, sweep)
    yield "report as HTML", ["report", sweep, "--format", "html"], partial(ced.report, sweep, format="html")
    yield "types", ["types", model], partial(ced.types, model)
    yield "predict, one sentence", ["predict", model, sentence], partial(_predict, model, sentence)
    yield f"predict, {len(texts):,} sentences", ["predict", model, text], partial(_predict, model, text)
    yield "suggest, among those", ["suggest", model, text], partial(ced.suggest, model, text)
    yield "evaluate", ["evaluate", model, corpus], partial(ced.evaluate, model, corpus)
    learn = ["learn", model, NEW_TYPES, "--force", "--out", next(outs)]
    yield "learn", learn, lambda: ced.learn(model, NEW_TYPES, out=next(outs), force=True)
    yield (
        "export",
        ["export", model, "--out", export := next(outs)],
        lambda: ced.export(model, out=next(outs)),
    )
    yield "predict, one sentence, export", ["predict", export, sentence], partial(_predict, export, sentence)


def _predict(model: Path, file: Path) -> object:
    return list(ced.predict(model, file))


def main() -> None:
    model, corpus, sweep = (Path(argument).resolve() for argument in sys.argv[1:])
    print(f"{'':32}{'command':>9}{'call':>9}")
    with tempfile.TemporaryDirectory() as scratch:
        for name, arguments, call in works(model, corpus, sweep, Path(scratch)):
            command = [sys.executable, "-m", "ced", *map(str, arguments)]
            whole = seconds(partial(subprocess.run, command, capture_output=True, check=True), CPU)
            call()
            print(f"{name:32}{whole:7.2f} s{seconds(call, CPU):7.2f} s", flush=True)


if __name__ == "__main__":
    main()
