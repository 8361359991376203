"""What every source of items does."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol, cast

from flownb.engine.concurrency.waiting import Stop
from flownb.engine.concurrency.workers import Workers
from flownb.engine.record.loops import LoopRecord, SourceFacts
from flownb.engine.record.run import RunRecord
from flownb.engine.record.status import PENDING, UNFINISHED
from flownb.engine.sources.contents import GONE, Contents, Feed
from flownb.engine.sources.matching import Places, match
from flownb.engine.values.containers import can_change
from flownb.engine.values.edits import make_like
from flownb.engine.values.saved import fingerprint_here
from flownb.identity.values import UNKNOWN


class Found(NamedTuple):
    """What a resume has found in a source."""

    size: int  # how many of its items are known so far
    places: Places | None  # None if it is the same source, and each item is where it was
    items: Any = ()  # those, by their indexes, if it has them
    mended: Sequence[int] = ()  # the old indexes of unfinished items that the user has edited


class Reading(NamedTuple):
    """How a loop reads its source."""

    text: str  # the source as written, or "" for what arrives
    limit: int | None
    keeps_inputs: bool
    inner: bool
    may_edit: bool = False  # a step that its items can come to


class Taker(Protocol):
    """The run of a loop, as far as its source goes."""

    record: LoopRecord
    halted: bool
    parallel: int
    stops: bool  # at the first failed item

    @property
    def stop(self) -> Stop: ...
    @property
    def workers(self) -> Workers: ...
    @property
    def whole_run(self) -> RunRecord: ...
    def fail_unreadable(self, index: int, error: Exception, text: str) -> None: ...


class Source(SourceFacts):
    """The items of one run of a loop."""

    any_thread_may_read = True
    error: Exception | None = None  # what ended it early
    contents = Contents(())
    columns: Sequence[Any] | None = None  # of a table

    def __init__(self, origin: Any, reading: Reading) -> None:
        self.origin = origin
        self.reading = reading
        self.keeps_inputs = reading.keeps_inputs

    def start(self, record: LoopRecord) -> None:
        """Give a new record its status, inputs and outputs."""
        raise NotImplementedError

    def can_go_on(self, record: LoopRecord) -> bool:
        """Whether a resume can use the same origin, with no need to evaluate the source again."""
        return True

    def leave_out(self, columns: Sequence[Any]) -> None:
        """Of a table, before it starts."""

    def take_over(self, record: LoopRecord, loop: Taker, *, by_position: bool) -> Found:
        """Look for the items of an earlier *record*, changing nothing in it."""
        raise NotImplementedError

    def adopt(self, record: LoopRecord, places: Places) -> None:
        """The record's items have moved to their *places*, and it still has its old source."""

    def feed(self, loop: Taker) -> Feed:
        """The pending items with their indexes."""
        raise NotImplementedError

    def close(self) -> None:
        """The loop has ended."""

    def let_go(self, record: LoopRecord) -> None:
        """Every item has finished, and the run must stay small."""

    def _matched(self, record: LoopRecord, items: Sequence[Any], *, by_position: bool) -> Found:
        old = source_in(record).contents
        are_as_left = old.can_change and old.are_as_left()
        now: dict[int, int] = {}
        places: Places = {}
        mended = []
        # The very same object is that item, whatever another one's content is.
        own = {id(old.item(index)): index for index in range(record.begun * old.can_change)}
        for place, item in enumerate(items):
            index = own.pop(id(item), None) if own and can_change([type(item)]) else None
            if index is None or (by_position and index != place):
                now[place] = fingerprint_here(item)
            elif are_as_left or {UNKNOWN, fingerprint_here(item)} & old.left(index):
                places[index] = place
            elif UNFINISHED[record.status[index]] and fingerprint_here(item) != old.came(index):
                mended.append((index, place))
            else:
                now[place] = fingerprint_here(item)
        places.update(mended)
        rest = [index for index in range(record.begun) if index not in places]
        left = old.left if old.has_edits else None
        places |= match(rest, old.came, left, now, by_position=by_position)
        return Found(len(items), places, items, [index for index, _ in mended])

    def _bring_in_line(self, record: LoopRecord, places: Places, items: Any) -> None:
        """A finished item has its steps' edits, and one that is run again has none."""
        old = source_in(record).contents
        for index, place in places.items() if old.can_change or old.has_edits else ():
            item = items.get(place, GONE) if type(items) is dict else items[place]
            if item is GONE:
                continue
            if UNFINISHED[record.status[place]]:
                model = old.as_it_came(index)
                if model is not GONE and fingerprint_here(item) in old.left(index):
                    record.detach(place)
                    make_like(item, model)
                continue
            is_new = item is not old.item(index)
            if old.has_edits and (is_new or record.parent):  # the item around it may be undone
                model = old.as_its_loop_left_it(index)
                if model is not GONE and fingerprint_here(item) == old.came(index):
                    make_like(item, model)
            output = record.outputs[place] if type(record.outputs) is list else None
            if id(output) in record.copies_of_items:
                record.outputs[place] = make_like(item, output)
            elif is_new and output is not None and output is old.item(index):
                record.outputs[place] = item

    @staticmethod
    def _finished(record: LoopRecord, places: Places) -> Iterator[tuple[int, int]]:
        return (pair for pair in places.items() if not UNFINISHED[record.status[pair[1]]])


def pending_indexes(status: bytearray) -> Iterator[int]:
    index = -1
    while (index := status.find(PENDING, index + 1)) >= 0:
        yield index


def source_in(record: LoopRecord) -> Source:
    """Of a loop that has run in this process."""
    return cast(Source, record.source)
