"""``http_request`` beside hand-written httpx and requests loops, against a local server."""

import asyncio
import contextlib
import functools
import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import httpx
import requests

from benchmarks.harness import Case
from benchmarks.records import JSON_SHAPES, made_up

REPLIES = 50  # of each shape


@functools.cache
def replies(shape):
    make = next(make for make in JSON_SHAPES if make.__name__ == shape.decode())
    return [json.dumps(record).encode() for record in made_up(make, REPLIES)]


class Replier(asyncio.Protocol):
    """Answers ``/SHAPE/N`` with so little work that the client is what is timed."""

    def connection_made(self, transport):
        self.transport, self.received = transport, b""

    def data_received(self, data):
        self.received += data
        if self.received.endswith(b"\r\n\r\n"):
            _, shape, number = self.received.split(b" ", 2)[1].split(b"/")
            self.received = b""
            body = replies(shape)[int(number) % REPLIES]
            head = (
                b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
            )
            self.transport.write(head % len(body) + body)


async def serve():
    server = await asyncio.get_running_loop().create_server(Replier, "127.0.0.1", 0, backlog=512)
    print(server.sockets[0].getsockname()[1], flush=True)
    await asyncio.to_thread(sys.stdin.read)


@contextlib.contextmanager
def server_of_records():
    command = [sys.executable, "-m", "benchmarks.bench_http_request"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield f"http://127.0.0.1:{int(process.stdout.readline())}"


def case(base, client, count, workers):
    from benchmarks.ways import ways  # the server's process needs no flownb

    rows = [{"id": number} for number in range(count)]
    text = 'each(rows, parallel=workers):\n    http_request(base + "/{{$.id}}")\ncollect'
    own = threading.local()

    def with_httpx(row):
        return client.get(f"{base}/{row['id']}").raise_for_status().json()

    def with_requests(row):
        if not hasattr(own, "session"):
            own.session = requests.Session()
        response = own.session.get(f"{base}/{row['id']}", timeout=30)
        response.raise_for_status()
        return response.json()

    def loop(call):
        if workers == 1:
            return [call(row) for row in rows]
        with ThreadPoolExecutor(workers) as pool:
            return list(pool.map(call, rows))

    return Case(
        f"http_request, {count:,} requests, {workers} at a time",
        count,
        ours=ways(text, rows=rows, base=base, workers=workers),
        peers={"httpx": lambda: loop(with_httpx), "requests": lambda: loop(with_requests)},
        goal=1 / 1.1,  # it is built on httpx, so a hand-written loop is the limit
    )


def cases():
    limits = httpx.Limits(max_connections=None, max_keepalive_connections=None)
    with server_of_records() as base:
        for count, workers in (10, 1), (500, 1), (500, 8):
            for shape in (make.__name__ for make in JSON_SHAPES):
                with httpx.Client(limits=limits) as client:
                    yield replace(case(f"{base}/{shape}", client, count, workers), shape=shape)


if __name__ == "__main__":
    asyncio.run(serve())
