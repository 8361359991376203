"""The gate's rules against simulated services, on a simulated clock."""

import heapq
import itertools
import math
import random
from collections import deque

import pytest

from flownb.engine.options.allowance import Allowance
from tests.services.limits import AtOnce, Bucket, Sliding, Windows

WORKERS, START_SECONDS = 60, 0.0003
TOLD = {"nothing": lambda wait: None, "exactly": lambda wait: wait, "in seconds": math.ceil}
LIMITS = {
    "a second": lambda **more: Windows(40, **more),
    "the last second": lambda **more: Sliding(40, **more),
    "evenly": lambda **more: Bucket(40, **more),
    "a minute": lambda **more: Windows(200, 60, **more),
    "tokens": lambda **more: Bucket(40_000, **more),
    "at once": lambda **more: AtOnce(8, **more),
}


def simulate(limit, costs, latency, told, chance):
    """The seconds that all the calls take."""
    events, order = [], itertools.count()
    todo, queue, allowance, out, now = deque(costs), deque(), None, 0, 0.0

    def later(seconds, *event):
        heapq.heappush(events, (now + seconds, next(order), *event))

    def send(cost, ticket):
        nonlocal out
        out += 1
        if (wait := limit.ask(now, cost)) is None:
            later(latency * chance.uniform(0.7, 1.3), "done", cost, ticket, None)
        else:
            later(0.004, "refused", cost, ticket, told(wait))

    for worker in range(WORKERS):
        later(worker * START_SECONDS, "ready", todo.popleft(), None, None)
    looks_at = 0.0
    while events:
        now, _, kind, cost, ticket, after = heapq.heappop(events)
        if kind == "done":
            out, ended = out - 1, now
            limit.done()
            if allowance:
                allowance.succeeded(ticket, now, others_wait=bool(queue))
            if todo:
                later(START_SECONDS, "ready", todo.popleft(), None, None)
        elif kind == "refused":
            allowance, out = allowance or Allowance(now, out), out - 1
            later(allowance.refused(ticket, now, out, after), "ready", cost, None, None)
        elif kind == "ready":
            queue.append(cost) if allowance else send(cost, None)
        while queue and (wait := allowance.wait(now, out)) <= 1e-9:
            send(queue.popleft(), allowance.start(now, out + 1))
        if queue and wait < math.inf and not now < looks_at <= now + wait:
            looks_at = now + wait
            later(wait, "look", None, None, None)
    return ended


@pytest.mark.parametrize("factor", [1, 0.5, 2])
@pytest.mark.parametrize("told", TOLD)
@pytest.mark.parametrize("latency", [0.005, 0.05, 0.3])
@pytest.mark.parametrize("kind", LIMITS)
def test_it_finds_the_limit(kind, latency, told, factor):
    chance = random.Random(1)
    count = 600 if kind != "at once" else round(120 / latency)
    costs = [chance.randint(200, 1800) if kind == "tokens" else 1 for _ in range(count)]
    limit = LIMITS[kind](factor=factor, change_at=count // 2)
    ideal = limit.ideal(costs, latency)
    seconds = simulate(limit, costs, latency, TOLD[told], chance)
    share = limit.refused / (limit.refused + limit.taken)
    # A wait that is rounded up to a second, and a service that keeps a log of its last second,
    # both waste time that no caller can see.
    is_hard = told == "in seconds" or kind == "the last second"
    assert seconds / ideal <= (1.35 if is_hard else 1.1)
    assert share <= (0.2 if (latency, told) == (0.005, "nothing") else 0.15)
