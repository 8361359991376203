"""The limits of serving, at the numbers that docs/reference/limits.md gives."""

import contextlib
import queue
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import httpx
import pytest

from flownb import DefinitionError, Flow

DAY = 24 * 60 * 60


@pytest.mark.parametrize(
    ("text", "allowed", "refused", "words"),
    [
        ("http_server(max_requests=number)", 1_000, 1_001, "max_requests"),
        ("ticker(number)", 0.001, 0.000_999, "seconds"),
        ("ticker(number)", 366 * DAY, 366 * DAY + 1, "seconds"),
    ],
)
def test_a_setting_past_its_limit_is_refused(text, allowed, refused, words):
    assert Flow.parse(text, {"number": allowed}).run().status == "ok"
    with pytest.raises(DefinitionError, match=words):
        Flow.parse(text, {"number": refused})


def test_64_requests_are_taken_at_a_time(serve, client):
    entered, leave = threading.Semaphore(0), threading.Event()
    server = serve("http_server\nstay", stay=lambda _: entered.release() or leave.wait(30))
    with ThreadPoolExecutor(64) as pool:
        held = [pool.submit(client.get, server.url) for _ in range(64)]
        assert all(entered.acquire(timeout=30) for _ in held)
        one_more = client.get(server.url)
        leave.set()
    assert [reply.result().status_code for reply in held] == [200] * 64
    assert one_more.status_code == 503


def test_a_parsed_body_may_take_64_mib(serve, client):
    server = serve('http_server\nlen with map="{{$.body}}"')
    assert client.post(server.url, content=bytes(64 * 2**20)).json() == 64 * 2**20
    assert client.post(server.url, content=bytes(64 * 2**20 + 1)).status_code == 413


@pytest.mark.parametrize("part", ["query", "body"])
def test_a_query_or_a_form_may_have_10_000_fields(serve, client, part):
    server = serve("http_server\ncount", count=lambda request: len(request[part]["a"]))

    def send(count):
        return client.post(
            server.url, **{"params" if part == "query" else "data": {"a": [1] * count}}
        )

    assert send(10_000).json() == 10_000
    refused = send(10_001)
    assert (refused.status_code, "10,000 fields" in refused.json()["error"]) == (400, True)


def test_the_last_1_000_firings_have_a_row(serve):
    server = serve("http_server\nlen")
    with httpx.Client(timeout=30, trust_env=False) as kept_open:
        ids = [kept_open.get(server.url).headers["x-run-id"] for _ in range(1_001)]
    assert list(server.runs.id) == ids[1:]


def test_stop_gives_a_firing_two_seconds():
    flow, started = Flow.parse("ticker(600)\ndelay(600)"), queue.SimpleQueue()
    flow.on("start", started.put)
    server = flow.serve()
    started.get(timeout=30)
    asked = time.monotonic()
    server.stop()
    assert time.monotonic() - asked >= 2
    assert list(server.runs.status) == ["cancelled"]


def test_500_connections_beyond_max_requests_are_taken():
    with (
        Flow.parse("http_server(max_requests=1)\nlen").serve() as server,
        contextlib.ExitStack() as links,
    ):
        for _ in range(501):
            link = links.enter_context(
                socket.create_connection(("127.0.0.1", urlsplit(server.url).port), 10)
            )
            link.sendall(b"GET /favicon.ico HTTP/1.1\r\nHost: localhost\r\n\r\n")
            assert link.recv(1000).startswith(b"HTTP/1.1 404")
