"""Files read by ``flownb run``, beside a script. Both are whole processes; an item is a MB."""

import tempfile
from collections.abc import Iterator

from benchmarks.bench_read import FLOW, MEGABYTE, PEERS, by_hand, drawn_files, given
from benchmarks.harness import Case
from benchmarks.processes import python

MEGABYTES = 40
JOB = "import flownb\njob = flownb.Flow.parse({!r}, globals())".format(f"{FLOW}\n    drop")


def cases() -> Iterator[Case]:
    with tempfile.TemporaryDirectory() as folder:
        for name, shape, path in drawn_files(folder, MEGABYTES * MEGABYTE):
            module, _, goal = PEERS[path.suffix]
            (script := path.with_name("job.py")).write_text(given(path) + JOB)
            ours = {"cli": python("-m", "flownb", "run", script)}
            peers = {module: python("-c", by_hand(path) + "count()")}
            yield Case(name, MEGABYTES, ours, peers, goal, shape=shape)
