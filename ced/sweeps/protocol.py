"""What runs must share for their scores to be ranked together."""

from collections.abc import Mapping
from typing import Any

from ced.files import digest
from ced.training.run_folder import Manifest


def protocol_hash(run: Manifest, values: Mapping[str, Any]) -> str:
    """Hash the corpus, the tasks in any order, the negatives and the shots. `values` are by dotted key."""
    keys = ("first_shots", "shots", "negatives") if len(run.task_types) > 1 else ("first_shots",)
    rules = [values.get(f"tasks.{key}") for key in keys]
    return digest([run.data_hash, sorted(map(sorted, run.task_types)), rules])
