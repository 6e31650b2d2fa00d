import asyncio
import json
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import pytest

import ced
from ced.service.batching import Batcher, QueueFull
from tests.mini import FILLERS

pytest.importorskip("fastapi")


@pytest.fixture(scope="module")
def port(trained):
    command = [sys.executable, "-m", "ced", "serve", str(trained()), "--port", "0", "--max-bytes", "5000"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield int(re.findall(r"http://127\.0\.0\.1:(\d+)", server.stderr.readline())[0])
        finally:
            server.terminate()
        assert server.stderr.read() == "Terminated.\n"


def ask(port, path, body=None, kind="application/json"):
    connection = HTTPConnection("127.0.0.1", port, timeout=60)
    body = json.dumps(body) if isinstance(body, dict) else body
    connection.request("GET" if body is None else "POST", path, body, {"Content-Type": kind})
    response = connection.getresponse()
    return response.status, json.load(response)


def test_each_of_many_clients_gets_its_own_answer(trained, port):
    queries = [{"text": f"{word} met {n}", "threshold": n % 2 or None} for word in FILLERS for n in range(8)]
    with ThreadPoolExecutor(32) as pool:
        answers = list(pool.map(lambda query: ask(port, "/predict", query), queries))
    detector = ced.load(trained())
    for query, (status, answer) in zip(queries, answers, strict=True):
        expected = detector(query["text"], threshold=query["threshold"])
        for event in expected["events"]:
            event["score"] = pytest.approx(event["score"], abs=1e-3)
        assert (status, answer) == (200, expected)
    _, both = ask(port, "/predict", {"texts": ["", "nurse paid crews."]})
    assert [[event["type"] for event in own["events"]] for own in both] == [[], ["Pay"]]


def test_it_describes_itself(trained, port):
    assert ask(port, "/health") == (200, {"status": "ok", "types": ced.load(trained()).types, "waiting": 0})
    assert set(ask(port, "/openapi.json")[1]["paths"]["/predict"]["post"]["responses"]) == {
        "200",
        "413",
        "422",
        "503",
    }


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ({}, 422),
        ({"text": "a", "texts": []}, 422),
        ({"text": 3}, 422),
        ({"text": "\ud83d"}, 422),
        ({"\ud83d": "a"}, 422),
        ({"text": "a", "threshold": float("nan")}, 422),
        ('{"text": ', 422),
        (b'{"text": "\xff"}', 400),
        ({"text": "a" * 5000}, 413),
        ([b'{"text": "', b"a" * 5000, b'"}'], 413),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_bad_request_is_the_clients_fault(port, body, status):
    assert ask(port, "/predict", body)[0] == status


def test_json_that_is_sent_as_a_form_is_told_its_header(port):
    status, answer = ask(port, "/predict", {"text": "a"}, "application/x-www-form-urlencoded")
    assert (status, "Content-Type: application/json" in answer["detail"][0]["msg"]) == (422, True)


def test_a_port_that_is_taken_is_named(trained, port):
    with pytest.raises(ced.UserError, match=f"port {port} .*Change --host or --port"):
        ced.serve(trained(), port=port)


class Held:
    """A detector that waits to be let go, and fails on the text "bad"."""

    def __init__(self):
        self.batches, self.began, self.may_go = [], threading.Event(), threading.Event()

    def predict(self, texts, threshold=None):
        self.batches.append(texts)
        self.began.set()
        self.may_go.wait(60)
        if "bad" in texts:
            raise RuntimeError
        return [{"text": text} for text in texts]


def test_requests_that_wait_are_one_batch_and_those_past_the_queue_are_refused_at_once():
    detector = Held()

    async def story():
        batcher = Batcher(detector, max_queue=3)
        first = asyncio.create_task(batcher.predict(["a"], None))
        await asyncio.to_thread(detector.began.wait)
        later = [asyncio.create_task(batcher.predict([text], None)) for text in ("b", "bad", "c")]
        await asyncio.sleep(0)
        with pytest.raises(QueueFull):
            await batcher.predict(["d"], None)
        detector.may_go.set()
        return await asyncio.gather(first, *later, return_exceptions=True)

    a, b, bad, c = asyncio.run(story())
    assert (a + b + c, type(bad)) == ([{"text": text} for text in "abc"], RuntimeError)
    assert detector.batches[:2] == [["a"], ["b", "bad", "c"]]
