"""The example for Ray Data. It stands among the sweeps' tests because it starts Ray."""

import os

import pyarrow as pa
import pyarrow.parquet as pq

import ced
from tests.mini import TO_CONVERGENCE
from tests.support import ROOT, python, read_lines


def test_each_row_of_an_archive_gets_its_events(train, tmp_path):
    model, texts = train("retain", TO_CONVERGENCE), ["town bombed rain.", "the .", None] * 100
    pq.write_table(pa.table({"n": range(len(texts)), "text": texts}), tmp_path / "archive.parquet")
    on_loopback = os.environ | {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    on_loopback["RAY_worker_niceness"] = "0"  # At Ray's usual 15, the other tests would starve its workers.
    done = python(
        ROOT / "examples" / "archive.py",
        model,
        tmp_path / "archive.parquet",
        tmp_path / "out",
        env=on_loopback,
    )
    assert done.returncode == 0, done.stderr
    rows = sorted(
        (row for file in (tmp_path / "out").iterdir() for row in read_lines(file)), key=lambda row: row["n"]
    )
    expected = ced.load(model)([text or "" for text in texts])
    assert [[e["trigger"] for e in row["events"]] for row in rows] == [
        [e["trigger"] for e in d["events"]] for d in expected
    ]
    assert rows[0]["events"][0]["type"] == "Attack"
