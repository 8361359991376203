"""Durable steps against a disk cache and a durable workflow library, on the same disk.

Each contender stores the result of every call before it goes on, and starts with nothing stored.
"""

import functools
import itertools
import os
import tempfile

import joblib
from dbos import DBOS

from benchmarks.harness import Case
from benchmarks.records import rows_of_records
from benchmarks.ways import looped, ways

_numbers = itertools.count()


def clean(row):
    return {**row, "id": max(0, row["id"])}


def enrich(row):
    return {**row, "code": f"row-{row['id']}"}


def label(row):
    return {**row, "is_even": row["id"] % 2 == 0}


STEPS = (clean, enrich, label)


def through(steps, rows):
    first, second, third = steps
    return [third(second(first(row))) for row in rows]


def with_joblib(folder, rows):
    memory = joblib.Memory(f"{folder}/joblib-{next(_numbers)}", verbose=0)
    return through(map(memory.cache, STEPS), rows)


@functools.cache
def dbos_workflow(folder):
    database = f"sqlite:///{folder}/dbos.sqlite"
    settings = {"log_level": "ERROR", "run_admin_server": False, "enable_otlp": False}
    DBOS(config={"name": "bench", "system_database_url": database, **settings})
    steps = [DBOS.step()(step) for step in STEPS]

    @DBOS.workflow()
    def workflow(rows):
        return through(steps, rows)

    DBOS.launch()
    return workflow


def with_dbos(folder, rows):
    return dbos_workflow(folder)(rows)


def case(folder, name, peer, goal, rows):
    steps = {step.__name__: step for step in STEPS}
    ours = ways(looped(*steps), durable=True, items=rows, **steps)
    return Case("", len(rows), ours, {name: functools.partial(peer, folder, rows)}, goal)


def cases():
    with tempfile.TemporaryDirectory() as folder:
        os.environ["FLOWNB_HOME"] = folder
        for name, peer, goal, most in (
            ("joblib", with_joblib, 5, 2000),
            ("DBOS", with_dbos, 10, 200),
        ):
            make = functools.partial(case, folder, name, peer, goal)
            yield from rows_of_records(f"3 durable steps, against {name}", make, most)
        DBOS.destroy()
