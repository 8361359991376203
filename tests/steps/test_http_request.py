import base64
import contextlib
import gc
import gzip
import json
import logging
import socket
import ssl
import subprocess
import sys
import threading
import traceback
import tracemalloc
import uuid
import zlib
from datetime import date
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, unquote, urlsplit

import httpx
import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydantic import SecretStr

from flownb import Busy, DefinitionError, Flow, FlowError, Permanent, Retryable
from flownb.steps.http.connections import _proxy_for


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections += [self.client_address]
        with contextlib.suppress(OSError):
            super().handle()
        self.server.closed.set()

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.seen.append(
            SimpleNamespace(method=self.command, target=self.path, headers=headers, body=body)
        )
        self.server.routes.get(urlsplit(self.path).path, Handler.echo)(self)

    do_POST = do_PUT = do_DELETE = do_HEAD = do_GET

    def echo(self):
        self.reply(200, json.dumps({"target": self.path}), {"Content-Type": "application/json"})

    def reply(self, status, body=b"", headers=()):
        body = body.encode() if isinstance(body, str) else body
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}"
        self.routes, self.seen, self.connections = {}, [], []
        self.closed, self.stopping = threading.Event(), threading.Event()

    def answer(self, path, *reply):
        self.routes[path] = lambda handler: handler.reply(*reply)
        return self.url + path


@contextlib.contextmanager
def serving(tls=None):
    with Server() as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
            server.url = f"https://{server.host}"
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        yield server
        server.stopping.set()
        server.shutdown()


@pytest.fixture
def server():
    with serving() as server:
        yield server


@pytest.fixture
def other():
    with serving() as server:
        yield server


@pytest.fixture
def secret():
    """A new one, as one that an earlier test has sent would be hidden by its value already."""
    return f"s3cr3t-Value/{uuid.uuid4().hex}"


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


def request_flow(url, **arguments):
    return Flow.parse("http_request(url, **arguments)", {"url": url, "arguments": arguments})


def fetch(url, message=None, **arguments):
    return request_flow(url, **arguments).run(message).value


def failure(url, message=None, **arguments):
    with pytest.raises(FlowError) as caught:
        fetch(url, message, **arguments)
    cause = caught.value.__cause__
    assert caught.value.retryable == isinstance(cause, Retryable)
    return cause


def assert_error(error, kind, text):
    assert isinstance(error, kind)
    assert text in str(error)


# What is sent


def test_every_argument_may_be_a_template(server):
    fetch(
        server.url + "/users/{{$.id}}?fixed=a%20b",
        {"id": 7, "verb": "put", "tags": ["x y", "&z"], "name": "Zoë", "big": 2**70},
        method="{{$.verb}}",
        params={"tag": "{{$.tags}}", "all": True, "none": None, "fixed": 2.0},
        headers={"X-Name": "I am {{$.name}}", "X-Id": "{{$.id}}", "X-None": None},
        json={"big": "{{$.big}}", "tags": "{{$.tags}}"},
    )
    (seen,) = server.seen
    assert seen.method == "PUT"
    assert seen.target == "/users/7?fixed=a%20b&tag=x%20y&tag=%26z&all=true&fixed=2"
    assert seen.headers["x-name"].encode("latin-1").decode() == "I am Zoë"
    assert seen.headers["x-id"] == "7"
    assert "x-none" not in seen.headers
    assert seen.headers["content-type"] == "application/json"
    assert json.loads(seen.body) == {"big": 2**70, "tags": ["x y", "&z"]}


def test_every_argument_may_be_a_function(server):
    fetch(lambda n: f"{server.url}/{n}", 3, params=lambda n: {"n": n}, json=lambda n: [n])
    assert [(s.method, s.target, s.body) for s in server.seen] == [("POST", "/3?n=3", b"[3]")]


def test_the_values_of_a_dataframe(server):
    row = {"n": np.int64(3), "gap": np.nan, "day": date(2020, 1, 2), "never": pd.NaT}
    row["id"] = uuid.UUID(int=1)
    fetch(server.url, row, params="{{$}}", json="{{$}}")
    assert server.seen[0].target == f"/?n=3&day=2020-01-02&id={row['id']}"
    expected = {"n": 3, "gap": None, "day": "2020-01-02", "never": None, "id": str(row["id"])}
    assert json.loads(server.seen[0].body) == expected


def test_data_is_never_a_template(server):
    fetch(server.url + "/{{$}}", "{{1+1}}", headers={"X-A": "{{$}}"}, json="{{$}}")
    (seen,) = server.seen
    assert (unquote(seen.target), seen.headers["x-a"]) == ("/{{1+1}}", "{{1+1}}")
    assert seen.body == b'"{{1+1}}"'


def test_item_and_parent_are_read_in_a_loop(server):
    text = (
        'each([1, 2]):\n    map(str)\n    http_request(url + "/{{$parent}}/{{$item + 1}}")\ncollect'
    )
    run = Flow.parse(text, {"url": server.url}).run("p")
    assert run.value == [{"target": "/p/2"}, {"target": "/p/3"}]


def test_any_text_stays_one_value(server):
    flow = request_flow(server.url + "/a/{{$}}/b?q={{$}}&r=1", params={"p": "{{$}}"})

    @settings(derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck)
    @given(st.text("ab/?#&=.%2e@:\\ +\r\n\0é;", min_size=1).filter(lambda v: v not in (".", "..")))
    def check(value):
        sent = urlsplit(flow.run(value).value["target"])
        assert [unquote(part) for part in sent.path.split("/")] == ["", "a", value, "b"]
        assert parse_qsl(sent.query) == [("q", value), ("r", "1"), ("p", value)]

    check()


@pytest.mark.parametrize(
    ("path", "value"),
    [("/a/{{$}}/b", v) for v in ("..", ".", "", None, float("nan"))]
    + [("/a/{{$}}", ""), ("/a/{{$}}{{$}}/b", "."), ("/a/.{{$}}/b", "."), ("/?q={{$}}", None)],
)
def test_a_value_that_would_change_the_path_is_refused(server, path, value):
    assert isinstance(failure(server.url + path, value), Permanent)
    assert server.seen == []


def test_a_value_cannot_change_the_host(server, other):
    message = {"base": server.url, "port": server.server_port, "host": server.host}
    for url, value in [
        ("{{$.base}}{{$.value}}", f"@{other.host}/"),
        ("http://127.0.0.1:{{$.value}}/", f"1@{other.host}"),
        ("http://{{$.value}}.0.0.1:{{$.port}}/", f"{other.host}/"),
        ("http://{{$.value}}/", f"{server.host}@{other.host}"),
        ("{{$.value}}://{{$.host}}/", f"{other.url}/"),
    ]:
        assert isinstance(failure(url, {**message, "value": value}), Permanent)
    fetch("http://{{$.value}}:pw@{{$.host}}/", {**message, "value": f"{other.host}/"})
    assert (len(server.seen), other.seen) == (1, [])


def test_a_url_may_have_65_536_characters(server):
    longest = f"{server.url}/".ljust(65_536, "a")
    assert fetch("{{$}}", longest) == {"target": longest.removeprefix(server.url)}
    assert_error(failure("{{$}}", longest + "a"), Permanent, "65,536 characters")


def test_an_expression_at_the_start_is_the_base(server):
    whole = fetch("{{$}}", server.url + "/a/b?c=d", params={"e": "f"})
    assert whole == {"target": "/a/b?c=d&e=f"}
    for base in "/v1", "/v1/":
        value = fetch("{{$.base}}/stations/{{$.id}}", {"base": server.url + base, "id": "a/b?c"})
        assert value == {"target": "/v1/stations/a%2Fb%3Fc"}
    assert fetch("{{$}}{{'a/b'}}", server.url + "/v1/") == {"target": "/v1/a%2Fb"}
    assert fetch("http://127.0.0.1:{{$}}/x", server.server_port) == {"target": "/x"}
    assert_error(failure("{{$}}/stations", server.url + "/?a="), Permanent, "cannot hold ? or #")
    assert_error(failure("{{$}}", "stations/1"), Permanent, "http:// or https://")


@pytest.mark.parametrize("value", ["a\r\nX-Admin: 1", "a\nb", "a\0b"])
def test_a_value_cannot_add_a_header(server, value):
    error = failure(server.url, value, headers={"X-Note": "{{$}}"})
    assert_error(error, Permanent, "the header X-Note holds a line break")
    assert isinstance(failure(server.url, {value: "1"}, headers="{{$}}"), Permanent)
    assert isinstance(failure(server.url, value, method="{{$}}"), Permanent)
    assert server.seen == []


def test_a_value_cannot_add_a_cookie(server):
    error = failure(server.url, "x; admin=1", headers={"Cookie": "session={{$}}"})
    assert_error(error, Permanent, "semicolon")


def test_headers_copied_from_a_browser_or_a_file(server):
    headers = {"Content-Length": "999", "Accept-Encoding": "br", "X-Api-Key": "abc\n"}
    fetch(server.url, headers=headers, json=[])
    sent = server.seen[0].headers
    assert [sent[name.lower()] for name in headers] == ["2", "gzip", "abc"]


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        ('"example.test/a"', "http:// or https://"),
        ('"ftp://example.test/{{$.id}}"', "http:// or https://"),
        ('"http://example.test{{$.path}}"', "Put a / before it"),
        ('"http://example.test/{{$.id +}}"', "^"),
        ("5", "must be text"),
        ('"http://example.test", headers="Accept: */*"', "must be a dict"),
        ('"http://example.test", headers={"X A": "{{$}}"}', "one word"),
        ('"http://example.test", method="GET /"', "method"),
        ('"http://example.test", json=object()', "cannot be sent as JSON"),
        ('"http://example.test", timeout=0', "timeout"),
        ('"http://example.test", header={}', "Did you mean 'headers'?"),
        ("", "needs its argument 'url'"),
    ],
)
def test_mistakes_are_found_before_the_run(arguments, hint):
    with pytest.raises(DefinitionError) as caught:
        Flow.parse(f"http_request({arguments})", {})
    assert hint in str(caught.value)


# What comes back

JSON = {"Content-Type": "application/json"}
TEXT = {"Content-Type": "text/plain"}


@pytest.mark.parametrize(
    ("body", "headers", "value"),
    [
        ('{"id": 123456789012345678901234567890}', JSON, {"id": 123456789012345678901234567890}),
        ("null", JSON, None),
        ("7", {"Content-Type": "application/geo+json; charset=UTF-8"}, 7),
        ("\ufeff[1]", JSON, [1]),
        (" [1]", TEXT, [1]),
        ("7", TEXT, "7"),
        ("[INFO] up", TEXT, "[INFO] up"),
        ("", JSON, ""),
        ("Zoë".encode("latin-1"), {"Content-Type": "text/html; charset=iso-8859-1"}, "Zoë"),
        (b"\x89PNG\xff", {"Content-Type": "image/png"}, b"\x89PNG\xff"),
        (gzip.compress(b"[1,") + gzip.compress(b"2]"), {"Content-Encoding": "gzip"}, [1, 2]),
        (zlib.compress(b"[1]"), {"Content-Encoding": "deflate"}, [1]),
        ('["Vardø"]', {"Content-Type": "application/json; charset=iso-8859-1"}, ["Vardø"]),
        ('["Vardø"]', {"Content-Type": "text/plain; charset=iso-8859-1"}, ["Vardø"]),
        ('"Vardø"', {"Content-Type": "application/json; charset=utf8mb4"}, "Vardø"),
        ('["ø"]'.encode("latin-1"), {"Content-Type": "application/json; charset=latin-1"}, ["ø"]),
        (
            '["ø"]'.encode("utf-16-le"),
            {"Content-Type": "application/json; charset=utf-16le"},
            ["ø"],
        ),
        ("é", {"Content-Type": "text/plain; charset=iso-8859-1"}, "Ã©"),
        ("{}\n{}\n", JSON, "{}\n{}\n"),
        ("OK", JSON, "OK"),
    ],
    ids=range(20),
)
def test_the_value_is_the_json_else_the_text(server, body, headers, value):
    url = server.answer("/", 200, body, headers)
    assert Flow.parse("each([1]):\n    http_request(url)\ncollect", {"url": url}).run().value == [
        value
    ]


def test_head_has_no_body(server):
    url = server.answer("/", 200, b"x" * 99, {"Content-Encoding": "gzip"})
    assert fetch(url, method="HEAD", max_bytes=10) == ""


def test_a_real_file(server, data):
    content = (data / "earthquakes.json").read_bytes()
    url = server.answer("/", 200, gzip.compress(content, 1), {"Content-Encoding": "gzip"})
    assert fetch(url) == json.loads(content)


@pytest.mark.parametrize("status", [400, 401, 404, 408, 429, 500, 503])
def test_statuses(server, status):
    error = failure(server.answer("/x", status, "no such\nthing" + "." * 999))
    kind = Retryable if status in (408, 429, 500, 503) else Permanent
    assert_error(error, kind, f"GET {server.url}/x was answered {status} ")
    assert "no such thing" in str(error)
    assert len(str(error)) < 500


def test_the_status_decides_when_the_error_page_is_huge(server):
    error = failure(server.answer("/", 503, b"x" * 500_000, {"Retry-After": "7"}), max_bytes=10)
    assert (type(error), error.after) == (Busy, 7)


def test_only_what_may_pass_is_retried(server):
    statuses = iter([503, 429, 200, 404])
    server.routes["/"] = lambda handler: handler.reply(next(statuses), "fine")
    names = {"url": server.url}
    flow = Flow.parse("http_request(url) with retry=Retry(5, wait=0.001)", names)
    assert flow.run().value == "fine"
    with pytest.raises(FlowError, match="404"):
        flow.run()
    assert len(server.seen) == 4


def test_network_errors_are_retryable(server):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        error = failure(f"http://127.0.0.1:{unheard.getsockname()[1]}")
    assert_error(error, Retryable, "ConnectError")
    cut_short = server.answer("/cut", 200, "[1", {"Content-Length": 9, "Connection": "close"})
    assert isinstance(failure(cut_short), Retryable)
    for encoding, packed in ("gzip", gzip.compress(b"[1]")), ("deflate", zlib.compress(b"[1]")):
        url = server.answer("/", 200, packed[:-6], {"Content-Encoding": encoding})
        assert_error(failure(url), Retryable, "damaged")


def drip(start):
    def route(handler):
        handler.wfile.write(start)
        while not handler.server.stopping.wait(0.02):
            handler.wfile.write(b"x" if start else b"")

    return route


@pytest.mark.parametrize("start", [b"", b"HTTP/1.1 200 OK\r\nX-A: ", b"HTTP/1.1 200 OK\r\n\r\n"])
def test_the_timeout_is_for_the_whole_exchange(server, start):
    server.routes["/"] = drip(start)
    assert_error(failure(server.url, timeout=0.2), Retryable, "took over 0.2 seconds")


def test_each_request_on_a_kept_connection_has_its_own_time(server):
    text = "each([1, 2]):\n    http_request(url, timeout=1)\n    delay('{{1.1 * (2 - $item)}}')"
    assert Flow.parse(text, {"url": server.url}).run().value["ok"] == 2
    assert len(server.connections) == 1


def test_the_size_limit(server):
    url = server.answer("/", 200, "x" * 1000)
    assert len(fetch(url, max_bytes=1000)) == 1000
    assert_error(failure(url, max_bytes=999), Permanent, "more than 999 bytes")
    assert_error(failure(server.answer("/", 200, "[" * 100_000)), Permanent, "nested too deeply")


def test_a_reply_may_take_50_million_bytes_unless_told(server):
    assert len(fetch(server.answer("/", 200, b"x" * 50_000_000))) == 50_000_000
    error = failure(server.answer("/", 200, b"x" * 50_000_001))
    assert_error(error, Permanent, "more than 50,000,000 bytes")


@pytest.mark.parametrize(
    ("encoding", "pack"), [("gzip", gzip.compress), ("deflate", zlib.compress)]
)
def test_the_size_limit_holds_while_decompressing(server, encoding, pack):
    url = server.answer("/", 200, pack(bytes(40_000_000)), {"Content-Encoding": encoding})
    flow = request_flow(url, max_bytes=100_000)
    with pytest.raises(FlowError, match="more than 100,000 bytes"):
        flow.run()
    tracemalloc.start()
    try:
        with pytest.raises(FlowError):
            flow.run()
        assert tracemalloc.get_traced_memory()[1] < 4_000_000
    finally:
        tracemalloc.stop()


# Connections


@pytest.mark.parametrize("first", ["map(str)", "arrive"])
def test_two_hundred_at_once_on_kept_connections(server, first):
    async def arrive(number):
        return number

    together = threading.Barrier(200, timeout=30)
    server.routes["/"] = lambda handler: (together.wait(), handler.echo())
    text = f"each(range(400), parallel=200):\n    {first}\n    http_request(url)\ncollect"
    run = Flow.parse(text, {"url": server.url + "/?n={{$}}", "arrive": arrive}).run()
    assert run.value == [{"target": f"/?n={n}"} for n in range(400)]
    assert len(server.connections) == 200


def test_a_step_keeps_256_idle_connections(server):
    together = threading.Barrier(257, timeout=30)
    server.routes["/"] = lambda handler: (together.wait(), handler.echo())
    flow = Flow.parse("each(range(257), parallel=257):\n    http_request(url)", {"url": server.url})
    flow.run()
    assert server.closed.wait(30)
    flow.run()
    assert len(server.connections) == 257 + 1


def test_connections_close_with_the_flow(server):
    flow = request_flow(server.url)
    flow.run()
    flow.run()
    assert (len(server.connections), server.closed.is_set()) == (1, False)
    del flow
    gc.collect()
    assert server.closed.wait(5)


def test_a_connection_that_the_server_closed_is_replaced(server):
    def hang_up(handler):
        handler.echo()
        handler.connection.shutdown(socket.SHUT_RDWR)

    server.routes["/"] = hang_up
    flow = request_flow(server.url)
    flow.run()
    assert server.closed.wait(5)
    assert flow.run().value == {"target": "/"}


def test_no_cookie_passes_between_items(server):
    url = server.answer("/", 200, "", {"Set-Cookie": "session=first"})
    Flow.parse("each([1, 2]):\n    http_request(url)", {"url": url}).run()
    assert [seen.headers.get("cookie") for seen in server.seen] == [None, None]


def test_the_proxy_of_the_environment(server, other, monkeypatch):
    monkeypatch.setenv("http_proxy", other.url)
    monkeypatch.setenv("no_proxy", "elsewhere.test")
    assert fetch(server.url + "/a") == {"target": server.url + "/a"}
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    assert fetch(server.url + "/a") == {"target": "/a"}
    assert (len(server.seen), len(other.seen)) == (1, 1)


@pytest.mark.parametrize(
    ("entries", "goes_direct"),
    [("a.test, 127.0.0.0/8", True), ("127.0.0.9/24", True), ("127.1.0.0/16,::/0,127/x", False)],
)
def test_no_proxy_takes_ranges(server, other, monkeypatch, entries, goes_direct):
    monkeypatch.setenv("http_proxy", other.url)
    monkeypatch.setenv("no_proxy", entries)
    fetch(server.url)
    assert (len(server.seen), len(other.seen)) == ((1, 0) if goes_direct else (0, 1))


@pytest.mark.parametrize(
    ("entries", "goes_direct"),
    [("::/64", True), ("::1", True), ("[0::1]/128", True), ("fd00::/8,0.0.0.0/0", False)],
)
def test_no_proxy_takes_ipv6_ranges(monkeypatch, entries, goes_direct):
    monkeypatch.setenv("http_proxy", "http://127.0.0.1:1")
    monkeypatch.setenv("no_proxy", entries)
    assert (_proxy_for(httpx.URL("http://[::1]:2/")) is None) == goes_direct


def test_json_that_is_cut_short_does_not_pass_for_text(server):
    assert_error(failure(server.answer("/", 200, '{"a": [1,', JSON)), Retryable, "damaged JSON")


@pytest.mark.parametrize("path", ["/api/webhooks/7/{}", "/bot123456:{}/sendMessage"])
def test_the_token_in_a_webhooks_address_is_hidden(server, path):
    token = f"Xy7{uuid.uuid4().hex}"
    said = str(failure(server.answer(path.format(token), 404)))
    assert token not in said
    assert path[:4] in said


def test_https_checks_the_certificate_and_keeps_the_deadline(tmp_path, monkeypatch):
    command = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=a"
    command += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")
    with serving(tls) as server:
        assert "CERTIFICATE_VERIFY_FAILED" in str(failure(server.url))
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert.pem"))
        assert fetch(server.url) == {"target": "/"}
        server.routes["/"] = drip(b"HTTP/1.1 200 OK\r\nX-A: ")
        assert_error(failure(server.url, timeout=0.3), Retryable, "took over")


def test_httpx_loads_with_the_first_request_step():
    code = "import sys, flownb.steps.http_request; assert 'httpx' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


# Redirects


@pytest.mark.parametrize(
    ("status", "method", "body"), [(302, "GET", b""), (303, "GET", b""), (307, "POST", b"[1]")]
)
def test_a_redirect_in_the_same_origin(server, secret, status, method, body):
    url = server.answer("/a/old", status, "", {"Location": "new?x=1"})
    assert fetch(url, headers={"Authorization": secret}, json=[1]) == {"target": "/a/new?x=1"}
    last = server.seen[-1]
    assert (last.method, last.body, last.headers["authorization"]) == (method, body, secret)


def test_no_credential_follows_a_redirect_to_another_origin(server, other, secret):
    def forward(handler):
        handler.reply(307, "", {"Location": other.url + handler.path + "&sig=theirs"})

    server.routes["/"] = forward
    headers = {"Cookie": f"a={secret}", "X-Unheard-Of": secret, "Accept": "text/csv"}
    url = f"http://me:pw@{server.host}/?page=2"
    value = fetch(url, params={"api_key": secret}, headers=headers)
    assert value == {"target": "/?page=2&sig=theirs"}
    assert set(other.seen[0].headers) == {"host", "accept", "accept-encoding", "user-agent"}
    assert_error(failure(url, json={"password": "pw"}), Permanent, "may not see its credentials")
    assert len(other.seen) == 1


def test_ten_redirects_are_followed(server):
    for left in range(1, 12):
        server.answer(f"/{left}", 302, "", {"Location": f"/{left - 1}"})
    assert fetch(server.url + "/10") == {"target": "/0"}
    assert_error(failure(server.url + "/11"), Permanent, "10 times")


def test_redirects_that_lead_nowhere(server):
    assert_error(failure(server.answer("/", 302, "", {"Location": "/"})), Permanent, "10 times")
    url = server.answer("/", 302, "", {"Location": "mailto:me"})
    assert_error(failure(url), Permanent, "not an http or https URL")


# Credentials

WAYS_TO_SEND = [
    'url, headers={"Authorization": "Bearer <secret>"}',
    'url, headers={"Authorization": "Basic <basic>"}',
    'url, headers={"X-Vendor-Key": "<secret>"}',
    'url, headers={"Cookie": "theme=dark; session=<secret>"}',
    'url, headers={"X-Api-Key": "{{$.note}}"}',
    'url, params={"key": "<secret>"}',
    'url + "/?access_token=<secret>"',
    '"http://me:{{$.note}}@" + host',
    'url, json={"login": {"password": "<secret>"}}',
    'url, headers={"X-Unheard-Of": wrapped}',
    'url, json={"unheard_of": wrapped}',
]


@pytest.mark.parametrize("arguments", WAYS_TO_SEND, ids=range(len(WAYS_TO_SEND)))
def test_credentials_show_nowhere(server, secret, arguments, caplog):
    basic = base64.b64encode(f"me:{secret}".encode()).decode()
    arguments = arguments.replace("<secret>", secret).replace("<basic>", basic)

    def refuse(handler):
        said = f"{secret} is wrong in {server.seen[-1]}"
        handler.reply(401, said, {"Location": handler.path})

    server.routes["/"] = refuse
    caplog.set_level(logging.DEBUG)
    names = {"url": server.url, "host": server.host, "wrapped": SecretStr(secret)}
    flow = Flow.parse(
        f"each(rows):\n    http_request({arguments})", {**names, "rows": [{"note": secret}]}
    )
    before = flow.to_svg()
    with pytest.raises(FlowError, match="401") as caught:
        flow.run()
    assert secret in unquote(str(server.seen[0])) or basic in str(server.seen[0])
    assert caught.value.__cause__.__context__ is None
    shown = [before, flow.to_svg(), flow.to_mermaid(), caplog.text, repr(flow), repr(flow.last)]
    # A run holds the user's own items whole.
    tables = flow.last.errors, flow.last.items
    shown += [table.drop(columns="input", errors="ignore").to_csv() for table in tables]
    shown += traceback.format_exception(caught.value)
    assert [text for text in shown if "s3cr3t" in text or basic in text] == []


SEND_THEN_COMPLAIN = """
import json, sys
from flownb import Flow

def complain(text):
    raise ValueError(f"<{text}>")

url, secrets = json.load(sys.stdin)
Flow.parse('each:\\n  http_request(url, headers={"X-Api-Key": "{{$}}"})', globals()).run(secrets)
run = Flow.parse('each(on_error="continue"):\\n  complain', globals()).run(secrets)
print(json.dumps([message == "<***>" for message in run.errors["message"]]))
"""


def hidden_later(server, secrets):
    """Whether another step's error hides each, in a process that has sent these and no others."""
    command = [sys.executable, "-c", SEND_THEN_COMPLAIN]
    return json.loads(
        subprocess.check_output(command, input=json.dumps([server.url, secrets]), text=True)
    )


def test_the_latest_512_credentials_are_hidden_by_value(server):
    secrets = [f"s3cr3t-{number:03}" for number in range(513)]
    assert hidden_later(server, secrets) == [False] + [True] * 512


def test_a_credential_of_6_to_8_192_characters_is_hidden_by_value(server):
    secrets = [letter * size for letter, size in zip("JKQZ", (5, 6, 8_192, 8_193), strict=True)]
    assert hidden_later(server, secrets) == [False, True, True, False]


def test_short_and_unrecognised_credentials_stay_out_of_errors(server):
    url = server.answer("/", 403, "pw1 is wrong")
    error = failure(url + "?unheard_of=abcdef", headers={"X-Api-Key": "pw1"})
    assert str(error) == f"GET {url}?… was answered 403 Forbidden: *** is wrong"
    assert "pw1" not in str(failure("{{$}}", "http://me:pw1/x@127.0.0.1:port"))


def test_new_settings_take_effect_and_bad_ones_do_not(server):
    flow = request_flow(server.url + "/old")
    flow.send("http_request._settings", {"url": server.url + "/new"})
    with pytest.raises(FlowError, match="not a valid URL"):
        flow.send("http_request._settings", {"url": "nowhere"})
    assert flow.run().value == {"target": "/new"}


@pytest.mark.parametrize(
    "arguments",
    ['f"{base}/users/{{$.id}}"', 'base + "/users/{id}"', 'base, params={"id": "{$.id}"}'],
)
def test_a_place_for_a_value_that_nothing_would_fill_is_refused(arguments):
    with pytest.raises(DefinitionError, match=r"\{\{\$\.id\}\}"):
        Flow.parse(f"http_request({arguments})", {"base": "http://127.0.0.1"})
