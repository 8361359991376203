"""Neither the client nor ``server.runs`` takes a part of a reply for the whole."""

import contextlib
import http.client
import json
import shutil
import socket
import subprocess
import threading
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import httpx
import pytest
import requests

from flownb import Response
from flownb.triggers.http import delivery, streaming
from tests.acceptance.support import until

LARGE = 30_000_000


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture
def never_streams(monkeypatch):
    monkeypatch.setattr(streaming, "HOLD_SECONDS", 3600)


@pytest.fixture
def streamed(monkeypatch):
    """Set once a stream's first results have been written."""
    begun, write = threading.Event(), delivery.Delivery.write
    monkeypatch.setattr(streaming, "HOLD_SECONDS", 0)
    monkeypatch.setattr(delivery.Delivery, "write", lambda *args: (write(*args), begun.set())[0])
    return begun


def fourth_fails(number):
    return 1 / 0 if number == 3 else number


def over_five(on_error="continue", settings=""):
    return f"http_server({settings})\neach(range(5), on_error={on_error!r}):\n    work\ncollect"


def by_urllib(url):
    with urllib.request.urlopen(url, timeout=30) as reply:
        return reply.read()


def by_httpx(url):
    return httpx.get(url, timeout=30).raise_for_status().content


def by_requests(url):
    reply = requests.get(url, timeout=30)
    reply.raise_for_status()
    return reply.content


def by_curl(url):
    if not shutil.which("curl"):
        pytest.skip("needs the package curl")
    return subprocess.run(["curl", "-sf", url], capture_output=True, check=True, timeout=30).stdout


@pytest.mark.parametrize(("on_error", "status"), [("continue", "partial"), ("stop", "failed")])
@pytest.mark.parametrize(
    ("fetch", "error"),
    [
        (by_urllib, http.client.IncompleteRead),
        (by_httpx, httpx.RemoteProtocolError),
        (by_requests, requests.exceptions.ChunkedEncodingError),
        (by_curl, subprocess.CalledProcessError),
    ],
)
def test_each_client_sees_that_a_stream_lacks_an_item(
    serve, streamed, fetch, error, on_error, status
):
    def work(number):
        assert number == 0 or streamed.wait(30)
        return fourth_fails(number)

    server = serve(over_five(on_error), work=work)
    with pytest.raises(error):
        fetch(server.url)
    assert (server.runs.status[0], server.runs.http_status[0]) == (status, 200)


def test_a_partial_stream_has_every_result_and_names_the_failed_items(serve, streamed):
    server = serve(over_five(), work=lambda n: fourth_fails(n and streamed.wait(30) and n))
    with pytest.raises(http.client.IncompleteRead) as caught:
        by_urllib(server.url)
    results, trouble = caught.value.partial.splitlines()
    assert (results, json.loads(trouble)["failed"]) == (b"[0,1,2,4", [{"index": 3}])


@pytest.mark.usefixtures("never_streams")
@pytest.mark.parametrize("last", ["", "\nResponse", "\niter"])
def test_a_partial_reply_is_424_with_the_other_results(serve, client, last):
    reply = client.get(serve(over_five() + last, work=fourth_fails, Response=Response).url)
    assert (reply.status_code, reply.headers["x-run-status"]) == (424, "partial")
    assert reply.json() == {
        "error": "some items failed, and their results are missing",
        "failed": [{"index": 3}],
        "results": [0, 1, 2, 4],
        "run_id": reply.headers["x-run-id"],
    }


@pytest.mark.usefixtures("never_streams")
def test_a_failed_item_of_an_inner_loop_is_named_with_its_parent(serve, client):
    text = """
http_server
each([[1], [3, 2]]):
    each(on_error="continue"):
        work
    collect
collect"""
    reply = client.get(serve(text, work=fourth_fails).url).json()
    assert (reply["results"], reply["failed"]) == ([[1], [2]], [{"index": 0, "parent": [1]}])


def test_on_partial_send_answers_200_and_so_never_streams(serve, client, monkeypatch):
    monkeypatch.setattr(streaming, "HOLD_SECONDS", 0)
    text = over_five(settings='on_partial="send"').replace("work", "delay(0.06)\n    work")
    reply = client.get(serve(text, work=fourth_fails).url)
    assert (reply.status_code, reply.headers["x-run-status"]) == (200, "partial")
    assert reply.json() == [0, 1, 2, 4]


@contextlib.contextmanager
def asking(server, version="1.1"):
    """A request that has been sent, on a socket that holds little of an unread reply."""
    with socket.socket() as link:
        link.settimeout(30)
        link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**16)
        link.connect(("127.0.0.1", urlsplit(server.url).port))
        link.sendall(f"GET / HTTP/{version}\r\nHost: localhost\r\n\r\n".encode())
        with http.client.HTTPResponse(link) as reply:
            yield reply


def test_http_1_0_gets_no_stream_since_it_could_not_see_one_break(serve, monkeypatch):
    monkeypatch.setattr(streaming, "HOLD_SECONDS", 0)
    server = serve(over_five().replace("work", "delay(0.06)\n    work"), work=fourth_fails)
    with asking(server, "1.0") as reply:
        reply.begin()
        assert reply.status == 424


@pytest.fixture(params=["whole", "streamed"])
def download(request, serve):
    """A server whose reply is too large for the system's buffers."""
    if request.param == "whole":
        return serve("http_server(max_requests=1)\nwork", work=lambda _: bytes(LARGE))
    begun = request.getfixturevalue("streamed")
    text = "http_server(max_requests=1)\neach([0, 1]):\n    work\ncollect"
    return serve(text, work=lambda last: "x" * LARGE if last and begun.wait(30) else "")


def wait_until_only_the_reply_is_left(server):
    until(lambda: server.runs.http_status.notna().any(), 30)


def counts_once_ended(server):
    until(lambda: server.counts, 30)
    return server.counts


def test_stop_waits_for_a_reply_that_is_being_sent(download, monkeypatch):
    monkeypatch.setattr("flownb.triggers.http.listener.SECONDS_TO_FLUSH", 0)
    with ThreadPoolExecutor(1) as pool, asking(download) as reply:
        reply.begin()
        wait_until_only_the_reply_is_left(download)
        stopped = pool.submit(download.stop, 30)
        until(lambda: "stopped" in repr(download), 30)
        assert list(download.runs.status) == ["running"]
        assert len(reply.read()) >= LARGE
        stopped.result()
    assert download.counts == {"ok": 1}


def test_a_reply_that_stop_cuts_is_not_ok(download, monkeypatch):
    monkeypatch.setattr("flownb.triggers.http.listener.SECONDS_TO_FLUSH", 0)
    with asking(download) as reply:
        reply.begin()
        wait_until_only_the_reply_is_left(download)
        download.stop(0)
        assert download.counts == {"cut": 1}
        assert download.runs.error[0] == "the server stopped before the reply had been sent"
        with pytest.raises(http.client.IncompleteRead):
            reply.read()


def test_a_reply_that_its_client_cuts_is_not_ok(download):
    with asking(download) as reply:
        reply.begin()
        wait_until_only_the_reply_is_left(download)
    assert counts_once_ended(download) == {"cut": 1}
    assert download.runs.error[0] == "the client left before the reply had been sent"


def test_a_client_that_stops_reading_is_cut_off(download, monkeypatch):
    monkeypatch.setattr(delivery, "IDLE_SECONDS", 0.05)
    with asking(download):
        assert counts_once_ended(download) == {"cut": 1}


def test_a_slow_client_holds_up_no_other_run(download, client):
    with asking(download):
        wait_until_only_the_reply_is_left(download)
        assert client.head(download.url).status_code == 200


def test_a_small_reply_to_a_client_that_gave_up_is_not_ok(serve):
    entered, gone = threading.Event(), threading.Event()
    server = serve("http_server\nwork", work=lambda _: entered.set() or gone.wait(30))
    with asking(server):
        assert entered.wait(30)
    gone.set()
    assert counts_once_ended(server) == {"cut": 1}


def test_a_client_that_has_its_reply_finds_its_row_complete(serve):
    server = serve("http_server\nlen")
    with httpx.Client(timeout=30) as kept_open:
        for count in range(1, 101):
            kept_open.get(server.url)
            assert server.counts == {"ok": count}
