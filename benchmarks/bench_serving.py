"""A served flow beside a bare handler on the same HTTP library, with the same three functions."""

import contextlib
import json
import logging
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import httpx
import msgspec
import waitress

from benchmarks.harness import Case
from benchmarks.records import drawn_records


def order_of(request):
    return request["body"]


def price(order):
    return {**order, "price": order["id"] * 2.5}


def tax(order):
    return {**order, "tax": order["price"] * 0.2}


def handler(work):
    def application(environ, start_response):
        body = msgspec.json.encode(work(msgspec.json.decode(environ["wsgi.input"].read())))
        headers = [("Content-Type", "application/json"), ("Content-Length", str(len(body)))]
        start_response("200 OK", headers)
        return [body]

    return application


@contextlib.contextmanager
def bare_server(work):
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    channels = {}
    server = waitress.create_server(handler(work), channels, host="127.0.0.1", port=0)
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    try:
        yield int(server.effective_port)
    finally:
        server.task_dispatcher.shutdown()
        server.trigger.pull_trigger(lambda: waitress.wasyncore.close_all(channels))
        thread.join()


def post_each(port, bodies):
    """A client that does next to nothing, so that the server is what is timed."""
    replies = []
    with socket.create_connection(("127.0.0.1", port)) as link, link.makefile("rb") as incoming:
        for body in bodies:
            link.sendall(
                b"POST / HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\n"
                b"Content-Length: %d\r\n\r\n%s" % (len(body), body)
            )
            for line in iter(incoming.readline, b"\r\n"):
                if line.startswith(b"Content-Length"):
                    length = int(line[15:])
            replies.append(incoming.read(length))
    return replies


def post_each_with_httpx(port, bodies):
    url, headers = f"http://127.0.0.1:{port}", {"Content-Type": "application/json"}
    with httpx.Client(headers=headers, verify=False, trust_env=False) as client:
        return [client.post(url, content=body).content for body in bodies]


def case(name, shape, text, work, bodies, clients, post=post_each):
    from flownb import Flow

    shares = [[json.dumps(body).encode() for body in bodies[n::clients]] for n in range(clients)]

    def post_all(port):
        with ThreadPoolExecutor(clients) as pool:
            return list(pool.map(lambda share: post(port, share), shares))

    with Flow.parse(text, globals()).serve() as server, bare_server(work) as bare_port:
        port = urlsplit(server.url).port
        yield Case(
            name,
            len(bodies),
            ours={"api": lambda: post_all(port)},
            peers={"waitress": lambda: post_all(bare_port)},
            goal=1 / 1.3,
            shape=shape,
        )


def cases():
    for who, clients, post in [
        ("1 bare socket", 1, post_each),
        ("50 bare sockets", 50, post_each),
        ("1 httpx client", 1, post_each_with_httpx),
    ]:
        for shape, orders in drawn_records(1000):
            yield from case(
                f"served three-step flow, {who}",
                shape,
                "http_server\norder_of\nprice\ntax",
                lambda body: tax(price(order_of({"body": body}))),
                orders * (500 // len(orders) or 1),
                clients,
                post,
            )
    for shape, orders in drawn_records(10_000):
        yield from case(
            "served loop, a megabyte or two a request",
            shape,
            'http_server\neach("{{$.body}}"):\n    price\n    tax\ncollect',
            lambda body: [tax(price(order)) for order in body],
            [orders] * 5,
            1,
        )
