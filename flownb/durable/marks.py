"""Names each item by its place and its content, so that a changed item matches no stored work."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable
from typing import Any

import xxhash

from flownb.engine import GroupRun, Hold, ItemRun, LoopRecord
from flownb.identity.values import Unreadable


class Mark:
    """What the journal knows of an item, or a group, that is on its way."""

    __slots__ = (
        "arrived",
        "cached",
        "digest",
        "handled",
        "inner_work",
        "is_users",
        "outer",
        "worked",
    )

    def __init__(self, digest: bytes, outer: Mark | None, is_users: bool) -> None:
        self.digest = digest
        self.outer = outer
        self.is_users = is_users  # the user may still hold the item when the run has ended
        # For each loop inside it, the sum of the keys of the work that has finished there.
        self.inner_work: dict[str | None, int] = {}
        self.handled: list[int] = []  # the rows of the failures that an error block took
        self.cached: list[int] = []  # the rows of the calls, in it or inside it, that have cache=
        self.worked = False
        self.arrived: bytes | None = None  # the digest of the message now being validated


class Marks:
    def __init__(self, digest: Callable[[Any], bytes]) -> None:
        self.digest = digest
        self._marks: dict[ItemRun, Mark] = {}
        self._entered: dict[LoopRecord, bytes] = {}
        self._lock = threading.RLock()

    def of(self, at: ItemRun) -> Mark:
        """It is first asked for before any step has had the item."""
        return self._marks.get(at) or self._new(at)

    def _new(self, at: ItemRun, members: bytes | None = None) -> Mark:
        # Under the lock, so that no worker edits a part of an item while it is being read.
        with self._lock:
            if at not in self._marks:
                self._marks[at] = self._mark_for(at, members)
            return self._marks[at]

    def _mark_for(self, at: ItemRun, members: bytes | None) -> Mark:
        loop, record = at.loop, at.loop.record
        if members is None and isinstance(at, GroupRun):  # a wire out of a loop
            members = b"".join(map(self.of_hold, holds_of(at)))
        if loop.outer is None:
            return Mark(xxhash.xxh3_128_digest(members or b""), None, is_users=False)
        outer = self.of(loop.outer)
        is_users = outer.is_users
        if outer.outer is None:
            is_users = record.source.in_memory or record.source.keeps_inputs
            if record not in self._entered:
                self._entered[record] = self._digest_if_any(loop.entered)
        text = members or b"%b%b%d.%d" % (
            outer.digest,
            self.digest(at.item),
            record.path[-1],
            at.index,
        )
        return Mark(xxhash.xxh3_128_digest(text), outer, is_users)

    def note_arrival(self, message: object, at: ItemRun) -> None:
        with contextlib.suppress(Unreadable):  # the step's call says what is wrong
            self.of(at).arrived = self._digest_if_any(message)

    def of_hold(self, hold: Hold) -> bytes:
        return b"%b%d" % (self.of(hold.at).digest, hold.visit)

    def note_group(self, at: GroupRun, members: bytes) -> None:
        self._new(at, members)

    def parent_seen(self, at: ItemRun) -> bytes | None:
        """The digest of an outermost loop's ``ctx.parent``, once a step has read it."""
        return self.parent(at) if at.loop.record.saw_entered else None

    def parent(self, at: ItemRun) -> bytes | None:
        return self._entered.get(at.loop.record)

    def add_work(self, at: ItemRun, mark: Mark, key: bytes) -> None:
        """A step after a loop may be there for the loop's effects, so its key covers them."""
        amount = int.from_bytes(key)
        mark.worked = True
        with self._lock:
            while mark.outer is not None and at.loop.outer is not None:
                loop, mark, at = at.loop.record.name, mark.outer, at.loop.outer
                mark.inner_work[loop] = mark.inner_work.get(loop, 0) + amount
                mark.worked = True

    def pop(self, at: ItemRun) -> Mark | None:
        return self._marks.pop(at, None)

    def _digest_if_any(self, message: object) -> bytes:
        try:
            return self.digest(message)
        except Unreadable:
            return b""


def holds_of(at: GroupRun) -> list[Hold]:
    return [member for member in at.members if isinstance(member, Hold)]
