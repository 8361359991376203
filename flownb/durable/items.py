"""Stores what becomes of each item, for the tables of a stored run. A resume needs none of it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from time import monotonic, perf_counter
from typing import Any

from flownb.durable.marks import Mark, holds_of
from flownb.durable.notes import Notes, of_any_size
from flownb.durable.sources import signed
from flownb.engine import (
    FAILED,
    OK,
    OK_OTHER,
    PENDING,
    Failure,
    GroupRun,
    ItemRun,
    LoopRecord,
    LoopRun,
    RunRecord,
)
from flownb.stores.database import Database
from flownb.stores.pickling import Pickles

TALLY_SECONDS = 0.25


class StoredItems:
    """A replay passes every item again. The earlier attempt's rows stay until it has caught up."""

    def __init__(
        self,
        run: RunRecord,
        database: Database,
        pickles: Pickles,
        attempt: int,
        on_settled: Callable[[ItemRun], Mark | None],
    ) -> None:
        self._run, self._database, self._pickles = run, database, pickles
        self._attempt, self._on_settled = attempt, on_settled
        self._opened = {run.root}
        self._held: set[ItemRun] = set()
        self._next_tally = monotonic() + TALLY_SECONDS
        self._behind: int | None = None  # how many items the earlier attempt is ahead by
        if attempt > 1:
            self._drop_rows("attempt > (SELECT min(attempt) FROM fates)")
            ((self._behind,),) = database.rows("SELECT count(*) FROM fates WHERE status > 0")

    def _write(
        self, *entry: Any, status: int | None = None, items: int | None = None, known_as: Any = ()
    ) -> None:
        database = self._database
        data = of_any_size(database, self._pickles.dumps_for_show(entry), self._attempt)
        more = (known_as or [None] * 4) if database.version > 1 else ()
        statement = f"INSERT INTO fates VALUES (?, ?, ?, ?{', ?' * len(more)})"
        database.write(statement, self._attempt, status, items, data, *more)

    def open(self, loop: LoopRun) -> None:
        if loop.record not in self._opened:
            assert loop.outer is not None
            self._open(loop.record, loop.outer)

    def _open(self, record: LoopRecord, owner: ItemRun) -> None:
        with self._run.lock:
            if record in self._opened:
                return
            self.open(owner.loop)
            source, is_outermost = record.source, owner.loop.outer is None
            inputs = record.inputs if source.in_memory and source.keeps_inputs else None
            self._write(
                *("loop", record.path, record.name, record.parent),
                *(owner.loop.record.path, owner.slot),
                *(source.total, source.keeps_inputs, inputs, source.labels, record.context),
                self._pickles.dumps_for_show((source.table, source.beyond, source.added))
                if is_outermost
                else None,
                status=PENDING if is_outermost else None,
                items=source.total,
            )
            self._opened.add(record)

    def close(self, record: LoopRecord, owner: ItemRun) -> None:
        self._open(record, owner)
        unreadable = {
            index: self._packed(failure, item)
            for index, (failure, item) in list(record.failures.items())
            if failure.step == record.name
        }
        counts = (len(record.status), record.source.total)
        self._write("closed", record.path, *counts, record.closed, record.seconds, unreadable)

    def delivered(self, at: ItemRun) -> None:
        with self._run.lock:
            if not _is_settled(at):
                self._held.add(at)
                return
        self._settled(at)
        if monotonic() > self._next_tally:
            self._next_tally = monotonic() + TALLY_SECONDS
            self._write_tallies()

    def released(self, at: ItemRun) -> None:
        with self._run.lock:
            if at not in self._held or not _is_settled(at):
                return
            self._held.remove(at)
        self.delivered(at)

    def _settled(self, at: ItemRun) -> None:
        mark = self._on_settled(at)
        self.open(at.loop)
        if not isinstance(at, GroupRun):
            self._write_item(at, mark)
            return
        group = at.group
        outputs, indexes, ranks = group.outputs
        place = (at.loop.record.path, at.path, group.table.step, group.table.port, at.index)
        items = sorted(group.items_at(len(at.loop.record.path)))
        self._write("group", *place, indexes, ranks, outputs, _kept_by(at), items)
        for member in self._released_by(at):
            self._settled(member)

    def _released_by(self, group: GroupRun) -> list[ItemRun]:
        released = []
        with self._run.lock:
            for hold in holds_of(group):
                at: ItemRun | None = hold.at
                while at is not None:
                    if at in self._held and _is_settled(at):
                        self._held.remove(at)
                        released.append(at)
                    at = None if at is hold.host else at.loop.outer
        return released

    def _write_item(self, at: ItemRun, mark: Mark | None = None) -> None:
        record, index = at.loop.record, at.index
        source, status = record.source, record.status[index]
        item = at.item if source.keeps_inputs and not source.in_memory else None
        failure = self._packed(*record.failures[index]) if status == FAILED else None
        outer = at.loop.outer
        is_outermost = outer is not None and outer.loop.outer is None
        outputs = at.outputs if status != FAILED or outer is None else None
        self._write(
            *("item", record.path, index, status, item, outputs, failure, _kept_by(at)),
            status=(OK if status == OK_OTHER else status) if is_outermost else None,
            items=1,
            known_as=(record.path[-1], index, mark.digest, signed(mark.content))
            if mark and is_outermost
            else (),
        )
        if is_outermost and self._behind is not None:
            self._behind -= 1
            if self._behind <= 0:
                self._drop_earlier_attempt()

    def _packed(self, failure: Failure, item: Any) -> tuple[Any, ...]:
        # The tables show each item of a failed batch with its own input, not with the whole batch.
        given = None if failure.shared and failure.index is not None else failure.input
        return (
            *(failure.step, self._pickles.pack_error(failure.error), given, failure.index),
            *(failure.parent, failure.attempts, failure.from_inner_loop, failure.shared, item),
        )

    def _drop_earlier_attempt(self) -> None:
        self._behind = None
        self._drop_rows(f"attempt < {self._attempt}")

    def _drop_rows(self, which: str) -> None:
        for table in ("pieces", "fates")[self._database.version < 2 :]:
            self._database.write(f"DELETE FROM {table} WHERE {which}")

    def _write_tallies(self) -> None:
        run = self._run
        tallies = {step: list(counts) for step, counts in run.counts().items()}
        self._write(
            "tallies",
            tallies,
            perf_counter() - run.started,
            run.written,
            {step: tuple(each) for step, each in run.usage().items()},
        )
        progress = run.progress()
        Notes(self._database)["time"] = progress.seconds, progress.elapsed, progress.counted

    def end(self, top: ItemRun) -> bool:
        """Says whether this attempt's rows are now the ones to show."""
        self._write_item(top)
        self._write_tallies()
        is_complete = self._run.status in ("ok", "partial")
        if self._behind is not None and (is_complete or self._behind <= 0):
            self._drop_earlier_attempt()
        return self._behind is None


def _is_settled(at: ItemRun) -> bool:
    return at.failure is not None or not at.holds


def _kept_by(at: ItemRun) -> Sequence[tuple[str, str, Any]] | None:
    inside = at.loop.record.insides.get(at.slot)
    return inside.kept if inside else None
