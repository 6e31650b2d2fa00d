"""The updates as a user makes them: a file of five sentences and one `ced.learn` for each type.

    python -m benchmarks.update_cost CORPUS OUT [key=value ...] [--types N]

A time is that of the whole call, which also loads the encoder's weights and reads and writes the model.
"""

import shutil
import time
from pathlib import Path

import numpy as np

import ced
from benchmarks.updating import Bench, arguments
from ced.data.tasks import few_shot_task
from ced.training.verify.mini import window, write_lines


def write_update(bench: Bench, name: str, path: Path) -> Path:
    task = few_shot_task(bench.corpus, [], (name,), 5, 0)
    sentences = (bench.corpus.sentences[n] for n in np.unique(bench.corpus.spans[task.train.rows, 0]))
    own = ((s.words, [(*span, name) for span, kind in s.triggers if kind == name]) for s in sentences)
    return write_lines(path, (window(list(words), *triggers) for words, triggers in own))


def main() -> None:
    bench = Bench(arguments().parse_args())
    shutil.rmtree(folder := bench.out / "cost", ignore_errors=True)
    model, seconds = bench.first_model, []
    next(ced.predict(model, ["The libraries are imported before the clock starts."]))
    for number, name in enumerate(bench.new_types):
        file, started = write_update(bench, name, folder / f"{number}.jsonl"), time.perf_counter()
        model = Path(ced.learn(model, file, out=folder / str(number))["folder"])
        seconds.append(time.perf_counter() - started)
        shutil.rmtree(folder / str(number - 1), ignore_errors=True)
    first, last = np.median(seconds[:5]), np.median(seconds[-5:])
    print(
        f"Median of the first five {first:.2f} s, of the last five {last:.2f} s; longest {max(seconds):.2f} s"
    )
    for title, own in (("first", bench.first_model), ("last", model)):
        megabytes, (old, new) = sum(f.stat().st_size for f in own.iterdir()) / 1e6, bench.f1(bench.load(own))
        print(f"The {title} model: {megabytes:.1f} MB, old types {old:.2f}, new types {new:.2f}")


if __name__ == "__main__":
    main()
