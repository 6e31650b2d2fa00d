"""The time that a sweep has left."""

from types import SimpleNamespace

from ced.sweeps import status


def test_the_time_left_counts_each_task_at_its_own_mean(monkeypatch):
    monkeypatch.setattr(status, "time", SimpleNamespace(time=lambda: 1000))
    trials = [SimpleNamespace(identity=str(n), task_count=2) for n in range(3)]
    own = status.Eta()
    own.expect(trials)
    own.advance(trials[0], "node", 0)
    assert own.news(2, 0) == {"running": {"0": {"node": "node", "task": 1, "since": 1000}}, "ends": None}
    own.advance(trials[0], "node", 1, seconds=10)
    own.advance(trials[0], "node", 2, seconds=30)
    own.end(trials[0])
    assert own.news(2, 0) == {"running": {}, "ends": 1040}
    assert own.news(2, unproposed=2)["ends"] == 1080
    assert own.news(2, 0, spared={2: 1})["ends"] == 1025
    assert own.news(8, 0)["ends"] == 1040
