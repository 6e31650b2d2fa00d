"""The server's queue and connections, in this process and with a stand-in for the model."""

import asyncio
import json
import socket
import threading
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest

pytest.importorskip("fastapi")

from ced import UserError
from ced.data.words import sentences_of
from ced.deployment.server.app import new_app
from ced.deployment.server.batching import Batcher, PendingRequest, QueueFull
from ced.deployment.server.listener import Server, listen

ARTICLE = "This is long. " * 50


class Held:
    """A classifier that finds nothing. Each batch waits to be let go, and some words make it fail."""

    types, batch_characters, conventions = [], 60, SimpleNamespace(sentences=sentences_of)

    def __init__(self):
        self.batches, self.began, self.may_go = [], threading.Event(), threading.Event()

    def read(self, sentences):
        self.batches.append(firsts := [words[0] for _, words in sentences])
        self.began.set()
        self.may_go.wait(60)
        for word, error in {"bad": RuntimeError, "refused": UserError("no such text")}.items():
            if word in firsts:
                raise error
        return [(job, []) for job, _ in sentences]


@pytest.fixture
def model():
    yield (model := Held())
    model.may_go.set()


def run(story):
    return asyncio.run(asyncio.wait_for(story, 20))


async def until(condition):
    while not condition():
        await asyncio.sleep(0.005)


async def queue_behind(first, others, model, max_queue=100):
    """The batcher and its requests, while the model is held in the first one's first batch."""
    batcher = Batcher(model, max_queue)
    tasks = [asyncio.create_task(batcher.predict(PendingRequest([first])))]
    await until(model.began.is_set)
    tasks += [asyncio.create_task(batcher.predict(PendingRequest([text]))) for text in others]
    await asyncio.sleep(0)
    return batcher, tasks


def test_requests_that_wait_are_one_batch_and_those_past_the_queue_are_refused_at_once(model):
    async def story():
        batcher, tasks = await queue_behind("a", ["b", "bad", "c"], model, max_queue=3)
        with pytest.raises(QueueFull):
            await batcher.predict(PendingRequest(["d"]))
        model.may_go.set()
        return await asyncio.gather(*tasks, return_exceptions=True)

    a, b, bad, c = run(story())
    assert (a + b + c, type(bad)) == ([{"text": text, "events": []} for text in "abc"], RuntimeError)
    assert model.batches[:2] == [["a"], ["b", "bad", "c"]]


def test_a_short_request_joins_the_next_batch_of_long_ones_which_short_ones_do_not_starve(model):
    async def story():
        _, tasks = await queue_behind(ARTICLE, [ARTICLE, ARTICLE, *["short"] * 40], model)
        model.may_go.set()
        await asyncio.gather(*tasks)

    run(story())
    assert all(set(batch) == {"This", "short"} for batch in model.batches[1:6])
    assert sum(batch.count("This") for batch in model.batches) == 3 * 50


@asynccontextmanager
async def serving(model):
    server, writers = Server(new_app(model, max_bytes=10**7, max_queue=10)), []

    async def connect(sent=b""):
        reader, writer = await asyncio.open_connection(*listener.getsockname())
        writers.append(writer)
        writer.write(sent)
        await until(lambda: len(server.server_state.connections) == len(writers))
        return reader, writer

    with listen("127.0.0.1", 0) as listener:
        server.ended = asyncio.create_task(server.serve([listener]))
        await until(lambda: server.started)
        try:
            yield server, connect
        finally:
            model.may_go.set()
            for writer in writers:
                writer.close()
            server.should_exit = True
            await server.ended


def request(text):
    body = json.dumps({"text": text})
    head = f"Host: a\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    return f"POST /predict HTTP/1.1\r\n{head}\r\n\r\n{body}".encode()


async def status(reader):
    """None if the server closes the connection without an answer."""
    line = await reader.readline()
    return int(line.split()[1]) if line else None


UNFINISHED = [b"", request("a")[:20], request("a")[:-4]]


def test_answers_are_sent_without_delay(model):
    async def story():
        async with serving(model) as (server, connect):
            await connect()
            (connection,) = server.server_state.connections
            own = connection.transport.get_extra_info("socket")
            assert own.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)

    run(story())


def test_requests_whose_clients_hang_up_are_computed_no_further(model, capfd):
    async def story():
        async with serving(model) as (server, connect):
            _, running = await connect(request(ARTICLE))
            await until(model.began.is_set)
            _, waiting = await connect(request("gone"))
            reader, _ = await connect(request("stays"))
            await until(lambda: len(server.server_state.tasks) == 3)
            running.close()
            waiting.close()
            await until(lambda: len(server.server_state.tasks) == 1)
            model.may_go.set()
            assert await status(reader) == 200

    run(story())
    assert model.batches[1:] == [["stays"]]
    assert not capfd.readouterr().err


@pytest.mark.parametrize("sent", UNFINISHED)
def test_shutting_down_answers_whole_requests_and_waits_for_no_other(model, sent):
    async def story():
        async with serving(model) as (server, connect):
            (unfinished, _), (whole, _) = await connect(sent), await connect(request("a"))
            await until(model.began.is_set)
            server.should_exit = True
            assert await status(unfinished) is None
            model.may_go.set()
            assert await status(whole) == 200
            await server.ended

    run(story())


def test_a_request_that_outlasts_the_shutdown_gets_503(model, monkeypatch, capfd):
    monkeypatch.setattr("ced.deployment.server.listener._SHUTDOWN_SECONDS", 0)

    async def story():
        async with serving(model) as (server, connect):
            reader, _ = await connect(request("a"))
            await until(model.began.is_set)
            server.should_exit = True
            assert await status(reader) == 503

    run(story())
    assert "Traceback" not in capfd.readouterr().err


@pytest.mark.parametrize("sent", UNFINISHED)
def test_a_silent_client_is_closed_unless_it_waits_for_its_answer(model, monkeypatch, sent):
    monkeypatch.setattr("ced.deployment.server.listener._SILENCE_SECONDS", 0.5)

    async def story():
        async with serving(model) as (_, connect):
            (whole, _), (silent, _) = await connect(request("a")), await connect(sent)
            assert await status(silent) is None
            model.may_go.set()
            assert await status(whole) == 200

    run(story())


def test_a_text_that_the_model_refuses_is_the_clients_fault(model):
    async def story():
        model.may_go.set()
        async with serving(model) as (_, connect):
            reader, _ = await connect(request("refused"))
            assert await status(reader) == 422
            await reader.readuntil(b"no such text")

    run(story())
