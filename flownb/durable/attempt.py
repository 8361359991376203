"""One process's turn at a stored run: the first, or a resume."""

from __future__ import annotations

import json
from collections import Counter
from typing import Any

from flownb.durable.groups import Groups
from flownb.durable.items import StoredItems
from flownb.durable.leftovers import Leftovers
from flownb.durable.marks import Marks
from flownb.durable.settings import State, digest_of_settings
from flownb.engine import Cancelled, GroupRun, ItemRun, RunRecord, Stop
from flownb.errors import FlowError
from flownb.graph.model import Step
from flownb.identity.values import digest, digest_of_format_1
from flownb.stores.database import Database, StoreError
from flownb.stores.pickling import Pickles

COUNTS = ("total", "ok", "dropped", "failed", "pending")


class Attempt:
    """*run* is the Run that its errors carry."""

    def __init__(
        self, record: RunRecord, stop: Stop, run: Any, database: Database, pickles: Pickles
    ) -> None:
        self.record, self._stop, self._run = record, stop, run
        self.database, self.pickles = database, pickles
        ((earlier,),) = database.rows("SELECT attempt FROM run")
        self._resumes = earlier > 0
        if self._resumes:
            database.write("CREATE INDEX IF NOT EXISTS keys ON steps (key)")
        database.write("UPDATE run SET status = 'running', counts = NULL, attempt = attempt + 1")
        self._is_format_1 = database.version == 1
        self.digest = digest_of_format_1 if self._is_format_1 else digest
        self.marks = Marks(self.digest)
        self.groups = Groups(database, self.marks)
        self.items = StoredItems(record, database, pickles, earlier + 1, self._settled)
        self.leftovers = Leftovers.of(record.id)
        self.leftovers.undo_edits(self.digest)
        self._arguments: dict[str, bytes] = {}
        self._states: dict[str, State | None] = {}
        self._in_ports: Counter[str] = Counter()
        # A wire's retry is there to repeat the steps after it, so those are answered only once.
        wires_retry = any("retry" in wire.options for wire in record.graph.wires)
        self._used: set[bytes] | None = set() if wires_retry else None

    def stop(self, error: StoreError) -> Cancelled:
        """End the run with *error*, whatever its loops and error blocks would do with one."""
        self._stop.because_of(FlowError(str(error), self._run))
        return Cancelled()

    def report(self, error: StoreError) -> None:
        """For an error that comes once the run has ended."""
        self.record.interruption = self.record.interruption or FlowError(str(error), self._run)

    def digest_of_settings(self, step: Step) -> bytes:
        return digest_of_settings(step.binding, format_1=self._is_format_1)

    def arguments_of(self, step: Step) -> bytes:
        """A step that adds to a list that it was given has not changed its arguments."""
        now = self.digest_of_settings(step)
        as_left, as_they_came = self.leftovers.arguments.get(step.name, (now, now))
        return self._arguments.setdefault(step.name, as_they_came if now == as_left else now)

    def state_of(self, step: Step) -> State | None:
        if step.name not in self._states:
            self._states[step.name] = State.of(step.name, step.binding, self.database, self.pickles)
        return self._states[step.name]

    def next_in_port(self, step: Step) -> int:
        """A step's work is wrapped once for each of its in-ports, in their order."""
        self._in_ports[step.name] += 1
        return self._in_ports[step.name]

    def is_first_use(self, key: bytes) -> bool:
        if self._used is None:
            return True
        is_first = key not in self._used
        self._used.add(key)
        return is_first

    def look_up(self, key: bytes, at: ItemRun) -> tuple[int, tuple[Any, ...]] | None:
        """The row and the outcome of the same call in an earlier attempt."""
        if self._resumes:
            query = "SELECT rowid, data FROM steps WHERE key = ? ORDER BY rowid DESC LIMIT 1"
            for row, data in self.database.rows(query, key):
                outcome = self.pickles.loads(self.database.unsealed(data))
                if outcome[0] in (None, self.marks.parent(at)):
                    return row, outcome
        return None

    def _settled(self, at: ItemRun) -> None:
        mark = self.marks.pop(at)
        if isinstance(at, GroupRun):
            self.groups.ended(at, has_results=bool(mark and mark.worked))
        if mark is not None and at.failure is not None:
            # An error block did not save the item, so try again. And ask the cache, which the
            # user may clear of the answers that the item failed on.
            for row in mark.handled + mark.cached * (not at.failure.from_inner_loop):
                self.database.write("DELETE FROM steps WHERE rowid = ?", row)

    def end(self, flow_name: str, top: ItemRun | None) -> None:
        record, graph = self.record, self.record.graph
        if record.status == "ok":
            self.leftovers.release(flow_name)
        else:
            self.leftovers.keep_for(flow_name, record.root)
            for step, as_they_came in self._arguments.items():
                as_left = self.digest_of_settings(graph.steps[step])
                self.leftovers.arguments[step] = as_left, as_they_came
        states = [
            record.totals[loop].state(more_runs_may_come=False)
            for loop in graph.loops
            if graph.scopes[loop] is None
        ]
        counts = {name: sum(getattr(state, name) for state in states) for name in COUNTS}
        with self.database.transaction():
            if top is not None:
                self._settled(top)
            is_shown = top is not None and self.items.end(top)
            summary = json.dumps(counts) if is_shown else None
            self.database.write("UPDATE run SET status = ?, counts = ?", record.status, summary)
