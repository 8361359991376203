"""``cache=True`` against two disk caches, on the same disk. Each stores a result before it goes on.

For misses, each round gives the rows a number that no earlier round had.
"""

import functools
import itertools
import os
import tempfile
from pathlib import Path

import diskcache
import joblib

from benchmarks.harness import Case
from benchmarks.records import rows_of_records
from benchmarks.ways import ways

TEXT = "each(rows()):\n    label with cache=True\ncollect"
PROMPT = "Is this late?"
_numbers = itertools.count()


def label(row):
    return {"answer": PROMPT, "fields": len(row), "tags": ["late", "short"]}


def with_a_fresh_number(rows):
    number = next(_numbers)
    return [{**row, "round": number} for row in rows]


def by_diskcache(folder):
    return diskcache.Cache(folder / "diskcache").memoize()(label)


def by_joblib(folder):
    return joblib.Memory(folder, verbose=0).cache(label)


def case(home, given, peer, goal, stored):
    folder, rows = Path(home, str(next(_numbers))), functools.partial(given, stored)
    os.environ["FLOWNB_HOME"], cached = str(folder), peer(folder)
    peers = {peer.__name__.removeprefix("by_"): lambda: list(map(cached, rows()))}
    return Case("", len(stored), ways(TEXT, rows=rows, label=label), peers, goal)


def cases():
    with tempfile.TemporaryDirectory() as home:
        for kind, given in {"hits": list, "misses": with_a_fresh_number}.items():
            for peer, goal, most in ((by_diskcache, 5, 10_000), (by_joblib, 20, 1000)):
                make = functools.partial(case, home, given, peer, goal)
                name = f"cache {kind}, against {peer.__name__.removeprefix('by_')}"
                yield from rows_of_records(name, make, most)
