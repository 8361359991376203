"""Parallel loops: threads, async and processes."""

import asyncio
import time
from dataclasses import replace
from multiprocessing.pool import ThreadPool

import joblib

from benchmarks.inputs import KINDS, items_of, row, rows
from benchmarks.ways import case, looped

CALL_SECONDS = 0.005
LONG_CALL_SECONDS = 0.1


def same(n):
    return n


def each_same(items):
    return [same(item) for item in items]


def parts(results):
    yield from results


def wait(n):
    time.sleep(CALL_SECONDS)
    return n


async def await_briefly(n):
    await asyncio.sleep(CALL_SECONDS)
    return n


def burn(n):
    until = time.process_time() + LONG_CALL_SECONDS
    while time.process_time() < until:
        pass
    return n


def parallel(body, items, count, peers, goal):
    return case(looped(*body, how=f"parallel={count}"), items, peers, goal, **globals())


def by_thread_pool(function, items, count):
    def work():
        with ThreadPool(count) as pool:
            return list(pool.imap(function, items))

    return work


def ideal(seconds, items):
    def work():
        time.sleep(seconds)
        return items

    return work


async def gathered(items, count):
    turns = asyncio.Semaphore(count)

    async def one(n):
        async with turns:
            return await await_briefly(n)

    return await asyncio.gather(*map(one, items))


def by_joblib(function, items):
    return lambda: joblib.Parallel(n_jobs=2)(joblib.delayed(function)(n) for n in items)


def no_op(kind, items):
    yield parallel(["same"], items, 8, {"ThreadPool.imap": by_thread_pool(same, items, 8)}, 2)


def waiting(kind, items):
    peers = {"the ideal": ideal(len(items) / 50 * CALL_SECONDS, items)}
    context = {"ThreadPool.imap": by_thread_pool(wait, items, 50)}
    yield replace(parallel(["wait"], items, 50, peers, 1 / 1.1), context=context)


def awaiting(kind, items):
    peers = {"asyncio.gather": lambda: asyncio.run(gathered(items, 1000))}
    yield parallel(["await_briefly"], items, 1000, peers, 1)


def short_calls(kind, items):
    yield parallel(
        ['same with executor="process"'], items, 2, {"joblib": by_joblib(same, items)}, 2
    )


def short_calls_in_batches(kind, items):
    body = "batch(500)", 'each_same with executor="process"', "parts"
    yield parallel(body, items, 2, {"joblib": by_joblib(same, items)}, 2)


def long_calls(kind, items):
    peers = {"the ideal": ideal(len(items) / 2 * LONG_CALL_SECONDS, items)}
    yield parallel(['burn with executor="process"'], items, 2, peers, 1 / 1.1)


def cases():
    yield from rows("parallel no-op", no_op, fewer=2)
    yield from rows("processes, short calls", short_calls, fewer=5)
    for name, make, low, high in (
        ("processes, short calls behind batch(500)", short_calls_in_batches, 10_000, 20_000),
        ("processes, calls of 0.1 s", long_calls, 10, 10),
        ("calls of 5 ms, 50 at a time", waiting, 2000, 3000),
        ("async calls, 1,000 at a time", awaiting, 10_000, 20_000),
    ):
        yield from row(name, make, ((kind, items_of(kind, low, high)) for kind in KINDS))
