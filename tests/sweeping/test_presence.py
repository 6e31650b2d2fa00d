"""Telling a live driver from a dead one where there is no lock, and the time that it has left."""

import time
from types import SimpleNamespace

import pytest

import ced
from ced.files import json_bytes
from ced.sweeping import pace, presence
from ced.sweeping.storage import Disk, Storage


class Unlocked(Disk):
    has_locks, exclusive, is_locked = False, Storage.exclusive, Storage.is_locked


@pytest.fixture
def storage(tmp_path):
    return Unlocked(tmp_path)


def leave_note(storage, age):
    note = {"format": 1, "host": "gone", "pid": 7, "started": 0, "seen": time.time() - age}
    storage.write("drivers/killed", json_bytes(note))


def test_a_second_driver_is_refused_and_leaves_no_note(storage):
    first = presence.Presence(storage)
    with first.announced():
        with (
            pytest.raises(ced.UserError, match="another driver is writing"),
            presence.Presence(storage).announced(),
        ):
            pass
        assert list(presence.notes(storage)) == [first.marker]
        assert presence.last_driver(storage)[1]
    assert presence.last_driver(storage) == (None, False)


def test_a_killed_drivers_note_is_watched_and_then_replaced(storage, monkeypatch):
    monkeypatch.setattr(presence, "_BEAT_SECONDS", 0.1)
    leave_note(storage, age=0)
    second = presence.Presence(storage)
    with second.announced():
        assert list(presence.notes(storage)) == [second.marker]


def test_a_driver_that_has_been_silent_is_dead(storage):
    leave_note(storage, age=300)
    note, is_live = presence.last_driver(storage)
    assert (note["host"], is_live) == ("gone", False)


def test_the_time_left_counts_each_task_at_its_own_mean(monkeypatch):
    monkeypatch.setattr(pace, "time", SimpleNamespace(time=lambda: 1000))
    trials = [SimpleNamespace(plan=SimpleNamespace(identity=str(n), task_types="ab")) for n in range(3)]
    own = pace.Pace()
    own.expect(trials)
    own.advance(trials[0], "node", 0)
    assert own.news(2, 0) == {"running": {"0": {"node": "node", "task": 1, "since": 1000}}, "ends": None}
    own.advance(trials[0], "node", 1, seconds=10)
    own.advance(trials[0], "node", 2, seconds=30)
    own.end(trials[0])
    assert own.news(2, 0) == {"running": {}, "ends": 1040}
    assert own.news(2, unproposed=2)["ends"] == 1080
    assert own.news(8, 0)["ends"] == 1040
