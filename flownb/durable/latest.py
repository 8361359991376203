"""The stored run that a flow would go on with."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from flownb.durable.catalog import counts_of
from flownb.durable.files import RunFile, belongs_to, heading_of, run_files
from flownb.durable.notes import Notes
from flownb.durable.shape import unpack_graph
from flownb.engine import Counts, Progress
from flownb.graph.model import Graph
from flownb.stores.database import Database, StoreError

MOST_GLANCED_AT = 100


class Stored(NamedTuple):
    file: RunFile
    status: str
    is_trial: bool
    is_firing: bool  # of a trigger

    @property
    def name(self) -> str:
        return name_of(self.file)

    def read(self) -> tuple[Progress, Graph] | None:
        with contextlib.suppress(StoreError), self.file.open() as database:
            ((shape,),) = database.rows("SELECT shape FROM run")
            return progress_in(database, self.status), unpack_graph(database.unsealed(shape))
        return None


def name_of(file: RunFile) -> str:
    return f"run {file.run_id}, started {datetime.fromtimestamp(file.started_ns // 10**9)}"


def progress_in(database: Database, status: str) -> Progress:
    notes, stored = Notes(database), counts_of(database)
    counts = Counts(*(stored[name] for name in Counts._fields))
    made_with, failed_before = notes.get("made with", ([], None))
    # A run that was killed could not note how many items it had finished.
    made_with = [
        *made_with[:-1],
        *((code, counts.ok + counts.dropped) for code, _ in made_with[-1:]),
    ]
    seconds, elapsed, counted = notes.get("time", ({}, 0.0, {}))
    return Progress(status, counts, seconds, elapsed, made_with, failed_before, counted)


def stored_runs_of(flow: str, folder: Path) -> Iterator[Stored]:
    """The latest first. Raises StoreError."""
    for file in run_files(flow):
        with file.open() as database:
            # One with no format was killed before its first step.
            if database.version and belongs_to(database, folder):
                heading, ((entry,),) = heading_of(database), database.rows("SELECT entry FROM run")
                yield Stored(file, file.status(heading), heading.limit is not None, bool(entry))


def latest_whole_run(flow: str, folder: Path) -> Stored | None:
    """For a glance, so it gives up at damage, and on a served flow's many firings."""
    with contextlib.suppress(StoreError):
        for run in itertools.islice(stored_runs_of(flow, folder), MOST_GLANCED_AT):
            if not run.is_trial and not run.is_firing:
                return run
    return None


def to_resume(runs: Iterator[Stored]) -> Stored | None:
    """Never one behind a later one that has finished. A trial or a firing hides none."""
    trial = firing = None
    for run in runs:
        if run.is_firing:
            firing = firing or (run if run.status != "ok" else None)
        elif run.is_trial:
            trial = trial or run
        elif run.status != "ok":
            return run
        else:
            return firing or (trial if trial and trial.status != "ok" else run)
    return firing or trial
