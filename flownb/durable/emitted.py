"""What a step emits, pickled as it goes by, before anything downstream can edit it."""

from __future__ import annotations

import pickle
from collections.abc import Iterator
from typing import Any

from flownb.durable.database import Database, damaged, sealed
from flownb.durable.pickling import PROTOCOL, Pickles
from flownb.engine import Context, Failed, ItemRun

STRETCH_BYTES = 1 << 20
_ENTRY_BYTES = 100

# The port, the value, how many parts of a batch's split had ended, and if it failed downstream.
Entry = tuple[str, bytes, int, bool]
# The rows of its full stretches, the entries since, and how many parts its split had in the end.
StoredEmitted = tuple[list[int], list[Entry], int]


class Emitted:
    """A long one goes to the journal in stretches, so memory stays flat."""

    def __init__(self, database: Database, pickles: Pickles, ctx: Context, at: ItemRun) -> None:
        self._database, self._pickles, self._ctx, self._at = database, pickles, ctx, at
        self._rows: list[int] = []
        self._entries: list[Entry] = []
        self._size = 0
        # The first step to split a batch says which item each output belongs to.
        self._splits_batch = getattr(at, "part_ends", ()) is None

    def _parts_ended(self) -> int:
        return len(getattr(self._at, "part_ends", None) or ()) if self._splits_batch else 0

    def send(self, port: str, value: Any) -> Any:
        if not self._entries and not self._rows:
            self._splits_batch &= getattr(self._at, "part_ends", None) is not None
        data = self._pickles.dumps(value)
        self._size += len(data) + _ENTRY_BYTES
        parts, failed = self._parts_ended(), False
        try:
            return self._ctx.send(port, value)
        except Failed:
            failed = True
            raise
        finally:
            self._entries.append((port, data, parts, failed))
            if self._size > STRETCH_BYTES:
                stretch = sealed(pickle.dumps(self._entries, PROTOCOL))
                self._rows.append(
                    self._database.write("INSERT INTO steps (data) VALUES (?)", stretch)
                )
                self._entries, self._size = [], 0

    def stored(self) -> StoredEmitted | None:
        return (
            (self._rows, self._entries, self._parts_ended())
            if self._ctx.sent or self._entries
            else None
        )


def replay(
    emitted: StoredEmitted, database: Database, pickles: Pickles, ctx: Context, at: ItemRun
) -> None:
    parts = emitted[2]
    end_part, ended = at.begin_split() if parts else None, 0

    def end_parts(until: int) -> None:
        nonlocal ended
        while end_part and ended < until:
            end_part()
            ended += 1

    for port, data, parts_before, failed in _entries(emitted, database):
        end_parts(parts_before)
        try:
            ctx.send(port, pickles.loads(data))
        except Failed:
            if not failed:  # else the step caught it, and went on
                raise
    end_parts(parts)


def _entries(emitted: StoredEmitted, database: Database) -> Iterator[Entry]:
    for row in emitted[0]:
        found = database.rows("SELECT data FROM steps WHERE rowid = ?", row)
        if not found:
            raise damaged(database.path, "a part of a step's result is missing")
        yield from pickle.loads(database.unsealed(found[0][0]))
    yield from emitted[1]
