"""Stores which messages went into each batch or match, and has a resume form the same ones."""

from __future__ import annotations

import contextlib
import os
from typing import Any

import xxhash

from flownb.durable.marks import Marks, holds_of
from flownb.engine import Claim, GroupRun, Hold
from flownb.identity.values import DIGEST_BYTES, Unreadable
from flownb.stores.database import Database, sealed


class Groups:
    def __init__(self, database: Database, marks: Marks) -> None:
        self._database, self._marks = database, marks
        self._keys: dict[Hold, bytes] = {}
        self._rows: dict[GroupRun, int] = {}
        self._claims: dict[bytes, Claim] = {}
        self._claimed: dict[bytes, int] = {}  # each stored group's row, by its members
        for row, port, data in database.rows("SELECT rowid, port, members FROM groups"):
            members = database.unsealed(data)
            self._claimed[members], size = row, len(members) // DIGEST_BYTES
            for place in range(size):
                key = members[place * DIGEST_BYTES : (place + 1) * DIGEST_BYTES]
                self._claims[key] = Claim(row, place, size, port)

    def claim(self, hold: Hold, message: Any) -> Claim | None:
        key = os.urandom(DIGEST_BYTES)  # the step that gets such a message says what is wrong
        with contextlib.suppress(Unreadable):
            key = xxhash.xxh3_128_digest(self._marks.digest(message) + self._marks.of_hold(hold))
        self._keys[hold] = key
        return self._claims.pop(key, None)

    def formed(self, at: GroupRun) -> None:
        members = b"".join(map(self._keys.pop, holds_of(at)))
        with contextlib.suppress(Unreadable):
            self._marks.note_group(at, members)
        if not at.group.is_provisional:  # a resume may yet bring the partner
            self._rows[at] = self._claimed.pop(members, 0) or self._database.write(
                "INSERT INTO groups VALUES (?, ?)", at.group.table.port, sealed(members)
            )

    def ended(self, at: GroupRun, *, has_results: bool) -> None:
        """A failed group with no stored work is cut afresh, so that a smaller size can mend it."""
        row = self._rows.pop(at, None)
        if row is not None and at.failure is not None and not has_results:
            self._database.write("DELETE FROM groups WHERE rowid = ?", row)
