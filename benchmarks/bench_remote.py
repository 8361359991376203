"""Hops beside bare nats-py request and reply, and two workers beside one.

Each responder is a process of its own. The bare one gets the same headers and JSON. It runs on
asyncio's own event loop, as nats-py's examples do; flownb runs its connection on uvloop.
"""

import asyncio
import contextlib
import functools
import json
import os
import subprocess
import sys
from unittest import mock

import loky
import nats

import flownb
from benchmarks.harness import Case, seeded
from benchmarks.records import rows_of_records
from tests.remote.support import NatsServer, workers

HEADERS = {
    "x-to": "3fa81c2e.bare.label:in",
    "x-from": "3fa81c2e.flow.each:out",
    "x-edge-id": "each-label",
}


@flownb.step
def label(row):
    return {**row, "is_even": row["id"] % 2 == 0}


@flownb.step
def crunch(rounds):
    return sum(number * number % 7 for number in range(rounds))


async def respond(url):
    connection = await nats.connect(url)

    async def answer(message):
        await connection.publish(
            message.reply, json.dumps(label(json.loads(message.data))).encode()
        )

    await connection.subscribe("tinymodule.bare.msg", queue="bare", cb=answer)
    await connection.flush()
    print("ready", flush=True)
    await asyncio.to_thread(sys.stdin.read)
    await connection.close()


@contextlib.contextmanager
def bare_client(url):
    """Gives a function of rows and a number at a time."""

    async def ask_all(rows, at_a_time):
        results, feed = [None] * len(rows), enumerate(rows)

        async def ask():
            for index, row in feed:
                body = json.dumps(row).encode()
                reply = await connection.request("tinymodule.bare.msg", body, 30, headers=HEADERS)
                results[index] = json.loads(reply.data)

        await asyncio.gather(*(ask() for _ in range(at_a_time)))
        return results

    command = [sys.executable, "-m", "benchmarks.bench_remote", url]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, **pipes) as responder, asyncio.Runner() as runner:
        responder.stdout.readline()
        connection = runner.run(nats.connect(url))
        try:
            yield lambda rows, at_a_time: runner.run(ask_all(rows, at_a_time))
        finally:
            runner.run(connection.close())


def flow_of(step, module, at_a_time, items):
    from benchmarks.ways import looped, ways  # the workers need no kernel

    return ways(looped(f"{step} with {module=}", how=f"parallel={at_a_time}"), items=items)


def hop_case(bare, at_a_time, rows):
    ours = flow_of("label", "one", at_a_time, rows)
    return Case("", len(rows), ours, {"nats-py": lambda: bare(rows, at_a_time)}, goal=1 / 1.3)


def scaling_case(pool, shape, rounds):
    return Case(
        "CPU-bound steps on two workers",
        len(rounds),
        ours=flow_of("crunch", "two", 16, rounds),
        peers={"one worker": flow_of("crunch", "one", 16, rounds)["api"]},
        goal=1.7,
        context={"two plain processes": lambda: list(pool.map(crunch, rounds))},
        shape=shape,
    )


def cases():
    with (
        NatsServer() as server,
        mock.patch.dict(os.environ, TINY_NATS_URL=server.url),
        workers(1, "one", server.url, file=__file__),
    ):
        with bare_client(server.url) as bare:
            for most, at_a_time in (2000, 1), (10_000, 32):
                make = functools.partial(hop_case, bare, at_a_time)
                yield from rows_of_records(f"hops over NATS, {at_a_time} at a time", make, most)
        with workers(2, "two", server.url, file=__file__), loky.ProcessPoolExecutor(2) as pool:
            yield scaling_case(pool, "calls alike", [200_000] * 100)
            yield scaling_case(
                pool, "calls that vary", seeded("calls").choices(range(400_000), k=100)
            )


if __name__ == "__main__":
    asyncio.run(respond(sys.argv[1]))
