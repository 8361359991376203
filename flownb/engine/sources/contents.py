"""How each item of a source came, and how the run left it.

A step may edit its item in place. That is no change to the source, and it is undone if the item
fails. An edit by the user is a change, so a resume must be able to tell the two apart.
"""

from __future__ import annotations

import copy
from array import array
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

from flownb.engine.record.status import UNFINISHED
from flownb.engine.values.containers import are_scalars
from flownb.engine.values.saved import Ids, Saved, Sharing, fingerprint_here
from flownb.identity.values import IMMUTABLE, UNKNOWN, fingerprint

Feed = Iterator[tuple[int, Any]]
GONE = object()


class Contents:
    """For items that cannot change. Most of these methods give fingerprints."""

    can_change = False
    has_edits = False
    is_noted = False  # its loop has ended
    shared: Ids = ()  # the ids of what several items hold
    # For an item that an earlier run has finished: that run's contents, and its index there.
    earlier: Mapping[int, tuple[Contents, int]] = {}

    def __init__(self, items: Any) -> None:
        self.items = items

    def item(self, index: int) -> Any:
        items = self.items
        return items.get(index, GONE) if type(items) is dict else items[index]

    def came(self, index: int) -> int:
        contents, index = self._first(index)
        return contents._came(index)

    def left(self, index: int) -> set[int]:
        """As its loop left it, and as the run did."""
        contents, at = self._first(index)
        return self._left(index) | (set() if contents is self else contents._left(at))

    def as_it_came(self, index: int) -> Any:
        """A copy, or GONE if no step has edited it."""
        contents, index = self._first(index)
        return contents._as_it_came(index)

    def as_its_loop_left_it(self, index: int) -> Any:
        """Likewise."""
        contents, index = self._first(index)
        return contents._as_its_loop_left_it(index)

    def carry(self, old: Contents, places: Iterable[tuple[int, int]]) -> None:
        """*places* are the old and the new index of each finished item."""
        if old.has_edits or isinstance(self, OneByOne):
            self.earlier = {new: old._first(index) for index, new in places}
            self.has_edits = old.has_edits

    def _first(self, index: int) -> tuple[Contents, int]:
        return self.earlier.get(index) or (self, index)

    def _came(self, index: int) -> int:
        return fingerprint_here(self.items[index])

    def _left(self, index: int) -> set[int]:
        return {self._came(index)}

    def _as_it_came(self, index: int) -> Any:
        return GONE

    def _as_its_loop_left_it(self, index: int) -> Any:
        return GONE

    def are_as_left(self) -> bool:
        """True if it is quick to see that the very objects are as the run left them."""
        return True

    def watch(self, feed: Feed, status: bytearray) -> Feed:
        return feed

    def edited_among(self, indexes: Iterable[int]) -> list[int]:
        return []

    def undo(self, index: int) -> None:
        pass

    def note_left(self, status: bytearray, *, by_its_loop: bool) -> None:
        """Once its loop has ended, and again once the run has."""


class AllAtOnce(Contents):
    """For plain data in memory. Fingerprints are slow, so they wait for a resume to need them."""

    can_change = True

    def __init__(self, items: Any, saved: Saved) -> None:
        self.items = items
        self._before = self._after_loop = self._after_run = saved

    @property
    def shared(self) -> Ids:  # type: ignore[override]
        return self._before.shared

    def _print(self, saved: Saved, index: int) -> int:
        return fingerprint_here(saved.copy_of(self.items[index], whole=True))

    def _came(self, index: int) -> int:
        return self._print(self._before, index)

    def _left(self, index: int) -> set[int]:
        return {self._print(saved, index) for saved in {self._after_loop, self._after_run}}

    def _as_it_came(self, index: int) -> Any:
        is_edited = self.has_edits and self._left(index) != {self._came(index)}
        return self._before.copy_of(self.items[index]) if is_edited else GONE

    def _as_its_loop_left_it(self, index: int) -> Any:
        is_edited = self._after_loop is not self._before
        return self._after_loop.copy_of(self.items[index]) if is_edited else GONE

    def are_as_left(self) -> bool:
        return self._after_run.is_unchanged()

    def edited_among(self, indexes: Iterable[int]) -> list[int]:
        return self._before.edited_among(list(indexes))

    def undo(self, index: int) -> None:
        self._before.restore(self.items[index])

    def note_left(self, status: bytearray, *, by_its_loop: bool) -> None:
        if not self._after_run.is_unchanged():
            self._after_run, self.has_edits = Saved(self.items, bulky=False), True
        if by_its_loop:
            self._after_loop, self.is_noted = self._after_run, True


class OneByOne(Contents):
    """For a stream, and for items that are large or hard to look into. Each is read as it starts.

    *items* may be a dict, which then has only those that are unfinished.
    """

    can_change = True

    def __init__(self, items: Any, *, may_edit: bool, size: int = 0, shared: Ids = ()) -> None:
        self.items, self.shared = items, shared
        self._sharing = Sharing() if may_edit else None
        self._prints = array("Q", bytes(8 * size))
        self._later_prints: dict[int, set[int]] = {}
        self._open: dict[int, Saved] = {}
        self._edits: dict[int, tuple[Saved, Saved]] = {}
        self._most_open = 0

    def copy(self, items: Any) -> Self:
        twin = copy.copy(self)
        twin.items, twin._prints, twin.earlier = items, self._prints[:], dict(self.earlier)
        twin._later_prints, twin._edits = self._later_prints.copy(), self._edits.copy()
        twin._open, twin.is_noted = {}, False
        return twin

    def set_prints(self, prints: Iterable[int]) -> None:
        self._prints = array("Q", prints)

    def _came(self, index: int) -> int:
        return self._prints[index] if index < len(self._prints) else UNKNOWN

    def _left(self, index: int) -> set[int]:
        return self._later_prints.get(index) or {self._came(index)}

    def _as_it_came(self, index: int) -> Any:
        return self._copy_from(0, index)

    def _as_its_loop_left_it(self, index: int) -> Any:
        return self._copy_from(1, index)

    def _copy_from(self, which: int, index: int) -> Any:
        return self._edits[index][which].copy_of(self.item(index)) if index in self._edits else GONE

    def are_as_left(self) -> bool:
        return False

    def watch(self, feed: Feed, status: bytearray) -> Feed:
        # An id says nothing of an object that is not kept.
        read = fingerprint if type(self.items) is dict else fingerprint_here
        prints, sharing = self._prints, self._sharing

        def begin(entry: tuple[int, Any]) -> tuple[int, Any]:
            index = entry[0]
            item = self.items[index]
            if index < len(prints):
                prints[index] = read(item)
                self._forget(index)
            else:
                prints.append(read(item))
            if sharing is not None and type(item) not in IMMUTABLE:
                if len(self._open) > self._most_open:
                    self._close_finished(status)
                self._open[index] = sharing.save(item, self.shared)
            return entry

        return map(begin, feed)  # unlike a generator, several threads may read it

    def _forget(self, index: int) -> None:
        for known in (self.earlier, self._later_prints, self._edits):
            if index in known:
                del known[index]  # type: ignore[union-attr]

    def _close_finished(self, status: bytearray) -> None:
        for index in list(self._open):
            if not UNFINISHED[status[index]] and (before := self._open.pop(index, None)):
                assert self._sharing is not None
                self._sharing.release(before)
                if type(self.items) is not dict:
                    self._note_edits(index, before)
        self._most_open = 2 * len(self._open) + 4

    def _note_edits(self, index: int, before: Saved) -> None:
        item = self.items[index]
        if not before.is_unchanged():
            self._edits[index] = before, Saved([item], before.left_alone)
        if index in self._edits or not before.is_whole or before.left_alone:
            self._note_print(index)

    def _note_print(self, index: int) -> None:
        if (now := fingerprint_here(self.items[index])) not in self.left(index):
            self._later_prints[index] = self._later_prints.get(index, set()) | {now}
            self.has_edits = True

    def edited_among(self, indexes: Iterable[int]) -> list[int]:
        saved = self._open.copy()
        return [index for index in indexes if index in saved and not saved[index].is_unchanged()]

    def undo(self, index: int) -> None:
        if saved := self._open.get(index):
            saved.restore(self.item(index))

    def note_left(self, status: bytearray, *, by_its_loop: bool) -> None:
        self._close_finished(status)
        self.is_noted = True
        if type(self.items) is not dict and not by_its_loop:
            for index in range(min(len(status), len(self.items))):
                if not UNFINISHED[status[index]] and type(self.items[index]) not in IMMUTABLE:
                    self._note_print(index)


def contents_of(items: Any, *, may_edit: bool) -> Contents:
    """Of a list in memory."""
    if type(items) is range or are_scalars(items):
        return Contents(items)
    if (saved := Saved(items, bulky=False)).is_whole:
        return AllAtOnce(items, saved) if saved.has_parts else Contents(items)
    return OneByOne(items, may_edit=may_edit, size=len(items), shared=saved.shared)
