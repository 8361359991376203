import gc
import gzip
import json
import socket
import sys
import tempfile
import threading
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import httpx
import pytest
from pydantic import BaseModel

from flownb import DefinitionError, Flow, Response
from flownb.triggers.http import streaming
from tests.acceptance.support import until

OVER_BODY = 'http_server\neach("{{$.body}}"):\n    work\ncollect'


class Order(BaseModel):
    count: int


class Gate:
    """A step that waits to be let through."""

    def __init__(self):
        self.entered, self.open = threading.Semaphore(0), threading.Event()

    def __call__(self, message):
        self.entered.release()
        assert self.open.wait(30)
        return "through"


def port_of(server):
    return urlsplit(server.url).port


def test_a_request_arrives_as_a_message(serve, client):
    server = serve("http_server\nmap(dict)")
    reply = client.put(
        f"{server.url}a/caf%C3%A9?x=1&y=%C3%A9&y=", json=[2**70], headers={"A-B": "c"}
    )
    request = reply.json()
    assert request.pop("headers")["a-b"] == "c"
    assert request == {
        "method": "PUT",
        "path": "/a/café",
        "query": {"x": "1", "y": ["é", ""]},
        "body": [2**70],
    }
    row = server.runs.iloc[0]
    assert (row.id, row.trigger, row.status, row.http_status) == (
        reply.headers["x-run-id"],
        "http_server",
        "ok",
        200,
    )


@pytest.mark.parametrize(
    ("media_type", "content", "body"),
    [
        ("application/json", b'\xef\xbb\xbf{"a": 1}', {"a": 1}),
        ("application/ld+json; charset=utf-8", b"3", 3),
        ("application/json", b"", None),
        ("application/x-www-form-urlencoded", b"[1, 2]", [1, 2]),
        ("application/x-www-form-urlencoded", b"a=1+2&b=", {"a": "1 2", "b": ""}),
        ("text/plain; charset=latin-1", b"caf\xe9", "café"),
        ("text/csv", b"[1]", "[1]"),
        ("image/png", b"\x89PNG", b"\x89PNG"),
        (None, b"[1]", [1]),
        (None, b"\xff", b"\xff"),
    ],
)
def test_a_body_is_read_by_its_type(serve, client, media_type, content, body):
    seen = []
    server = serve("http_server\nseen.append", seen=seen)
    client.post(
        server.url, content=content, headers={"content-type": media_type} if media_type else {}
    )
    assert seen[0]["body"] == body


@pytest.mark.parametrize(
    ("content", "headers", "status", "words"),
    [
        (b'{"a": }', {}, 400, "column 7"),
        (b"[" * 100_000, {}, 400, "nested"),
        (b'"\xff"', {}, 400, "not valid JSON"),
        (b"\xff", {"content-type": "text/plain"}, 400, "charset"),
        (b"a", {"content-type": "text/plain; charset=none"}, 400, "charset"),
        (gzip.compress(b"[]"), {"content-encoding": "gzip"}, 415, "compressed"),
    ],
    ids=range(6),
)
def test_an_unreadable_body_starts_no_run(serve, client, content, headers, status, words):
    server = serve("http_server\nlen")
    headers = {"content-type": "application/json", **headers}
    reply = client.post(server.url, content=content, headers=headers)
    assert reply.status_code == status
    assert words in reply.json()["error"]
    assert server.runs.empty


@pytest.mark.parametrize(
    ("value", "status", "media_type", "content"),
    [
        ({"n": float("nan")}, 200, "application/json", b'{"n":null}'),
        (Order(count=1), 200, "application/json", b'{"count":1}'),
        ([], 200, "application/json", b"[]"),
        (iter([1, 2]), 200, "application/json", b"[1,2]"),
        ("<b>é", 200, "text/plain; charset=utf-8", "<b>é".encode()),
        (b"\0", 200, "application/octet-stream", b"\0"),
        (None, 204, None, b""),
        (Response("<p>", 404, {"content-type": "text/html"}), 404, "text/html", b"<p>"),
        (Response({"a": 1}, 304), 304, None, b""),
    ],
)
def test_what_leaves_is_the_reply(serve, client, value, status, media_type, content):
    reply = client.get(serve("http_server\nmap(lambda _: value)", value=value).url)
    assert (reply.status_code, reply.headers.get("content-type")) == (status, media_type)
    assert reply.content == content


def test_a_step_sets_headers(serve, client):
    value = Response([], 201, {"Location": "/7", "Set-Cookie": ["a=1", "b=2"], "Age": 3})
    server = serve("http_server\nmap(lambda _: value)", value=value)
    headers = httpx.post(server.url, trust_env=False).headers
    assert (headers["location"], headers["age"]) == ("/7", "3")
    assert headers.get_list("set-cookie") == ["a=1", "b=2"]
    assert client.head(server.url).headers["content-length"] == "2"


@pytest.mark.parametrize(
    "arguments",
    [
        {"status": 101},
        {"status": "200"},
        {"headers": {"A": "b\r\nSet-Cookie: c"}},
        {"headers": {"A: b": "c"}},
        {"headers": {"A": "€"}},
        {"headers": {"Content-Length": "1"}},
    ],
)
def test_a_response_refuses_what_http_cannot_carry(arguments):
    with pytest.raises(ValueError, match=r"status|header"):
        Response(**arguments)


def typed(order: Order):
    return order.count


def unpacks(request):
    return Order(**request["body"])


def body(request):
    return request["body"]


def leaves(_):
    sys.exit("database")


def asks_elsewhere(_):
    return {"count": "from a database"}


def test_an_invalid_item_is_422_with_its_field_and_index(serve, client):
    reply = client.post(serve(OVER_BODY, work=typed).url, json=[{"count": 1}, {"count": "x"}])
    assert reply.status_code == 422
    assert (reply.json()["fields"][0]["field"], reply.json()["index"]) == ("count", 1)


@pytest.mark.parametrize("sent", [{}, {"count": "many"}, {"count": None}])
@pytest.mark.parametrize(
    "steps",
    ['typed with map="{{$.body}}"', 'map("{{$.body}}")\nOrder', "unpacks", "body\ntyped"],
)
def test_invalid_input_is_422_however_it_is_validated(serve, client, steps, sent):
    reply = client.post(serve(f"http_server\n{steps}", **globals()).url, json=sent)
    assert reply.status_code == 422
    assert [problem["field"] for problem in reply.json()["fields"]] == ["count"]


@pytest.mark.parametrize("text", [OVER_BODY, 'http_server\nmap("{{$.body.orders}}")'])
def test_input_of_another_shape_is_422(serve, client, text):
    assert client.post(serve(text, work=str).url, json={"order": 1}).status_code == 422


@pytest.mark.parametrize(
    "steps",
    [
        "asks_elsewhere\ntyped",
        "map(asks_elsewhere)\ntyped",
        'asks_elsewhere\nmap("{{$.missing}}")',
        'each([{"count": "database"}]):\n    typed',
        'map(lambda _: Order(count="database"))',
        'map(lambda _: int("database"))',
        "map(lambda _: object())",
        "map(lambda _: None)\ntyped",
        "map(lambda _: {})\ntyped",
        "map(lambda _: Order(count=None))",
        "each:\n    str",
        "leaves",
    ],
)
def test_the_flows_own_failure_is_500_with_only_a_run_id(serve, client, steps):
    server = serve(f"http_server\n{steps}", **globals())
    reply = client.post(server.url, json={"count": "many", "note": None})
    row = server.runs.iloc[0]
    assert (reply.status_code, row.status, row.http_status) == (500, "failed", 500)
    assert reply.json() == {"error": "the flow failed", "run_id": row.id}
    assert row.error
    assert server.last_error is not None


def test_a_function_that_has_gone_is_500_until_it_is_back(client):
    names = {"work": len}
    with Flow.parse("http_server\nwork", names).serve() as server:
        del names["work"]
        assert client.get(server.url).status_code == 500
        names["work"] = bool
        assert client.get(server.url).json() is True
    assert "work" in server.runs.error[0]


def test_50_clients_at_once_each_get_their_own_reply(serve, client):
    together = threading.Barrier(50, timeout=30)

    def work(number):
        if number % 100 == 0:
            together.wait()
        return -number

    server = serve(OVER_BODY.replace('")', '", parallel=3)'), work=work)
    sent = [list(range(100 * n, 100 * n + 20)) for n in range(200)]
    with ThreadPoolExecutor(50) as pool:
        replies = list(pool.map(lambda numbers: client.post(server.url, json=numbers), sent))
    assert [reply.json() for reply in replies] == [[-n for n in numbers] for numbers in sent]
    assert server.runs.id.nunique() == 200


def test_past_the_limit_is_503(serve, client):
    gate = Gate()
    server = serve("http_server(max_requests=2)\ngate", gate=gate)
    with ThreadPoolExecutor(2) as pool:
        held = [pool.submit(client.get, server.url) for _ in range(2)]
        assert all(gate.entered.acquire(timeout=30) for _ in held)
        refused = client.get(server.url)
        assert list(server.runs.status) == ["running", "running"]
        gate.open.set()
    assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
    assert [reply.result().text for reply in held] == ["through", "through"]
    assert client.get(server.url).status_code == 200


def test_a_body_past_the_limit_is_413(serve, client):
    server = serve("http_server(max_body=1000)\nlen")
    assert client.post(server.url, content=bytes(1000)).status_code == 200
    assert client.post(server.url, content=bytes(1001)).status_code == 413
    assert client.post(server.url, content=iter([bytes(600)] * 2)).status_code == 413
    with socket.create_connection(("127.0.0.1", port_of(server)), timeout=30) as link:
        link.sendall(b"POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9999999999\r\n\r\n")
        assert b" 413 " in link.recv(100)
    assert len(server.runs) == 1


@pytest.mark.parametrize(
    "reading", ["read", 'read with map="{{$.body}}"', "map('{{ $.body }}')\nread"]
)
def test_read_takes_the_body_as_a_file(serve, client, reading):
    server = serve(f'http_server\n{reading}\neach:\n    map("{{{{$.n}}}}")\ncollect')
    for content in (b'[{"n": 1}, {"n": 2}]', b'{"n": 1}\n{"n": 2}\n', b"n,m\n1,0\n2,0\n"):
        assert client.post(server.url, content=content).json() == [1, 2]
    assert client.post(server.url, content=gzip.compress(b'[{"n": 3}]')).json() == [3]
    cut = client.post(server.url, content=b'[{"n": 1}, {"n"')
    assert (cut.status_code, "record 1" in cut.json()["error"]) == (400, True)


def test_read_of_a_field_still_gets_a_parsed_body(serve, client):
    server = serve('http_server\nread with map="{{$.body.text}}"\nlist')
    assert client.post(server.url, json={"text": "[1, 2]"}).json() == [1, 2]


def test_raw_gives_the_exact_bytes(serve, client):
    server = serve('http_server(raw=True)\nmap(lambda request: request["body"].read())')
    assert client.post(server.url, json=[1]).content == b"[1]"


def test_a_large_array_comes_in_without_being_held_in_memory(serve, client):
    server = serve('http_server\nread\neach:\n    drop\nmap("{{$.total}}")')
    client.post(server.url, json=[1])
    piece = (json.dumps({"text": "x" * 1000}) + ",").encode() * 100
    tracemalloc.start()
    try:
        reply = client.post(server.url, content=iter([b"[", *[piece] * 400, b"0]"]))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert reply.json() == 40_001
    assert peak < 400 * len(piece) / 4


@pytest.fixture(autouse=True)
def never_streams(monkeypatch):
    """On a busy machine, any run may last long enough to."""
    monkeypatch.setattr(streaming, "HOLD_SECONDS", 3600)


@pytest.fixture
def streams_at_once(monkeypatch, never_streams):
    monkeypatch.setattr(streaming, "HOLD_SECONDS", 0)


def waits_at_2(gate, then=lambda number: number):
    return lambda number: gate(number) and then(number) if number == 2 else number


@pytest.mark.usefixtures("streams_at_once")
def test_results_stream_out_in_order_while_the_loop_runs(serve, client):
    gate = Gate()
    server = serve(OVER_BODY.replace('")', '", parallel=3)'), work=waits_at_2(gate))
    with client.stream("POST", server.url, json=[0, 1, 2, 3, 4]) as reply:
        pieces, received = reply.iter_bytes(), b""
        while received != b"[0,1":
            received += next(pieces)
        gate.open.set()
        assert json.loads(received + b"".join(pieces)) == [0, 1, 2, 3, 4]


@pytest.mark.usefixtures("streams_at_once")
@pytest.mark.parametrize("then", [lambda _: 1 / 0, lambda _: object()])
def test_a_stream_that_fails_cannot_pass_for_a_whole_one(serve, client, then):
    gate, received = Gate(), []
    server = serve(OVER_BODY, work=waits_at_2(gate, then))

    def take_all():
        with client.stream("POST", server.url, json=[1, 2, 3]) as reply:
            for piece in reply.iter_bytes():
                received.append(piece)
                gate.open.set()

    with pytest.raises(httpx.RemoteProtocolError):
        take_all()
    results, trouble = b"".join(received).splitlines()
    assert results == b"[1"
    assert json.loads(trouble)["run_id"] == server.runs.id[0]
    assert server.runs.status[0] == "failed"


@pytest.mark.usefixtures("streams_at_once")
def test_an_endless_stream_stops_when_its_client_leaves(client):
    flow = Flow.parse("http_server\neach(iter(int, 1)):\n    delay(0.01)\ncollect")
    ended = threading.Event()
    flow.on("end", lambda _: ended.set())
    with flow.serve() as server:
        with client.stream("GET", server.url) as reply:
            assert next(reply.iter_bytes()).startswith(b"[0")
        assert ended.wait(30)
    assert flow.last.status == "cancelled"


@pytest.mark.parametrize(
    ("steps", "loop"),
    [
        ("each:\n  str\ncollect", "each"),
        ("list\neach:\n  each:\n    str\n  collect\ncollect", "each"),
        ("each:\n  str\ncollect\nlen", None),
        ("each:\n  str", None),
        ("twice\neach:\n  str\ncollect", None),
        ("fork:\n  .a:\n    list\n  .b:\n    tuple\neach:\n  str\ncollect", None),
    ],
)
def test_only_a_collect_that_is_the_whole_reply_streams(steps, loop):
    def twice(message):
        yield from [message, message]

    graph = Flow.parse(f"http_server\n{steps}", {"twice": twice}).graph
    assert streaming.loop_of_reply(graph, "http_server") == loop


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"origin": "https://example.org"}, 403),
        ({"origin": "http://127.0.0.1:1"}, 403),
        ({"origin": "null"}, 403),
        ({"referer": "https://example.org/page"}, 403),
        ({"sec-fetch-site": "cross-site"}, 403),
        ({"sec-fetch-site": "same-site"}, 403),
        ({"host": "example.org", "origin": "http://example.org"}, 403),
        ({"host": "127.0.0.1.example.org"}, 403),
        ({"host": "localhost:9", "origin": "http://localhost:9"}, 200),
        ({"host": "[::1]:9", "sec-fetch-site": "none"}, 200),
    ],
)
def test_a_page_from_elsewhere_cannot_fire_a_flow(serve, client, headers, status):
    server = serve("http_server\nlen")
    assert client.post(server.url, headers=headers).status_code == status
    assert len(server.runs) == (status == 200)


def test_a_token_is_asked_for_and_kept_from_the_steps(serve, client):
    server = serve('http_server(token=token)\nmap("{{$.headers}}")', token="open-sesame-42")
    for wrong in ({}, {"authorization": "Bearer open"}, {"authorization": b"Bearer \xe9"}):
        assert client.get(server.url, headers=wrong).status_code == 401
    right = {"authorization": "Bearer open-sesame-42", "host": "flows.example.org"}
    assert "authorization" not in client.get(server.url, headers=right).raise_for_status().json()
    assert len(server.runs) == 1


@pytest.mark.parametrize("in_chunks", [False, True])
def test_an_upload_without_the_token_is_not_stored(serve, client, monkeypatch, in_chunks):
    files, make = [], tempfile.TemporaryFile
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda *how: files.append(1) or make(*how))
    server = serve('http_server(token="open-sesame-42")\nlen with map="{{$.body}}"')

    def upload(**headers):
        content = bytes(2**21)
        return client.post(server.url, content=[content] if in_chunks else content, headers=headers)

    assert (upload().status_code, files) == (401, [])
    assert (upload(authorization="Bearer open-sesame-42").json(), files) == (2**21, [1])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ('host="0.0.0.0"', "needs a token"),
        ('host=""', "needs a token"),
        ('host="0.0.0.0", token=""', "a token is"),
        ('path="orders"', "starts with /"),
        ("port=70000", "65535"),
    ],
)
def test_a_mistake_in_the_settings_shows_before_serving(arguments, words):
    with pytest.raises(DefinitionError, match=words):
        Flow.parse(f"http_server({arguments})")


def test_steps_share_a_port_by_path_and_each_chain_has_its_reply(serve, client):
    server = serve("""
orders = http_server(path="/orders")
map("orders")
---
special = http_server(path="/orders/special")
map("special")
---
signal(1)
str""")
    root = server.url.removesuffix("/orders")
    assert server.urls == {"orders": f"{root}/orders", "special": f"{root}/orders/special"}
    paths = ["/orders", "/orders/7", "/orders/special/"]
    assert [client.get(root + path).text for path in paths] == ["orders", "orders", "special"]
    assert client.get(f"{root}/orders7").status_code == 404


def test_two_steps_cannot_have_one_path(serve):
    with pytest.raises(DefinitionError, match="same port and path"):
        serve("http_server\n---\nhttp_server")


def test_a_browsers_look_for_an_icon_fires_nothing(serve, client):
    assert client.get(serve("http_server").url + "favicon.ico").status_code == 404


def test_serving_again_frees_the_port_and_the_threads(serve, client):
    before = set(threading.enumerate())
    first = serve("http_server")
    with httpx.Client(trust_env=False) as lingering:
        lingering.get(first.url)
        flow = Flow.parse(f"http_server({port_of(first)})\nmap('second')")
        with pytest.raises(OSError, match=f"port {port_of(first)}"):
            flow.serve()
        first.stop()
    flow.serve()
    with flow.serve() as server:
        assert client.get(first.url).text == "second"
    assert flow.server is None
    assert "stopped" in repr(server)
    for thread in set(threading.enumerate()) - before:
        thread.join(30)
        assert not thread.is_alive()


def test_stop_lets_a_request_finish(serve, client):
    gate = Gate()
    server = serve("http_server\ngate", gate=gate)
    with ThreadPoolExecutor(2) as pool:
        reply = pool.submit(client.get, server.url)
        assert gate.entered.acquire(timeout=30)
        pool.submit(server.stop, 30)
        until(lambda: "stopped" in repr(server), 30)
        gate.open.set()
    assert reply.result().text == "through"


def test_stop_interrupts_what_takes_too_long(client):
    flow, started = Flow.parse("http_server\ndelay(600)"), threading.Event()
    flow.on("start", lambda _: started.set())
    server = flow.serve()
    with ThreadPoolExecutor(1) as pool:
        reply = pool.submit(client.get, server.url)
        assert started.wait(30)
        server.stop(0)
    assert reply.result().status_code == 503
    assert list(server.runs.status) == ["cancelled"]


def test_old_firings_leave_nothing_behind(serve, client):
    class Result(dict):
        pass

    made = []

    def work(_):
        made.append(weakref.ref(result := Result()))
        return result

    server = serve(OVER_BODY, work=work)
    for _ in range(30):
        client.post(server.url, json=[1])
    server.stop(30)  # a reply may arrive before its thread has let go of the run
    gc.collect()
    assert len(server.runs) == 30
    assert sum(result() is not None for result in made) == 1


def test_an_edit_applies_to_the_next_request(client):
    flow = Flow.parse(OVER_BODY, {"work": abs})
    with flow.serve() as server:
        flow.add_step("sum", after="each")
        assert client.post(server.url, json=[-1, -2]).json() == 3


def test_a_durable_firing_resumes_at_its_own_trigger(client):
    ticks, names = [], {"work": lambda number: 1 / number}
    text = "signal(1)\nticks.append\n---\nhttp_server\nread\neach:\n    work\ncollect"
    flow = Flow.parse(text, names | {"ticks": ticks}, name="job")
    with flow.serve(durable=True) as server:
        assert client.post(server.url, json=[1, 0]).status_code == 500
    mended = Flow.parse(text, {"work": str, "ticks": ticks}, name="job")
    assert mended.resume().value == [1.0, "0"]
    assert ticks == []
