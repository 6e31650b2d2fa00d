"""The lease that keeps a second writer out, with no help from file locks or clocks."""

import errno
import fcntl
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from ced import lease
from ced.files import Folder, json_bytes, replacing, write_bytes
from ced.lease import Lease, LeaseLost, LeaseTaken, last_holder
from ced.training.run_folder import RunFolder, locked
from tests.support import read_json

OTHER = "drivers/" + "0" * 32
RUN = {"identity": "a", "config": {}, "data_hash": "d", "task_types": [["A"]]}
HOLDER = """
import pathlib, sys
from ced import files, lease
from ced.training.run_folder import locked
lease._BEAT_SECONDS = 0.05
folder = pathlib.Path(sys.argv[1])
with locked(folder), files.replacing(folder / "run.json") as partial:
    partial.write_text("of the first")
    print(flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def store(tmp_path):
    return Folder(tmp_path)


@pytest.fixture
def holder(tmp_path):
    """Another process, which holds the folder and is in the middle of a write."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", HOLDER, tmp_path], text=True, **pipes) as process:
        assert process.stdout.readline(), process.stderr.read()
        yield process
        process.kill()


def write_note(store, skew, **more):
    """As a driver of an earlier release does, on a host whose clock is `skew` seconds ahead."""
    now = time.time() + skew
    store.write(OTHER, json_bytes({"format": 1, "host": "far", "pid": 7, "started": now, "seen": now} | more))


@pytest.mark.usefixtures("quick_beats")
@pytest.mark.parametrize("skew", [-86400, -60, 0, 60, 86400])
def test_a_holder_on_another_host_is_alive_while_it_beats_whatever_its_clock_says(store, skew):
    def beat():
        while not ended.wait(0.02):
            write_note(store, skew)

    write_note(store, skew)
    ended = threading.Event()
    (heart := threading.Thread(target=beat)).start()
    try:
        assert last_holder(store, "drivers/")[1]
        with pytest.raises(LeaseTaken, match="process 7 on far"), Lease(store, "drivers/").held():
            pass
    finally:
        ended.set()
        heart.join()
    assert store.children("drivers") == ["0" * 32]


@pytest.mark.usefixtures("quick_beats")
@pytest.mark.parametrize("skew", [-60, 86400])
def test_a_silent_holder_is_dead_and_is_replaced(store, skew):
    write_note(store, skew)
    note, is_alive = last_holder(store, "drivers/")
    assert (note["host"], is_alive) == ("far", False)
    with Lease(store, "drivers/").held() as mine:
        assert ["drivers/" + name for name in store.children("drivers")] == [mine.name]
    assert last_holder(store, "drivers/") == (None, False)


@pytest.mark.usefixtures("quick_beats")
@pytest.mark.parametrize("content", [b"", b'{"form', b'{"format": 1}', b"[]"])
def test_a_damaged_note_holds_nothing(store, content):
    store.write(OTHER, content)
    assert not last_holder(store, "drivers/")[1]
    with Lease(store, "drivers/").held():
        assert last_holder(store, "drivers/")[1]


@pytest.mark.usefixtures("quick_beats")
def test_of_those_that_ask_at_once_one_holds_at_a_time(store):
    inside, start = [], threading.Barrier(5)

    def work(number):
        start.wait()
        with Lease(store, "drivers/").held(patience=600):
            inside.append(number)
            time.sleep(0.03)
            inside.append(number)

    with ThreadPoolExecutor(5) as threads:
        list(threads.map(work, range(5)))
    assert inside[::2] == inside[1::2]
    assert sorted(inside[::2]) == [0, 1, 2, 3, 4]


@pytest.mark.usefixtures("quick_beats")
def test_a_live_holder_is_seen_where_flock_is_local_to_its_node(holder, tmp_path, monkeypatch):
    monkeypatch.setattr(fcntl, "flock", lambda *_: None)
    with pytest.raises(LeaseTaken, match=f"process {holder.pid} "), locked(tmp_path):
        pass


def test_a_run_that_was_killed_on_this_host_resumes_at_once_without_flock(holder, tmp_path, monkeypatch):
    def unsupported(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    holder.kill()
    holder.wait()
    (tmp_path / ".lock").touch()
    monkeypatch.setattr(fcntl, "flock", unsupported)
    monkeypatch.setattr(lease.time, "sleep", lambda seconds: seconds and pytest.fail("it waited"))
    with RunFolder(tmp_path).claimed(RUN):
        pass
    assert sorted(path.name for path in tmp_path.iterdir()) == [".lock", "run.json"]


@pytest.mark.usefixtures("quick_beats")
def test_a_paused_holder_that_wakes_after_its_successor_writes_nothing(holder, tmp_path):
    holder.send_signal(signal.SIGSTOP)
    with RunFolder(tmp_path).claimed(RUN):
        pass
    holder.send_signal(signal.SIGCONT)
    assert "LeaseLost" in holder.communicate("")[1]
    assert read_json(tmp_path / "run.json")["identity"] == "a"
    assert [path.name for path in tmp_path.iterdir()] == ["run.json"]


def test_a_replaced_holder_does_not_regain_the_lease_by_a_late_heartbeat(store):
    with Lease(store, "drivers/").held() as mine:
        write_note(store, 0, replaced=[mine.name])
        with pytest.raises(LeaseLost):
            mine.require_held()


def test_a_trial_writes_nothing_once_its_driver_is_replaced(tmp_path):
    (driver := tmp_path / "driver").touch()
    with RunFolder(tmp_path / "run", driver=driver).claimed(RUN):
        driver.unlink()
        with pytest.raises(LeaseLost):
            write_bytes(tmp_path / "run" / "progress.json", b"")
    assert [path.name for path in (tmp_path / "run").iterdir()] == ["run.json"]


@pytest.mark.parametrize("name", ["file", "𝔣" * 63])
def test_two_writers_of_one_file_share_no_scratch_file(tmp_path, name):
    with replacing(tmp_path / name) as slower:
        slower.write_bytes(b"slower")
        write_bytes(tmp_path / name, b"faster")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {name: b"slower"}
