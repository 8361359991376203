"""``flownb run``, from its start to its last line, against a script that does the same."""

import json
import tempfile
from pathlib import Path

from benchmarks.bench_read import FLOW, MEGABYTE, PEERS, by_hand, drawn_files, given
from benchmarks.harness import Case
from benchmarks.inputs import DICTS, VALUES, items_of
from benchmarks.processes import python

MEGABYTES = 40
STEPS = """\
import json
from benchmarks.inputs import {0} as a, {1} as b, {2} as c
with open({path!r}) as file:
    items = json.load(file)
"""
JOB = "import flownb\njob = flownb.Flow.parse({!r}, globals())"
REACTIVEX = """\
import sys
import reactivex as rx
from reactivex import operators as ops
rx.from_iterable(items).pipe(ops.map(a), ops.map(b), ops.map(c)).subscribe(
    lambda n: sys.stdout.write(json.dumps(n) + "\\n")
)
"""


def by_command(folder, code, text):
    (script := Path(folder, "job.py")).write_text(code + JOB.format(text))
    return {"cli": python("-m", "flownb", "run", script)}


def cases():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "items.json")
        for size in (10, 10_000, 1_000_000):
            for kind in (*VALUES, *DICTS):
                path.write_text(json.dumps(items_of(kind, size, size)))
                code = STEPS.format(*(step.__name__ for step in kind.steps), path=str(path))
                ours = by_command(folder, code, "each(items):\n    a\n    b\n    c")
                peers = {"reactivex": python("-c", code + REACTIVEX)}
                yield Case(f"3 plain steps, {size:,} items", size, ours, peers, 2, shape=kind.name)
        for name, shape, path in drawn_files(folder, MEGABYTES * MEGABYTE):  # an item is a MB
            module, _, goal = PEERS[path.suffix]
            ours = by_command(folder, given(path), f"{FLOW}\n    drop")
            peers = {module: python("-c", by_hand(path) + "count()")}
            yield Case(name, MEGABYTES, ours, peers, goal, shape=shape)
