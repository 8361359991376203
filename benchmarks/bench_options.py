"""Each option on a call that succeeds, against the usual library for it."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import func_timeout
import limits
import tenacity

from benchmarks.bench_steps import add, looped
from benchmarks.harness import SIZES, Case
from benchmarks.ways import ways

MOST = 50_000  # the peers take tens of microseconds a call
UNREACHED_RATE = 10**9


def by_tenacity(items):
    retried = tenacity.retry(stop=tenacity.stop_after_attempt(4))(add)
    return lambda: [retried(n) for n in items]


def by_future(items):
    with ThreadPoolExecutor(1) as pool:
        return [pool.submit(add, n).result(timeout=5) for n in items]


def by_limits(items):
    limiter = limits.strategies.FixedWindowRateLimiter(limits.storage.MemoryStorage())
    limit = limits.RateLimitItemPerSecond(UNREACHED_RATE)
    return [add(n) for n in items if limiter.hit(limit)]


def cases():
    for size in SIZES:
        items = list(range(min(size, MOST)))
        timeouts = {
            "Future.result": partial(by_future, items),
            "func_timeout": lambda items=items: [
                func_timeout.func_timeout(5, add, (n,)) for n in items
            ],
        }
        for name, option, peers, goal in (
            ("retry", "retry=3", {"tenacity": by_tenacity(items)}, 5),
            ("timeout", "timeout=5", timeouts, 2),
            ("rate", f"rate={UNREACHED_RATE}", {"limits": partial(by_limits, items)}, 2),
        ):
            ours = ways(looped(f"add with {option}"), add=add, items=items)
            yield Case(name, len(items), ours, peers, goal)
