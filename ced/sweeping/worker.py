"""What a Ray worker runs for one trial."""

import atexit
import signal
from dataclasses import dataclass
from typing import Any

import ray
from ray import tune

from ced.data.corpus import Corpus
from ced.runs import RunFolder
from ced.training.plan import RunPlan
from ced.training.run import execute
from ced.training.tracking import end_wandb_service


@dataclass(frozen=True)
class Job:
    name: str
    plan: RunPlan
    folder: RunFolder
    # The driver's own reading of the corpus, so that a file edited in mid-sweep changes no trial.
    corpus: "ray.ObjectRef[Corpus]"


# Workers are reused, and the next trial mostly has the same corpus.
_last_corpus: dict[str, Corpus] = {}


def run_trial(config: dict[str, Any], jobs: "list[ray.ObjectRef[Job]]") -> None:
    job = ray.get(jobs[config["job"]])
    if job.plan.data_hash not in _last_corpus:
        _last_corpus.clear()
        _last_corpus[job.plan.data_hash] = ray.get(job.corpus)
    try:
        execute(job.plan, _last_corpus[job.plan.data_hash], job.folder, job.name, on_task=tune.report)
    finally:
        # Left until exit, this would find W&B's helper process killed by Ray, and print a traceback.
        end_wandb_service()
        # Ray also signals a worker that is already exiting, and its handler would then print a traceback.
        atexit.register(signal.signal, signal.SIGTERM, signal.SIG_DFL)
