"""A served flow's runs: those going on now, and a short row for each recent one."""

from __future__ import annotations

import os
import threading
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from time import perf_counter
from typing import Any, Protocol

from flownb.engine import GRACE_SECONDS, Execution, RunRecord, describe
from flownb.errors import FlowError
from flownb.graph.model import Graph
from flownb.masking import mask_text

ROWS_KEPT = 1000
LONGEST_ERROR = 500
SECONDS_TO_SETTLE = 5


class ServedRun(Protocol):
    record: RunRecord

    @property
    def execution(self) -> Execution: ...
    @property
    def value(self) -> Any: ...
    def error(self) -> BaseException | None: ...


class Served(Protocol):
    """A flow, as far as serving goes."""

    name: str
    server: Any
    watchers: list[Callable[[], None]]

    @property
    def graph(self) -> Graph: ...
    def entry_of(self, target: str) -> tuple[str, str]: ...
    def prepare(self, message: Any, *, durable: bool, entry: tuple[str, str]) -> ServedRun: ...


class Outgoing(Protocol):
    """A firing's reply, from when its run has ended."""

    def is_over(self) -> bool: ...
    def wait(self) -> bool: ...


@dataclass(slots=True)
class Firing:
    """One row of ``server.runs``. It holds none of the run's data."""

    id: str
    trigger: str
    started: datetime
    seconds: float | None = None
    status: str = "running"
    http_status: int | None = None
    error: str | None = None


Report = Callable[[Firing, BaseException | None], None]


class Stopping(Exception):
    """The server takes no more work."""


class Shot:
    """One firing while it lasts. Leaving its ``with`` block completes its row."""

    run: ServedRun | None = None  # None if it could not start, or only the reply is left
    error: BaseException | None = None
    reply: Outgoing | None = None
    _final_status: str | None = None

    def __init__(self, firings: Firings, entry: tuple[str, str], message: Any) -> None:
        self._firings = firings
        self._began = perf_counter()
        self.thread = threading.get_ident()
        self.row = Firing("", entry[0], datetime.now(UTC))
        firings.admit(self)
        try:
            self.run = firings.flow.prepare(message, durable=firings.durable, entry=entry)
            self.row.id = self.run.record.id
        except Exception as error:
            self.error, self.row.id = error, os.urandom(8).hex()
        firings.rows.append(self.row)

    def execute(self) -> None:
        """Returns however the run ends."""
        if self.run is not None:
            self.run.execution.run()
            self.error = self.run.error()
            if self._firings.flow.watchers:
                trigger, has_failed = self.row.trigger, self.status in ("failed", "partial")
                self._firings.latest[trigger, has_failed] = self._began, self.run

    def wait_for_reply(self) -> None:
        """The run is let go first, so that slow clients keep no results in memory."""
        self._final_status, self.run = self.status, None
        is_cut = self.reply is not None and not self.reply.wait()
        if is_cut and self._final_status in ("ok", "partial"):
            why = "the server stopped" if self._firings.stopping.is_set() else "the client left"
            self._final_status, self.row.error = "cut", f"{why} before the reply had been sent"

    @property
    def status(self) -> str:
        """The run's, except that any error but an interrupt is a failure: a step's exit, too."""
        if self._final_status is not None:
            return self._final_status
        if isinstance(self.error, KeyboardInterrupt):
            return "cancelled"
        return "failed" if self.error or self.run is None else self.run.record.status

    def __enter__(self) -> Shot:
        return self

    def __exit__(self, *_: object) -> None:
        row, status = self.row, self.status
        error = self.error if status == "failed" else None
        if error is not None:
            named = "" if isinstance(error, FlowError) else f"{type(error).__name__}: "
            row.error = mask_text(named + describe(error).partition("\n")[0])[:LONGEST_ERROR]
        row.seconds, row.status = perf_counter() - self._began, status
        self._firings.release(self, error)


class Firings:
    last_error: BaseException | None = None

    def __init__(self, flow: Served, durable: bool, report: Report | None) -> None:
        self.flow, self.durable, self._report = flow, durable, report
        self.rows: deque[Firing] = deque(maxlen=ROWS_KEPT)
        self.counts: Counter[tuple[str, str]] = Counter()  # by trigger and status
        # For a canvas: when each trigger's latest good run and latest failed one began, and those.
        self.latest: dict[tuple[str, bool], tuple[float, Any]] = {}
        self.stopping = threading.Event()
        self._going: set[Shot] = set()
        self._lock = threading.Lock()
        self._changed = threading.Condition(self._lock)

    def fire(self, entry: tuple[str, str], message: Any) -> Shot:
        """One whole firing, on this thread. Raises Stopping, and nothing else."""
        with Shot(self, entry, message) as shot:
            shot.execute()
        return shot

    def admit(self, shot: Shot) -> None:
        with self._lock:
            if self.stopping.is_set():
                raise Stopping(f"{self.flow.name} has stopped serving")
            self._going.add(shot)

    def release(self, shot: Shot, error: BaseException | None) -> None:
        if error is not None:
            self.last_error = error
        try:
            if self._report is not None:
                self._report(shot.row, error)
        finally:
            with self._lock:
                self._going.discard(shot)
                self.counts[shot.row.trigger, shot.row.status] += 1
                self._changed.notify_all()

    def settle(self) -> None:
        """A client may have its reply a moment before the row is complete. Wait for those rows."""
        over = [shot for shot in self._others() if shot.reply and shot.reply.is_over()]
        with self._changed:
            self._changed.wait_for(lambda: self._going.isdisjoint(over), SECONDS_TO_SETTLE)

    def drain(self, seconds: float) -> None:
        """Give the runs and their replies that long to finish, and then interrupt the runs."""
        try:
            self._wait_until_none(self._others, seconds)
        finally:
            for execution in self._executions():
                execution.stop.request()
            self._wait_until_none(self._running, GRACE_SECONDS + 0.2)
            for execution in self._executions():
                execution.finish()
            for shot in self._running():
                shot.row.status = "cancelled"

    def _others(self) -> list[Shot]:
        """A step may stop its own server, and its run then goes on to its end."""
        return [shot for shot in list(self._going) if shot.thread != threading.get_ident()]

    def _running(self) -> list[Shot]:
        return [shot for shot in self._others() if shot.reply is None]

    def _executions(self) -> list[Execution]:
        return [run.execution for shot in self._running() if (run := shot.run)]

    def _wait_until_none(self, shots: Callable[[], list[Shot]], seconds: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not shots(), seconds)
