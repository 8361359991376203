"""600 calls of the openai client, 60 at a time, to a server on loopback that limits them.

The bar is the ideal time. Each contender gets a new server, and prints the share that was refused.
"""

import functools
import math
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import openai
import tenacity

from benchmarks.harness import Case, seeded
from benchmarks.ways import looped, ways
from tests.services.limits import AtOnce, Bucket, Windows
from tests.services.stand_in import limited, serving

ITEMS, WORKERS = 600, 60
TOLD = {
    "no wait": lambda wait: {},
    "Retry-After": lambda wait: {"Retry-After": str(math.ceil(wait))},
    "retry-after-ms": lambda wait: {"retry-after-ms": str(math.ceil(wait * 1000))},
}
# Each with the seconds that a call takes, and what the service says with a refusal.
SERVICES = {
    "40 a second": (lambda: Windows(40), 0.05, ("no wait", "Retry-After")),
    "40 a second, halved": (lambda: Bucket(40, factor=0.5, change_at=300), 0.05, ["no wait"]),
    "40 a second, doubled": (lambda: Windows(40, factor=2, change_at=300), 0.05, ["Retry-After"]),
    "300 a minute": (lambda: Windows(300, 60), 0.05, ["no wait"]),
    "40,000 tokens a second": (lambda: Bucket(40_000), 0.05, ["retry-after-ms"]),
    "8 at once": (lambda: AtOnce(8), 0.2, ("no wait", "Retry-After")),
}


def ask(cost, client):
    return client.chat.completions.create(model="m", messages=[], max_tokens=cost) and True


def by_flownb(way, costs, client):
    text = looped("ask(client) with retry=3", how=f"parallel={WORKERS}")
    return ways(text, ask=ask, items=costs, client=client)[way]()


def by_pool(costs, client, ask=ask):
    with ThreadPoolExecutor(WORKERS) as pool:
        return list(pool.map(functools.partial(ask, client=client), costs))


def by_tenacity(costs, client):
    return by_pool(
        costs, client, tenacity.retry(wait=tenacity.wait_random_exponential(max=60))(ask)
    )


def against(name, work, costs, limit, latency, told, retries=0):
    limit = limit()
    with serving(limited(limit, latency, TOLD[told])) as url:
        answers = work(costs, openai.OpenAI(base_url=url, api_key="k", max_retries=retries))
    print(f"{name}: {limit.refused / (limit.refused + limit.taken):.0%} refused", file=sys.stderr)
    return answers


def cases():
    chance = seeded("costs")
    for service, (limit, latency, ways_to_tell) in SERVICES.items():
        costs = [chance.randint(200, 1800) if "tokens" in service else 1 for _ in range(ITEMS)]
        ideal = limit().ideal(costs, latency)
        for told in ways_to_tell:
            name, how = f"{service}, {told}", (costs, limit, latency, told)
            ours = {
                way: functools.partial(
                    against, f"{name}, {way}", functools.partial(by_flownb, way), *how
                )
                for way in ("api", "magic", "cli")
            }
            others = {
                "tenacity": functools.partial(against, f"{name}, tenacity", by_tenacity, *how),
                "openai": functools.partial(against, f"{name}, openai", by_pool, *how, retries=999),
            }
            bar = {"the ideal": lambda ideal=ideal: time.sleep(ideal) or [True] * ITEMS}
            yield Case(name, ITEMS, ours, bar, 1 / 1.1, others, rounds=1)
