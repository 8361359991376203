"""What every source of items does."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol, cast

from flownb.engine.concurrency.waiting import Stop
from flownb.engine.concurrency.workers import Workers
from flownb.engine.record.loops import LoopRecord, SourceFacts
from flownb.engine.record.status import PENDING
from flownb.identity.values import IMMUTABLE, UNKNOWN, fingerprint, is_same

Feed = Iterator[tuple[int, Any]]
_GONE = object()


class CannotResume(Exception):
    """Going on could pair an old result with a different input."""


class Reading(NamedTuple):
    """How a loop reads its source."""

    text: str  # the source as written, or "" for what arrives
    limit: int | None
    keeps_inputs: bool
    inner: bool


class Taker(Protocol):
    """The run of a loop, as far as its source goes."""

    record: LoopRecord
    halted: bool
    stops: bool  # at the first failed item

    @property
    def stop(self) -> Stop: ...
    @property
    def workers(self) -> Workers: ...
    def fail_unreadable(self, index: int, error: Exception, text: str) -> None: ...


class Source(SourceFacts):
    """The items of one run of a loop."""

    any_thread_may_read = True
    error: Exception | None = None  # what ended it early
    # A step may edit its item in place, which is no change to the source. So an item made afresh
    # is compared with the old one as it came, and the very same object with how the run left it.
    as_they_came: Sequence[int] = ()
    as_left: Sequence[int] = ()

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

    def take_over(self, record: LoopRecord, loop: Taker) -> tuple[list[int], int]:
        """Compare with the source of an earlier *record*, changing nothing in it.

        Gives the indexes whose items differ, and how many of the old indexes still exist.
        """
        raise NotImplementedError

    def adopt(self, record: LoopRecord) -> None:
        """Fit the record that was taken over to this source."""

    def feed(self, loop: Taker) -> Feed:
        """The pending items with their indexes."""
        raise NotImplementedError

    def close(self) -> None:
        """The loop has ended."""

    def let_go(self, record: LoopRecord) -> None:
        """Every item has finished, and the run must stay small."""

    def old_item(self, record: LoopRecord, index: int) -> Any:
        inputs = record.inputs
        return inputs.get(index, _GONE) if type(inputs) is dict else inputs[index]

    def still_has(self, record: LoopRecord, index: int, item: Any) -> bool:
        """Whether *item* is what this source gave at *index*."""
        old = self.old_item(record, index)
        if old is item:
            if type(item) in IMMUTABLE or index >= len(self.as_left):
                return True
            return self.as_left[index] in (UNKNOWN, fingerprint(item))
        if index < len(self.as_they_came):
            return self.as_they_came[index] == fingerprint(item)
        return old is not _GONE and is_same(old, item)


def pending_indexes(status: bytearray) -> Iterator[int]:
    index = -1
    while (index := status.find(PENDING, index + 1)) >= 0:
        yield index


def source_in(record: LoopRecord) -> Source:
    """Of a loop that has run in this process."""
    return cast(Source, record.source)
