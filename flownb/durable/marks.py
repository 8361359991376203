"""Names each item by its content, so that it finds its stored work, and no other item does."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable
from typing import Any

import xxhash

from flownb.engine import GroupRun, Hold, ItemRun, LoopRecord, LoopRun
from flownb.identity.values import Unreadable


class Mark:
    """What the journal knows of an item, or a group, that is on its way."""

    __slots__ = (
        "arrived",
        "cached",
        "came",
        "content",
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
        self.content = b""  # the digest of the item as it came
        self.came: bytes | None = None  # its pickle, if a step may edit the user's own object
        self.arrived: bytes | None = None  # the digest of the message now being validated


class Marks:
    def __init__(self, digest: Callable[[Any], bytes]) -> None:
        self.digest = digest
        self._marks: dict[ItemRun, Mark] = {}
        self._named: dict[tuple[LoopRecord, int], Mark] = {}  # until the item starts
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

    def name(self, loop: LoopRun, index: int, content: bytes, equals_before: int) -> Mark:
        with self._lock:
            mark = self._named[loop.record, index] = self._inside(loop, content, equals_before)
        return mark

    def _mark_for(self, at: ItemRun, members: bytes | None) -> Mark:
        loop = at.loop
        if members is None and isinstance(at, GroupRun):  # a wire out of a loop
            members = b"".join(map(self.of_hold, holds_of(at)))
        if loop.outer is None:
            return Mark(xxhash.xxh3_128_digest(members or b""), None, is_users=True)
        if members:
            return self._inside(loop, b"", 0, members)
        # A journal of format 1 knows an item by its index.
        named = self._named.pop((loop.record, at.index), None)
        return named or self._inside(loop, self.digest(at.item), at.index)

    def _inside(self, loop: LoopRun, content: bytes, number: int, members: bytes = b"") -> Mark:
        assert loop.outer is not None
        outer, record = self.of(loop.outer), loop.record
        is_users = outer.is_users
        if outer.outer is None:
            is_users = record.source.in_memory or record.source.keeps_inputs
            if record not in self._entered:
                self._entered[record] = self._digest_if_any(loop.entered)
        text = members or b"%b%b%d.%d" % (outer.digest, content, record.path[-1], number)
        mark = Mark(xxhash.xxh3_128_digest(text), outer, is_users)
        mark.content = content
        return mark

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
        is_item = not isinstance(at, GroupRun)
        unused = self._named.pop((at.loop.record, at.index), None) if is_item else None
        return self._marks.pop(at, unused)

    def _digest_if_any(self, message: object) -> bytes:
        try:
            return self.digest(message)
        except Unreadable:
            return b""


def holds_of(at: GroupRun) -> list[Hold]:
    return [member for member in at.members if isinstance(member, Hold)]
