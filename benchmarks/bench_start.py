"""What it costs to begin: the import, and one run of a small flow."""

import time

from benchmarks.harness import Case
from benchmarks.inputs import KINDS, items_of, row
from benchmarks.processes import python
from flownb import Flow

RUNS = 1000
RUN_SECONDS = 50e-6
IMPORT_SECONDS = 0.05


def runs(kind, items):
    a, b, c = kind.steps
    flow = Flow.parse("a\nb\nc", {"a": a, "b": b, "c": c})

    def allowed():
        time.sleep(RUNS * RUN_SECONDS)
        return [c(b(a(item))) for item in items]

    ours = {"api": lambda: [flow.run(item).value for item in items]}
    yield Case("", RUNS, ours, {"50 µs": allowed}, goal=1)


def cases():
    allowance = f"import time; from pydantic import BaseModel; time.sleep({IMPORT_SECONDS})"
    for code in ("import flownb", "from flownb import Flow"):  # names are loaded on first use
        peers = {"pydantic's import and 50 ms": python("-c", allowance)}
        yield Case(code, 1, {"api": python("-c", code)}, peers, goal=1)
    inputs = ((kind, items_of(kind, RUNS, RUNS)) for kind in KINDS)
    yield from row("one run of 3 steps", runs, inputs)
