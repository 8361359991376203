"""Knows a loop's items from one attempt to the next by their content, wherever they stand."""

from __future__ import annotations

import contextlib
import sqlite3
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from flownb.durable.marks import Mark, Marks
from flownb.durable.notes import Notes
from flownb.engine import (
    DROPPED,
    FAILED,
    OK,
    Feed,
    ItemRun,
    Locked,
    LoopRun,
    Making,
    Names,
    Path,
    Source,
    failed_last,
    fields_of,
    leave_out_new_columns,
    make_like,
    match,
    refuse_if_costly,
    source_in,
)
from flownb.identity.values import IMMUTABLE, Unreadable, digest, fingerprint
from flownb.stores.database import Database, sealed
from flownb.stores.pickling import Pickles, Unloadable, Unstorable

_WHOLE = (1 << 64) - 1  # SQLite's integers are signed
_OF_THE_LAST_ATTEMPT = "attempt = (SELECT min(attempt) FROM fates) AND loop = ?"


class StoredSources:
    """*seconds* is what the calls in each outermost loop have taken, if that is to be spared."""

    def __init__(
        self,
        database: Database,
        pickles: Pickles,
        notes: Notes,
        marks: Marks,
        making: Making,
        seconds: Mapping[str, float],
    ) -> None:
        self._database, self._pickles, self._notes = database, pickles, notes
        self._marks, self._making, self._seconds = marks, making, seconds
        self.lost = 0  # finished items that are no longer there

    def meet(self, loop: str, path: Path, source: Source) -> None:
        """Before an outermost loop starts. Raises WouldRepeat."""
        items = getattr(source, "items", None)
        if items is None or source.reading.inner or len(path) > 2:
            return
        first = self._notes.get(f"source {path}")
        if first is not None:
            leave_out_new_columns(source, first[0], loop, self._making)
            self._compare(loop, path[-1], items := source.items, *first[1:])  # type: ignore[attr-defined]
        self._notes[f"source {path}"] = source.columns, len(items), fields_of(items)

    def _compare(self, loop: str, visit: int, items: Any, size: int, fields: Any) -> None:
        query = (
            "SELECT print, status, left_as, came FROM fates LEFT JOIN edits USING (name) "
            f"WHERE {_OF_THE_LAST_ATTEMPT} ORDER BY place"
        )
        old, now = self._database.rows(query, visit), dict(enumerate(map(fingerprint, items)))
        came = [each[0] & _WHOLE for each in old]
        left = [
            (own if each[2] is None else each[2] & _WHOLE,)
            for own, each in zip(came, old, strict=True)
        ]
        has_edits = any(each[2] is not None for each in old)
        places = match(
            range(len(old)), came.__getitem__, left.__getitem__ if has_edits else None, now
        )
        finished = [index for index, each in enumerate(old) if each[1] != FAILED]
        kept = sum(index in places for index in finished)
        self.lost += len(finished) - kept
        refuse_if_costly(
            self._seconds.get(loop, 0.0),
            len(finished),
            min(len(finished), len(items) - (size - len(finished))) - kept,
            lambda: [fields, fields_of(items[:size])],
        )
        for index, place in places.items():
            if now[place] != came[index]:  # the replay makes its edits again
                with contextlib.suppress(Unloadable):
                    make_like(
                        items[place], self._pickles.loads(self._database.unsealed(old[index][3]))
                    )

    def feed(self, feed: Feed, loop: LoopRun, may_reorder: bool) -> Feed:
        """Names each item as it is taken, so that equal ones are told apart in input order."""
        source, record = source_in(loop.record), loop.record
        is_outermost = not source.reading.inner and len(record.path) == 2
        visit, nothing = record.path[-1], set[bytes]()
        failed_names = self._names(visit, FAILED) if is_outermost and may_reorder else nothing
        finished_names = (
            self._names(visit, OK, DROPPED) if is_outermost and loop.budget else nothing
        )
        failed, replayed, others = set[int](), set[int](), set[int]()
        loop.replayed = replayed
        record.names = Names(by_index=False)
        is_users = is_outermost and source.in_memory and source.columns is None

        def named() -> Iterator[tuple[int, Any]]:
            is_small = source.in_memory or source.keeps_inputs or source.reading.inner
            with contextlib.closing(_InMemory() if is_small else _OnDisk()) as equals:
                for index, item in feed:
                    with contextlib.suppress(Unreadable):  # its first step says what is wrong
                        own = digest(item)
                        mark = self._marks.name(loop, index, own, equals.before(own))
                        if is_users and source.reading.may_edit and type(item) not in IMMUTABLE:
                            with contextlib.suppress(Unstorable):
                                mark.came = self._pickles.dumps(item)
                        if mark.digest in failed_names:
                            failed.add(index)
                        if finished_names:
                            (replayed if mark.digest in finished_names else others).add(index)
                    yield index, item

        own = Locked(named()) if source.in_memory else named()
        if finished_names and may_reorder and source.in_memory:
            own = failed_last(own, others, source)  # a budget that is used up stops at those
        return failed_last(own, failed if failed_names else None, source)

    def _names(self, visit: int, *statuses: int) -> set[bytes]:
        """Of the items that the last attempt left so."""
        among = ", ".join("?" * len(statuses))
        query = f"SELECT name FROM fates WHERE {_OF_THE_LAST_ATTEMPT} AND status IN ({among})"
        return {name for (name,) in self._database.rows(query, visit, *statuses)}

    def settled(self, at: ItemRun, mark: Mark) -> None:
        """So that a later attempt knows the item in its edited state too."""
        if mark.came is not None and at.failure is None:
            with contextlib.suppress(Unreadable):
                if (now := digest(at.item)) != mark.content:
                    row = mark.digest, signed(now), sealed(mark.came)
                    self._database.write("REPLACE INTO edits VALUES (?, ?, ?)", *row)


def signed(content: bytes) -> int:
    return int.from_bytes(content[:8], signed=True)


class _InMemory(Counter[bytes]):
    def before(self, content: bytes) -> int:
        """How many equal items have come before this one."""
        self[content] += 1
        return self[content] - 1

    def close(self) -> None:
        pass


class _OnDisk:
    """For a file's records, which need not fit in memory."""

    def __init__(self) -> None:
        self._connection = sqlite3.connect("", check_same_thread=False)
        self._connection.execute("CREATE TABLE seen (content INTEGER PRIMARY KEY, n INTEGER)")

    def before(self, content: bytes) -> int:
        query = "INSERT INTO seen VALUES (?, 0) ON CONFLICT DO UPDATE SET n = n + 1 RETURNING n"
        return int(self._connection.execute(query, [signed(content)]).fetchall()[0][0])

    def close(self) -> None:
        self._connection.close()
