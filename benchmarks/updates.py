"""Adding types one at a time, each from a few sentences in which only that type is labelled.

    python -m benchmarks.updates CORPUS OUT [key=value ...] [--shots 5 50] [--types N] [--retrain]

With --retrain, a fresh model also learns the first model's data and all the drawn sentences as one task.
The new types' other mentions count as no event, as they did for the first model, or else are left out.
"""

import time
from dataclasses import replace

import numpy as np

from benchmarks.updating import Bench, arguments
from ced.data.corpus import NA
from ced.data.tasks import Examples, TaskData, few_shot_task, oracle_task
from ced.methods.learner import Learner
from ced.training.loop import new_learner
from ced.training.model_folder import save_model

RETRAININGS = (("retrained", False), ("retrained without their other mentions", True))


def updated(bench: Bench, shots: int, seed: int) -> tuple[Learner, list[TaskData]]:
    learner, tasks = bench.load(bench.first_model), []
    for name in bench.new_types:
        tasks.append(few_shot_task(bench.corpus, learner.types, bench.corpus.classes([name]), shots, seed))
        bench.learn(learner, tasks[-1], seed)
    return learner, tasks


def retrained(bench: Bench, tasks: list[TaskData], seed: int, leave_out: bool) -> Learner:
    everything = oracle_task(bench.corpus, [], (*bench.old_types, *bench.new_types))
    rows, labels = everything.train.rows, everything.train.labels
    drawn = np.concatenate([task.train.rows[task.train.labels != NA] for task in tasks])
    is_shown = (labels <= len(bench.old_types)) | np.isin(rows, drawn)
    train = Examples(rows, np.where(is_shown, labels, NA))
    learner = new_learner(bench.backbone, bench.plan.settings)
    bench.learn(learner, replace(everything, train=train[is_shown] if leave_out else train), seed)
    return learner


def main() -> None:
    parser = arguments()
    parser.add_argument("--shots", type=int, nargs="+", default=[5, 50])
    parser.add_argument("--retrain", action="store_true")
    given = parser.parse_args()
    bench = Bench(given)
    print(f"Before: old types {bench.f1(bench.load(bench.first_model))[0]:.2f}", flush=True)

    for shots in given.shots:
        scores: dict[str, list[tuple[float, ...]]] = {}
        for seed in range(bench.draws):
            started = time.perf_counter()
            learner, tasks = updated(bench, shots, seed)
            seconds = (time.perf_counter() - started) / len(tasks)
            scores.setdefault("updated", []).append((*bench.f1(learner), seconds))
            for title, leave_out in RETRAININGS if given.retrain else ():
                started = time.perf_counter()
                fresh = retrained(bench, tasks, seed, leave_out)
                seconds = time.perf_counter() - started
                scores.setdefault(title, []).append((*bench.f1(fresh), seconds))
        for name, draws in scores.items():
            old, new, seconds = np.mean(draws, axis=0)
            each = ", ".join(f"{draw[1]:.1f}" for draw in draws)
            print(
                f"{shots} sentences, {name}: old {old:.2f}, new {new:.2f} ({each}), {seconds:.1f} s an update"
            )
        save_model(folder := given.out / f"after-{shots}", learner, bench.plan.settings, bench.plan.encoder)
        print(
            f"  The last model has {sum(f.stat().st_size for f in folder.iterdir()) / 1e6:.1f} MB.",
            flush=True,
        )


if __name__ == "__main__":
    main()
