"""The feature cache: its key, damage to its files, and `ced cache`."""

import errno
import os
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file
from typer.testing import CliRunner

import ced
from ced.cli import app
from ced.data.loading import load_corpus
from ced.files import Folder
from ced.models import features, table_file
from ced.models.cache import cache_folder, writers_lock
from ced.models.encoder import Encoder
from ced.models.encoder_spec import find_encoder
from ced.models.table_file import DamagedTable, TableFile, new_table
from tests.support import python, same_weights

CPU = torch.device("cpu")
KEY = "0123456789abcdef"


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CED_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def table(corpus, encoder):
    """Open the mini corpus's table."""
    corpus, spec = load_corpus(corpus), find_encoder(str(encoder))

    def open_table(precision="float32", layers=(2,), **changes):
        return features.CacheEntry(corpus, replace(spec, **changes), layers, precision, CPU).table()

    return open_table


@pytest.fixture
def encodings(monkeypatch):
    calls, encode = [], Encoder.encode
    monkeypatch.setattr(Encoder, "encode", lambda *given, **options: calls.append(encode(*given, **options)))
    return calls


def flip(path, offset):
    """Change one bit in place, and keep the file's size and times."""
    before = path.stat()
    with path.open("r+b") as file:
        file.seek(offset % before.st_size)
        byte = file.read(1)[0]
        file.seek(-1, os.SEEK_CUR)
        file.write(bytes([byte ^ 1]))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_the_key_holds_what_auto_came_to(table, monkeypatch):
    def on_a_cpu(has_bfloat16):
        monkeypatch.setattr(features, "uses_bfloat16", lambda *_: has_bfloat16)
        return table("auto")

    exact, reduced = table("float32"), table("bfloat16")
    assert on_a_cpu(has_bfloat16=True).path == reduced.path
    np.testing.assert_array_equal(on_a_cpu(has_bfloat16=False)[:], exact[:].astype(np.float16))


def test_the_key_holds_the_feature_version(table):
    assert table(feature_version=1).path != table().path


def test_every_changed_byte_and_every_cut_is_noticed(tmp_path, monkeypatch):
    def check(path):
        file = TableFile(path)
        for block in range(file.blocks):
            file.check(block)

    monkeypatch.setattr(table_file, "_BYTES_PER_BLOCK", 16)
    path, rows = tmp_path / "table", np.arange(20, dtype=np.float16).reshape(5, 4)
    with new_table(path, rows.shape, rows.dtype, {"key": KEY}) as empty:
        empty[:] = rows
    check(path)
    np.testing.assert_array_equal(load_file(path)["rows"], rows)
    whole = path.read_bytes()
    flipped = [
        whole[:n] + bytes([whole[n] ^ 1 << bit]) + whole[n + 1 :]
        for n in range(len(whole))
        for bit in (0, 1, 7)
    ]
    for content in [*flipped, *(whole[:n] for n in range(len(whole))), whole + b"\0", bytes(len(whole))]:
        path.unlink()  # Overwriting a file makes ext4 flush it.
        path.write_bytes(content)
        with pytest.raises(DamagedTable):
            check(path)


@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda path: flip(path, 20), id="header"),
        pytest.param(lambda path: flip(path, 100_000), id="row"),
        pytest.param(lambda path: flip(path, -30), id="last row"),
        pytest.param(lambda path: os.truncate(path, 5000), id="cut"),
    ],
)
def test_a_damaged_table_is_encoded_again(table, encodings, caplog, damage):
    expected, path = np.array(table()), table().path
    damage(path)
    np.testing.assert_array_equal(table(), expected)
    np.testing.assert_array_equal(table(), expected)
    assert (len(encodings), caplog.text.count(f"{path} are damaged")) == (2, 1)


def test_another_table_under_this_name_is_not_served(table):
    expected, path = np.array(table()), table().path
    table(layers=(1,)).path.replace(path)
    np.testing.assert_array_equal(table(), expected)


@pytest.mark.parametrize("index", [np.array([3, -2]), -2, slice(-3, None), (-2, slice(8))], ids=str)
def test_no_way_of_indexing_serves_a_damaged_row(table, index):
    expected = np.array(table())
    flip(table().path, -expected[-2:].nbytes)
    np.testing.assert_array_equal(table()[index], expected[index])


def test_rows_are_checked_once_and_only_when_read(table, monkeypatch):
    size, checked, crc32 = table().nbytes, [], zlib.crc32
    monkeypatch.setattr(zlib, "crc32", lambda data: checked.append(memoryview(data).nbytes) or crc32(data))
    opened = table()
    assert sum(checked) < 1000
    checked.clear()
    opened[np.array([0, 1])]
    assert sum(checked) < size / 2
    opened[:], opened[:]
    assert sum(checked) == size


def test_damage_found_in_mid_training_changes_no_weight(train, caplog, monkeypatch):
    monkeypatch.setattr(table_file, "_BYTES_PER_BLOCK", 1)
    settings = {"train.precision": "bfloat16", "head.dropout": 0.2}
    expected = train("finetune", settings)
    (path,) = cache_folder().glob("*.safetensors")
    flip(path, 3 - TableFile(path).rows.nbytes)
    assert same_weights(train("finetune", settings), expected)
    assert "are damaged" in caplog.text


def test_encoding_draws_none_of_the_callers_random_numbers(table, monkeypatch):
    forward = Encoder._forward
    monkeypatch.setattr(Encoder, "_forward", lambda *arguments: forward(*arguments) + 0 * torch.rand(1))
    before = torch.get_rng_state()
    table()
    assert torch.get_rng_state().equal(before)


def test_trials_that_meet_the_same_damage_encode_once(table, encodings):
    expected, tables = np.array(table()), [table() for _ in range(4)]
    flip(tables[0].path, -1000)
    with ThreadPoolExecutor(4) as pool:
        assert all(np.array_equal(rows, expected) for rows in pool.map(np.array, tables))
    assert len(encodings) == 2


def test_writing_a_table_does_not_stop_the_heartbeat_of_its_lease(table, encodings, monkeypatch):
    monkeypatch.setattr(np.memmap, "flush", lambda _: pytest.fail("this holds the GIL while it writes"))
    table()
    assert len(encodings) == 1


def test_a_read_only_cache_serves_and_its_damage_is_worked_round(table, encodings, monkeypatch, caplog):
    def refuse(*arguments, **options):
        raise OSError(errno.EROFS, "Read-only file system")

    expected, path = np.array(table()), table().path
    monkeypatch.setattr(Folder, "write", refuse)  # Permissions would not stop root.
    monkeypatch.setattr(type(path), "touch", refuse)
    np.testing.assert_array_equal(table(), expected)
    assert len(encodings) == 1
    flip(path, -1000)
    damaged = path.read_bytes()
    np.testing.assert_array_equal(table(), expected)
    assert "set CED_CACHE" in caplog.text
    assert path.read_bytes() == damaged


def test_the_list_says_what_each_file_is(train, table, corpus, encoder):
    train("finetune")
    (ready,) = cache_folder().glob("*.safetensors")
    os.truncate(table(layers=(1,)).path, 5000)
    np.save(cache_folder() / f"{KEY}.npy", np.zeros((2, 2), np.float16))
    (cache_folder() / f"{KEY}.safetensors.partial").touch()
    by_state = {entry["state"]: entry for entry in ced.cache()["tables"]}
    assert by_state.keys() == {"ready", "damaged", "outdated", "unfinished"}
    assert (by_state["ready"]["layers"], by_state["ready"]["bytes"]) == ([3], ready.stat().st_size)
    shown = CliRunner().invoke(app, ["cache"]).stdout
    for words in (str(corpus), str(encoder), "float32", "an earlier release", "4 table(s)"):
        assert words in shown


def test_opening_a_table_counts_as_its_last_use(table):
    table()
    for file in cache_folder().iterdir():
        os.utime(file, (1e9, 1e9))
    assert ced.cache()["tables"][0]["last_used"].startswith("2001-")
    table()
    assert not ced.cache()["tables"][0]["last_used"].startswith("2001-")


def test_clearing_deletes_our_files_alone(table, tmp_path):
    opened = table()
    (cache_folder() / f"{KEY}.safetensors.partial").touch()
    others = [cache_folder() / name for name in ("notes.txt", "mine.npy", f"{KEY}.npy.bak")]
    for file in others:
        file.touch()
    (link := cache_folder() / f"{KEY}.npy").symlink_to(others[0])
    assert "Removed 2 table(s)" in CliRunner().invoke(app, ["cache", "--clear"]).stdout
    assert set(cache_folder().iterdir()) == {*others, link}
    assert np.abs(opened[:]).sum(axis=1).all()


def test_clearing_keeps_what_other_processes_use(table, quick_beats):
    read, written = table().path, cache_folder() / f"{KEY}.safetensors.partial"
    written.touch()
    script = (
        "import pathlib, sys, ced.models.table_file as t;"
        "file = t.TableFile(pathlib.Path(sys.argv[1])); print(flush=True); sys.stdin.read()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, read], **pipes) as reader, writers_lock(written):
        reader.stdout.readline()
        kept = {entry["file"]: entry["kept_because"] for entry in ced.cache(clear=True)["tables"]}
    assert kept == {str(read): "a running process reads it", str(written): "a running process is writing it"}
    assert len(ced.cache(clear=True)["removed"]) == 2


def test_a_full_disk_can_be_cleared(table, monkeypatch):
    def refuse(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    table()
    monkeypatch.setattr(Folder, "write", refuse)
    assert len(ced.cache(clear=True)["removed"]) == 1


def test_a_cache_that_does_not_exist_is_empty():
    assert "is empty" in CliRunner().invoke(app, ["cache", "--clear"]).stdout
    assert not cache_folder().exists()


def test_listing_imports_no_torch(table):
    table()
    listed = python("-X", "importtime", "-m", "ced", "cache")
    assert "1 table(s)" in listed.stdout
    assert " torch\n" not in listed.stderr
