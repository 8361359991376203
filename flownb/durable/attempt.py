"""One process's turn at a stored run: the first, or a resume."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Mapping
from typing import Any

from flownb.durable.files import heading_of
from flownb.durable.groups import Groups
from flownb.durable.items import StoredItems
from flownb.durable.leftovers import Leftovers
from flownb.durable.marks import Mark, Marks
from flownb.durable.notes import Notes, whole
from flownb.durable.sources import StoredSources
from flownb.durable.states import State
from flownb.engine import (
    Cancelled,
    GroupRun,
    ItemRun,
    Making,
    Progress,
    RunRecord,
    Stop,
    digest_of_settings,
    kept_from_before,
)
from flownb.errors import FlowError, say
from flownb.graph.model import Step
from flownb.identity.values import digest, digest_of_format_1
from flownb.stores.database import Database, StoreError
from flownb.stores.pickling import Pickles


class Attempt:
    """*run* is the Run that its errors carry."""

    are_arguments_noted = False

    def __init__(
        self,
        record: RunRecord,
        stop: Stop,
        run: Any,
        database: Database,
        pickles: Pickles,
        earlier: Progress | None,
        seconds_at_stake: Mapping[str, float],
    ) -> None:
        self.record, self._stop, self._run = record, stop, run
        self.database, self.pickles = database, pickles
        self._heading = heading_of(database)
        self._resumes, self._earlier = self._heading.attempt > 0, earlier
        if self._resumes:
            database.write("CREATE INDEX IF NOT EXISTS keys ON steps (key)")
        database.write("UPDATE run SET status = 'running', counts = NULL, attempt = attempt + 1")
        self._is_format_1: bool = database.version == 1
        self.digest = digest_of_format_1 if self._is_format_1 else digest
        self.marks = Marks(self.digest)
        self.groups = Groups(database, self.marks)
        self.items = StoredItems(
            record, database, pickles, self._heading.attempt + 1, self._settled
        )
        self.leftovers = Leftovers.of(record.id)
        self.leftovers.undo_edits(self.digest)
        graph, self._notes = record.graph, Notes(database)
        making, self.sources = Making(graph), None
        self.making = making
        if not self._is_format_1:
            by_loop = {
                loop: sum(seconds_at_stake.get(step, 0.0) for step in graph.body(loop))
                for loop in graph.loops
            }
            self.sources = StoredSources(
                database, pickles, self._notes, self.marks, making, by_loop
            )
        if earlier is not None:
            record.follow(earlier)
        self._before = record.made_with, self._notes.get("made with", ([], None))
        self._code = {} if record.entry else making.code
        self._note_code(self._code)
        self._arguments: dict[str, bytes] = {}
        self._states: dict[str, State | None] = {}
        self._in_ports: Counter[str] = Counter()
        # A wire's retry is there to repeat the steps after it, so those are answered only once.
        wires_retry = any("retry" in wire.options for wire in record.graph.wires)
        self._used: set[bytes] | None = set() if wires_retry else None

    def _note_code(self, code: Any) -> None:
        record, counts = self.record, self.record.outermost_counts()
        record.made_with = [*self._before[0], (code, counts.ok + counts.dropped)]
        self._notes["made with"] = record.made_with, record.failed_before

    @property
    def knows_items_by_index(self) -> bool:
        return self._is_format_1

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

    def note_arguments(self) -> None:
        """Once work has been done with them."""
        self.are_arguments_noted = True
        self._notes["arguments"] = self._arguments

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
                outcome = self.pickles.loads(whole(self.database, data))
                parent, index, total = (
                    outcome[0] if type(outcome[0]) is tuple else (outcome[0], None, None)
                )
                if (
                    parent in (None, self.marks.parent(at))
                    and index in (None, at.index)
                    and total in (None, at.total)
                ):
                    return row, outcome
        return None

    def _settled(self, at: ItemRun) -> Mark | None:
        mark = self.marks.pop(at)
        if isinstance(at, GroupRun):
            self.groups.ended(at, has_results=bool(mark and mark.worked))
        if mark is not None and at.failure is not None:
            # An error block did not save the item, so try again. And ask the cache, which the
            # user may clear of the answers that the item failed on.
            for row in mark.handled + mark.cached * (not at.failure.from_inner_loop):
                self.database.write("DELETE FROM steps WHERE rowid = ?", row)
        if mark is not None and self.sources is not None:
            self.sources.settled(at, mark)
        return mark

    def end(self, flow_name: str, top: ItemRun | None) -> None:
        record, graph = self.record, self.record.graph
        if record.was_refused:
            return self._leave_as_it_was()
        if record.status != "ok" or not record.entry:
            self.leftovers.note_sources(record.root)
            for step, as_they_came in self._arguments.items():
                as_left = self.digest_of_settings(graph.steps[step])
                self.leftovers.arguments[step] = as_left, as_they_came
        self.leftovers.keep_for(flow_name, is_needed=record.status != "ok")
        counts = record.outermost_counts()
        with self.database.transaction():
            if top is not None:
                self._settled(top)
            is_shown = top is not None and self.items.end(top)
            summary = json.dumps({"total": sum(counts), **counts._asdict()}) if is_shown else None
            self.database.write("UPDATE run SET status = ?, counts = ?", record.status, summary)
            self._note_code(self._code)
        if self._earlier is not None:
            kept = (
                self._earlier.counts.ok
                + self._earlier.counts.dropped
                - (self.sources.lost if self.sources else 0)
            )
            if text := kept_from_before(self._before[0], self._code, kept):
                say(text)
        return None

    def _leave_as_it_was(self) -> None:
        self.leftovers.redo_edits()
        self._notes["made with"] = self._before[1]
        heading = self._heading
        self.database.write("UPDATE run SET status = ?, counts = ?", heading.status, heading.counts)
