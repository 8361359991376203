"""``flownb run``, from its start to its last line, against a script that does the same."""

import tempfile
from pathlib import Path

from benchmarks.harness import SIZES, Case
from benchmarks.processes import python

STEPS = """\
def add(n): return n + 1
def double(n): return n * 2
def negate(n): return -n
items = list(range({size}))
"""
OURS = """\
import flownb
job = flownb.Flow.parse("each(items):\\n    add\\n    double\\n    negate", globals(), "job")
"""
REACTIVEX = """\
import json, sys
import reactivex as rx
from reactivex import operators as ops
rx.from_iterable(items).pipe(ops.map(add), ops.map(double), ops.map(negate)).subscribe(
    lambda n: sys.stdout.write(json.dumps(n) + "\\n")
)
"""


def cases():
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = Path(folder, "ours.py"), Path(folder, "theirs.py")
        for size in SIZES:
            ours.write_text(STEPS.format(size=size) + OURS)
            theirs.write_text(STEPS.format(size=size) + REACTIVEX)
            cli = python("-m", "flownb", "run", ours)
            yield Case("3 plain steps", size, {"cli": cli}, {"reactivex": python(theirs)}, goal=2)
