"""Each option on a call that succeeds, against the usual library for it."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cachetools
import func_timeout
import limits
import pydantic
import tenacity

from benchmarks.harness import seeded
from benchmarks.inputs import DICTS, rows
from benchmarks.ways import case, looped

UNREACHED_RATE = 10**9


def retried(kind, items):
    step = kind.steps[0]
    again = tenacity.retry(stop=tenacity.stop_after_attempt(4))(step)
    peers = {"tenacity": lambda: list(map(again, items))}
    yield case(looped("step with retry=3"), items, peers, goal=5, step=step)


def timed_out(kind, items):
    step = kind.steps[0]

    def by_future():
        with ThreadPoolExecutor(1) as pool:
            return [pool.submit(step, item).result(timeout=5) for item in items]

    peers = {
        "Future.result": by_future,
        "func_timeout": lambda: [func_timeout.func_timeout(5, step, (item,)) for item in items],
    }
    yield case(looped("step with timeout=5"), items, peers, step=step)


def rated(kind, items):
    step = kind.steps[0]

    def by_limits():
        limiter = limits.strategies.FixedWindowRateLimiter(limits.storage.MemoryStorage())
        limit = limits.RateLimitItemPerSecond(UNREACHED_RATE)
        return [step(item) for item in items if limiter.hit(limit)]

    yield case(looped(f"step with rate={UNREACHED_RATE}"), items, {"limits": by_limits}, step=step)


def once_among(items, step, key):
    def by_cachetools():
        # With a condition, two callers of one key at the same moment run it once, as with once=.
        cache, condition = cachetools.Cache(len(items)), threading.Condition()
        return list(map(cachetools.cached(cache, key, condition=condition)(step), items))

    peers = {"cachetools": by_cachetools}
    return case(looped("step with once=key"), items, peers, step=step, key=key)


def once(kind, items):
    yield replace(once_among(items, kind.steps[0], kind.key), shape="no repeats")
    repeated = seeded("once").choices(items[: len(items) // 10 + 1], k=len(items))
    yield replace(once_among(repeated, kind.steps[0], kind.key), shape="most repeated")


def model_of(row):
    kinds = {name: model_of(v) if type(v) is dict else type(v) for name, v in row.items()}
    return pydantic.create_model("Row", **{name: (kind, ...) for name, kind in kinds.items()})


def validated(kind, items):
    model = model_of(items[0])

    def step(row: model):
        return row.id

    peers = {"model_validate loop": lambda: [step(model.model_validate(row)) for row in items]}
    yield case(looped("step"), items, peers, goal=1 / 1.1, step=step)


def cases():
    yield from rows("retry", retried, fewer=10)
    yield from rows("timeout", timed_out, fewer=25)
    yield from rows("rate", rated, fewer=4)
    yield from rows("once", once, fewer=4)
    yield from rows("validation", validated, kinds=DICTS)
