"""What a step, and each option round it, can know and do besides take a message and return."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from time import perf_counter
from typing import Any, Protocol, TypeVar

from flownb.engine.calls.signals import Emit
from flownb.engine.concurrency.waiting import Cancelled, Stop
from flownb.engine.concurrency.workers import Workers
from flownb.engine.record.counts import Tally
from flownb.engine.record.failure import Failed, Failure, Halt

T = TypeVar("T")
Outlet = Callable[[str, Any, Any], Any]  # port, value, where


class Where(Protocol):
    """Where a message is: in an item of a run, or at a Place."""

    source: str | None  # the step that sent it
    has_enough: bool  # a trial has all its items, so the split that feeds it may end

    @property
    def position(self) -> int | None: ...
    @property
    def total(self) -> int | None: ...
    @property
    def item(self) -> Any: ...
    @property
    def parent(self) -> Any: ...
    @property
    def run_id(self) -> str: ...
    @property
    def shared(self) -> Container[int]: ...
    def key_of(self, visit: int) -> str: ...
    def begin_split(self) -> Callable[[], None] | None: ...


@dataclass
class Place:
    """Where a message is, as plain data, for a step that runs in another process."""

    position: int | None = None
    total: int | None = None
    item: Any = None
    parent: Any = None
    run_id: str = ""
    source: str | None = None
    key: str = ""
    has_enough = False
    shared = ()

    def key_of(self, visit: int) -> str:
        return self.key

    def begin_split(self) -> None:
        return None


class Tools:
    """All that an option has of its run. Calls are shared by runs, so they keep nothing else."""

    __slots__ = (
        "_own",
        "gates",
        "halted",
        "hidden",
        "listener",
        "memories",
        "on_halt",
        "once",
        "sampled",
        "sent_place",
        "stop",
        "tally",
        "workers",
    )

    def __init__(self, stop: Stop, workers: Workers, tally: Tally) -> None:
        self.stop, self.workers, self.tally = stop, workers, tally
        self.once: dict[str, Any] = defaultdict(dict)  # each step's outcomes, through all resumes
        self.memories: dict[tuple[str, str, str], Any] = {}  # by option, step and port
        self.listener: Callable[[str, int, Any, dict[str, Any]], None] | None = None
        self.gates: dict[Any, Any] = {}  # by step, or by step and service
        self.hidden: dict[int, Sequence[Any]] = {}  # by step, the fields that it is not given
        self.sampled: Callable[[str, Callable[[Any], Any], Any], Any] | None = None  # if watched
        self.halted: Halt | None = None
        self.on_halt: Callable[[], None] | None = None
        self.sent_place: set[int] = set()  # the steps whose module was told where their items are
        self._own: dict[Any, Any] = {}

    @classmethod
    def for_lone_calls(cls) -> Tools:
        """For steps that are called outside any run, each as step 0."""
        return cls(stop := Stop(), Workers(stop), Tally(1))

    def own(self, make: Callable[[], T]) -> T:
        """What *make* gave the first time in this run."""
        try:
            return self._own[make]  # type: ignore[no-any-return]
        except KeyError:
            return self._own.setdefault(make, make())  # type: ignore[no-any-return]

    def halt(self, step: str, why: str, cause: BaseException | None = None) -> bool:
        """Have the run start no new item. False if there is no run."""
        if self.on_halt is None:
            return False
        self.halted = self.halted or Halt(step, why, cause)
        self.on_halt()
        return True

    def tell(self, event: str, step: int, at: Any, **details: Any) -> None:
        if self.listener is not None:
            self.listener(event, step, at, details)


class Context:
    """Given to a parameter annotated ``flownb.Context``, and to a component's ``handle``."""

    attempt = 1
    """Which try this is, from 1."""
    # The rest of these belong to the engine.
    sent = 0
    saw_stop = False
    expired = False  # this try has timed out
    passing: Failure | None = None  # a downstream failure on its way up through the step
    origin: Context | None = None
    own_counts: dict[str, float] | None = None  # for a call whose run is elsewhere
    downstream = 0.0  # the seconds that it has spent sending
    stand_ins: Mapping[int, Any] = {}  # the copies that this try works on, by their originals' ids
    in_journal: tuple[bytes, bool] | None = None  # its key there, and if that is its first use
    place_was_sent = False  # to a module, whose step may have read any of it

    def __init__(self, at: Where, step: int, visit: int, outlet: Outlet, tools: Tools) -> None:
        self.at = at
        self.source = at.source
        """The name of the step that sent the message."""
        self.step = step
        self.visit = visit
        self.outlet = outlet
        self.tools = tools

    @property
    def index(self) -> int | None:
        """The item's position in the innermost loop; None outside any loop."""
        return self.at.position

    @property
    def total(self) -> int | None:
        """The number of items in the innermost loop; None while unknown."""
        return self.at.total

    @property
    def item(self) -> Any:
        """The innermost loop's item."""
        item = self.at.item
        return self.stand_ins.get(id(item), item)

    @property
    def parent(self) -> Any:
        """The enclosing loop's item; in an outermost loop, the message that entered it."""
        return self.at.parent

    @property
    def run_id(self) -> str:
        """The same through every resume of a run."""
        return self.at.run_id

    @property
    def meta(self) -> dict[str, Any]:
        """What an expression sees as ``$meta``."""
        return meta_of(self.run_id, self.index, self.total)

    @property
    def key(self) -> str:
        """An idempotency key: the same for each try and each resume of this work, and no other."""
        return self.at.key_of(self.visit)

    @property
    def cancelled(self) -> bool:
        """True once the run is interrupted or this try has timed out. Long work should give up."""
        self.saw_stop = self.tools.stop.requested
        return self.saw_stop or self.expired or bool(self.origin and self.origin.cancelled)

    def emit(self, port: str, value: Any) -> Any:
        """Send *value* on *port*, and return the downstream result or raise its exception."""
        try:
            return self.send(port, value)
        except Failed as failed:
            self.passing = failed.failure
        except (Cancelled, KeyboardInterrupt):
            self.saw_stop = self.tools.stop.requested
            raise
        raise self.passing.error

    def sleep(self, seconds: float) -> None:
        """Wait, until an interrupt at most. Among async steps this holds no thread."""
        if not 0 <= seconds < math.inf:
            raise ValueError(f"cannot wait for {seconds} seconds")
        try:
            self.tools.stop.sleep(seconds)
        except Cancelled:
            self.saw_stop = True
            raise

    def wait_for_others(self, seconds: float) -> None:
        """While another call works on the same key."""
        self.tools.stop.sleep(seconds)

    def send(self, port: str, value: Any) -> Any:
        if self.expired or self.tools.stop.requested:
            raise Cancelled
        if port != "_control":
            self.sent += 1
        started = perf_counter()
        try:
            return self.outlet(port, value, self.at)
        finally:
            self.downstream += perf_counter() - started

    def through(self, send: Callable[[str, Any], Any]) -> Context:
        """A context for the same work, whose messages go to *send*."""

        def outlet(port: str, value: Any, _: Where) -> Any:
            return send(port, value)

        inner = Context(self.at, self.step, self.visit, outlet, self.tools)
        inner.source, inner.attempt, inner.origin = self.source, self.attempt, self
        inner.stand_ins, inner.own_counts = self.stand_ins, self.own_counts
        return inner

    def noting(self, sent: list[Emit], copy: Callable[[Any], Any] = lambda same: same) -> Context:
        """A context for the same work, that also adds each message to *sent*."""

        def note(port: str, value: Any) -> Any:
            sent.append(Emit(port, copy(value)))
            return self.send(port, value)

        return self.through(note)

    @property
    def counted(self) -> dict[str, float]:
        """What ``flownb.count`` adds to."""
        return self.tools.tally.counted[self.step] if self.own_counts is None else self.own_counts

    def note_place_was_sent(self) -> None:
        self.place_was_sent = True
        self.tools.sent_place.add(self.step)
        if self.origin is not None:
            self.origin.note_place_was_sent()

    def replay(self, sent: Iterable[Emit]) -> None:
        for entry in sent:
            self.send(entry.port, entry.value)

    def place(self) -> Place:
        return Place(
            self.index, self.total, self.item, self.parent, self.run_id, self.source, self.key
        )


# A step's work, with the options put round it so far.
Call = Callable[[Any, Context], Any]


def meta_of(run_id: str, index: int | None, total: int | None) -> dict[str, Any]:
    return {
        "workflowRunId": run_id,
        "totalChunks": total,
        "currentChunk": index,
        "currentIndex": index,
    }
