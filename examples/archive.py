"""Find the events in a large archive with Ray Data, on one machine or a cluster.

    python examples/archive.py MODEL ARCHIVE OUT

ARCHIVE is a Parquet file or folder with a column called text. OUT gets the same rows as JSON lines, each with
its events. On a cluster, every node must be able to read MODEL.
"""

import sys
from pathlib import Path

import pyarrow as pa
import ray

import ced

FIELDS = {
    "type": pa.string(),
    "trigger": pa.string(),
    "start": pa.int64(),
    "end": pa.int64(),
    "score": pa.float64(),
}


class FindEvents:
    """Ray makes one for each worker, so each loads the model once."""

    def __init__(self, model: Path):
        self.detector = ced.load(model)

    def __call__(self, batch: pa.Table) -> pa.Table:
        documents = self.detector([text or "" for text in batch["text"].to_pylist()])
        events = [document["events"] for document in documents]
        return batch.append_column("events", pa.array(events, pa.list_(pa.struct(FIELDS))))


if __name__ == "__main__":
    model, archive, out = (Path(argument).absolute() for argument in sys.argv[1:])
    ray.init(include_dashboard=False)
    # One core is left for reading and writing.
    workers = ray.data.ActorPoolStrategy(size=max(1, int(ray.cluster_resources()["CPU"]) - 1))
    found = ray.data.read_parquet(str(archive)).map_batches(
        FindEvents,
        fn_constructor_args=[model],
        compute=workers,
        num_cpus=1,
        batch_size=256,
        batch_format="pyarrow",
    )
    found.write_json(str(out))
