"""`ced serve` as a user starts it. test_server.py has the queue and the connections."""

import json
import re
import resource
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from http.client import HTTPConnection
from urllib.request import urlopen

import pytest

import ced
from tests.mini import FILLERS

OPEN_FILES = 256

pytest.importorskip("fastapi")


@pytest.fixture(scope="module")
def port(light):
    command = [sys.executable, "-m", "ced", "serve", light, "--port", "0", "--max-bytes", "5000"]

    def limit_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (OPEN_FILES, OPEN_FILES))

    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=limit_files) as server:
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


def roughly(document):
    events = [event | {"score": pytest.approx(event["score"], abs=1e-3)} for event in document["events"]]
    return document | {"events": events}


def test_each_of_many_clients_gets_its_own_answer(light, port):
    queries = [
        {"text": f"{word} bombed {n}", "threshold": n % 2 or None} for word in FILLERS for n in range(8)
    ]
    with ThreadPoolExecutor(32) as pool:
        answers = list(pool.map(lambda query: ask(port, "/predict", query), queries))
    detector = ced.load(light)
    for query, (status, answer) in zip(queries, answers, strict=True):
        assert (status, answer) == (200, roughly(detector(query["text"], threshold=query["threshold"])))
    _, both = ask(port, "/predict", {"texts": ["", "nurse paid crews."]})
    assert [[event["type"] for event in own["events"]] for own in both] == [[], ["Fund"]]


@pytest.mark.parametrize("paragraphs", [False, True])
def test_texts_of_several_batches_get_the_answers_of_predict(light, port, paragraphs):
    lines = [f"{' '.join(FILLERS[: n % 5])} nurse paid crews. Crews shut\ndown roads.\n" for n in range(70)]
    texts = ["".join(lines[:50]), " ", "\n".join(lines[50:])]
    expected = ced.load(light).predict(texts, paragraphs=paragraphs)
    assert ("shut\ndown" in {event["trigger"] for event in expected[0]["events"]}) == paragraphs
    answer = ask(port, "/predict", {"texts": texts, "paragraphs": paragraphs})
    assert answer == (200, list(map(roughly, expected)))


@pytest.mark.parametrize(
    "sent", [b"", b"GET /he", b"POST /predict HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n{"]
)
def test_more_idle_connections_than_open_files_keep_nobody_out(port, sent):
    with ExitStack() as stack:
        for _ in range(2 * OPEN_FILES):
            stack.enter_context(socket.create_connection(("127.0.0.1", port), 20)).sendall(sent)
        assert ask(port, "/health")[0] == ask(port, "/predict", {"text": "a"})[0] == 200


def test_the_docs_page_has_each_field_and_names_no_other_host(port):
    with urlopen(f"http://127.0.0.1:{port}/docs") as response:
        page = response.read().decode()
    assert re.findall(r"//|src=|<link|@import", page) == []
    assert all(
        word in page for word in ("POST /predict", "GET /health", "paragraphs", "list of Event", "413")
    )


def test_it_describes_itself(light, port):
    assert ask(port, "/health") == (200, {"status": "ok", "types": ced.load(light).types, "waiting": 0})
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
        ({"texts": ["a", "a\0b\0"]}, 422),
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


def test_a_port_that_is_taken_is_named(light, port):
    with pytest.raises(ced.UserError, match=f"port {port} .*Change --host or --port"):
        ced.serve(light, port=port)
