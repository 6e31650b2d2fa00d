"""The race, replayed on a finished sweep's stored scores for every sequence of its orders.

    python -m benchmarks.race SWEEP_FOLDER [SLOTS ...]

The sweep must have run with `scheduler: none`, in at most six orders and seeds. Nothing is trained. It exits
with 1 if, on the fewest slots, the race takes over 30% of the tasks or its winner is on average over 0.2 dev
F1 behind the whole sweep's.
"""

import json
import sys
from collections import defaultdict
from itertools import permutations
from pathlib import Path
from statistics import fmean
from types import SimpleNamespace
from typing import Any, NamedTuple

import ced
from ced.config.stored import read_settings
from ced.console import print_table
from ced.models.encoder_spec import EncoderSpec
from ced.sweeps.scheduler import Job, Scheduler, replay
from ced.sweeps.space import Trial
from ced.sweeps.spec import Scheduling
from ced.training.plan import RunPlan

MAX_SHARE, MAX_LOSS = 0.3, 0.2
NO_ENCODER = EncoderSpec("", "", 0, 0, 0)


class Replayed(NamedTuple):
    tasks: int
    # The time taken, if every task takes one round.
    rounds: int
    # The winner's mean final dev F1 over all orders.
    dev_f1: float


def stored_settings(folder: str) -> tuple[list[list[Trial]], dict[Trial, list[float]]]:
    """Each setting's trials, and each trial's dev F1 by task. Neither corpus nor encoder is needed."""
    settings, scores = defaultdict(list), {}
    for outcome in ced.status(folder)["trials"]:
        if outcome["status"] != "finished":
            sys.exit(f"{outcome['name']} is not finished.")
        run = json.loads(Path(outcome["folder"], "run.json").read_bytes())
        tasks = tuple(map(tuple, run["task_types"]))
        plan = RunPlan(
            read_settings(run["config"]), tasks, NO_ENCODER, run["data_hash"], stored_identity=run["identity"]
        )
        trial = Trial(plan, outcome["values"])
        settings[trial.setting].append(trial)
        scores[trial] = outcome["dev_f1"]
    return list(settings.values()), scores


def run(
    settings: list[list[Trial]], scores: dict[Trial, list[float]], scheduler: str, slots: int
) -> Replayed:
    trials = [trial for own in settings for trial in own]
    search: Any = SimpleNamespace(trials=trials, settings=settings, unproposed=0, unproposed_settings=0)
    rounds: list[list[Job]] = []
    # A round is one task's time, which a stack would exceed.
    scheduling = Scheduling.validate({"scheduler": scheduler, "resources": {"stack": 1}})
    learnt = replay(Scheduler(search, scheduling), scores.__getitem__, slots, rounds.append)
    finished = (own for own in settings if all(learnt.get(t.identity) == scores[t] for t in own))
    best = max(fmean(scores[trial][-1] for trial in own) for own in finished)
    return Replayed(sum(map(len, learnt.values())), len(rounds), best)


def main() -> int:
    folder, *given = sys.argv[1:]
    settings, scores = stored_settings(folder)
    sequences = list(permutations(range(len(settings[0]))))
    rows, misses = [], []
    for slots in sorted(map(int, given or (1, 8, 32))):
        whole = run(settings, scores, "none", slots)
        races = [
            run([[own[n] for n in order] for own in settings], scores, "asha", slots) for order in sequences
        ]
        share, time = (
            fmean(r.tasks for r in races) / whole.tasks,
            fmean(r.rounds for r in races) / whole.rounds,
        )
        losses = [whole.dev_f1 - race.dev_f1 for race in races]
        within = fmean(loss <= MAX_LOSS for loss in losses)
        rows.append(
            [
                slots,
                f"{share:.1%}",
                f"{time:.1%}",
                f"{fmean(losses):.2f}",
                f"{max(losses):.2f}",
                f"{within:.0%}",
            ]
        )
        misses.append(round(share, 6) > MAX_SHARE or fmean(losses) > MAX_LOSS)
    print(
        f"{len(settings)} settings, in {len(sequences)} sequences of their orders. The whole sweep is 100%."
    )
    print_table(["slots", "tasks", "time", "dev F1 lost,\nmean", "\nworst", f"within\n{MAX_LOSS}"], rows)
    return int(misses[0])


if __name__ == "__main__":
    sys.exit(main())
