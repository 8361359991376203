"""``cache=True`` against two disk caches, on the same disk. Each stores a result before it goes on.

For misses, each round gives the rows a number that no earlier round had.
"""

import atexit
import itertools
import json
import os
import random
import shutil
import tempfile
from pathlib import Path

import diskcache
import joblib

from benchmarks.harness import Case, real_file
from benchmarks.ways import ways

TEXT = "each(rows()):\n    label with cache=True\ncollect"
FOLDER = Path(tempfile.mkdtemp(prefix="flownb-bench-"))
atexit.register(shutil.rmtree, FOLDER, ignore_errors=True)
MOST_FOR_JOBLIB = 1000  # it makes a folder and two files for each result
PROMPT = "Is this late?"
_numbers = itertools.count()


def label(row):
    return {"answer": PROMPT, "fields": len(row), "tags": ["late", "short"]}


def shapes():
    chance = random.Random(5)
    words = ["".join(chance.choices("abcdefghé", k=chance.randint(2, 9))) for _ in range(500)]
    yield "short rows", [{"id": n, "delay": n % 90, "origin": "LIS"} for n in range(10)]
    yield "short rows", [{"id": n, "delay": n % 90, "origin": "LIS"} for n in range(1000)]
    yield "short rows", [{"id": n, "delay": n % 90, "origin": "LIS"} for n in range(20_000)]
    yield "texts", [{"text": " ".join(chance.choices(words, k=150))} for _ in range(1000)]
    if path := real_file("flights-20k.json"):
        yield "flights", json.loads(path.read_text())[:1000]


def with_fresh_numbers(rows):
    def fresh():
        number = next(_numbers)
        return [{**row, "round": number} for row in rows]

    return fresh


def cases():
    for shape, stored in shapes():
        for kind, rows in {"hits": stored.copy, "misses": with_fresh_numbers(stored)}.items():
            folder = FOLDER / str(next(_numbers))
            os.environ["FLOWNB_HOME"] = str(folder)
            ours = ways(TEXT, rows=rows, label=label)
            peers = [("diskcache", diskcache.Cache(folder / "diskcache").memoize()(label), 5)]
            if len(stored) <= MOST_FOR_JOBLIB:
                peers.append(("joblib.Memory", joblib.Memory(folder, verbose=0).cache(label), 20))
            for name, cached, goal in peers:
                work = {name: lambda cached=cached, rows=rows: list(map(cached, rows()))}
                yield Case(f"cache {kind}, {shape}, against {name}", len(stored), ours, work, goal)
