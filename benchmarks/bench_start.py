"""What it costs to begin: the import, and one run of a small flow."""

import time

from benchmarks.bench_steps import add, double, negate
from benchmarks.harness import Case
from benchmarks.processes import python
from flownb import Flow

RUNS = 1000
RUN_SECONDS = 50e-6
IMPORT_SECONDS = 0.05


def cases():
    allowance = f"import time; from pydantic import BaseModel; time.sleep({IMPORT_SECONDS})"
    for code in ("import flownb", "from flownb import Flow"):  # names are loaded on first use
        peers = {"pydantic's import and 50 ms": python("-c", allowance)}
        yield Case(code, 1, {"api": python("-c", code)}, peers, goal=1)
    flow = Flow.parse("add\ndouble\nnegate", {"add": add, "double": double, "negate": negate})

    def allowed():
        time.sleep(RUNS * RUN_SECONDS)
        return [negate(double(add(n))) for n in range(RUNS)]

    yield Case(
        "one run of 3 steps",
        RUNS,
        {"api": lambda: [flow.run(n).value for n in range(RUNS)]},
        {"50 µs": allowed},
        goal=1,
    )
