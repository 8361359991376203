"""A flow while it serves."""

from __future__ import annotations

import os
import threading
from collections import Counter, defaultdict
from collections.abc import Callable
from operator import itemgetter
from typing import TYPE_CHECKING, Any, Self

from flownb.errors import DefinitionError
from flownb.triggers.firings import Firings, Report, Served

if TYPE_CHECKING:
    import pandas as pd

    from flownb.triggers.http.listener import Listener

SECONDS_TO_FINISH = 2.0
BEFORE_SERVING: list[Callable[[], None]] = []  # so that a notebook can free its old ports


class Server:
    """Starts a flow's triggers at once. Each firing is one Run, on a thread of the server's.

    *report* is called with each firing's row, and its error or None, as it ends. Raises OSError
    if a port is taken, and DefinitionError if there is nothing to serve.
    """

    def __init__(self, flow: Served, durable: bool = False, report: Report | None = None) -> None:
        for make_room in BEFORE_SERVING:
            make_room()
        self._flow = flow
        self._firings = Firings(flow, durable, report)
        self._listeners: list[Listener] = []
        self._timers: list[threading.Thread] = []
        self._stop_signals: Callable[[], Any] | None = None
        self._first_to_stop = threading.Lock()
        self.urls: dict[str, str] = {}
        """The address of each ``http_server``, by the step's name."""
        try:
            self._start()
        except BaseException:
            self.stop(0)
            raise

    def _start(self) -> None:
        from flownb.steps.triggers import HttpServer, Timer
        from flownb.triggers.timers import start_timer

        flow = self._flow
        triggers = {
            name: step.binding.component
            for name, step in flow.graph.steps.items()
            if step.role == "trigger"
        }
        doors = {name: each for name, each in triggers.items() if isinstance(each, HttpServer)}
        if doors:
            from flownb.triggers.http.listener import listen

            urls: dict[str, str] = {}
            for listener in listen(doors, self._firings):
                self._listeners.append(listener)
                urls |= listener.urls
            self.urls = {name: urls[name] for name in doors}
        if os.environ.get("TINY_NATS_URL"):
            from flownb.remote import listen_for_signals

            self._stop_signals = listen_for_signals(flow.name, self._signal)
        if not triggers and self._stop_signals is None:
            raise DefinitionError(
                f"{flow.name} has no trigger, so there is nothing to serve. Start a chain with "
                "http_server, ticker(seconds), cron(schedule) or signal."
            )
        for name, trigger in triggers.items():
            if isinstance(trigger, Timer):
                self._timers.append(start_timer(name, trigger, self._firings))

    def _signal(self, target: str, message: Any) -> Any:
        shot = self._firings.fire(self._flow.entry_of(target), message)
        if shot.error is None and shot.run is not None:
            if shot.status == "partial":
                from flownb.remote import PartialResult

                raise PartialResult(f"some items of {self._flow.name} failed", shot.run.value)
            return shot.run.value
        stopped = RuntimeError(f"{self._flow.name} was stopped before this signal's run had ended")
        raise shot.error if isinstance(shot.error, Exception) else stopped

    def __repr__(self) -> str:
        state = "stopped" if self._firings.stopping.is_set() else "serving"
        return f"<Server of {self._flow.name}: {state}{f' at {self.url}' if self.url else ''}>"

    @property
    def url(self) -> str | None:
        """The address of the first ``http_server``; None if the flow has none."""
        return next(iter(self.urls.values()), None)

    @property
    def runs(self) -> pd.DataFrame:
        """A row for each of the last 1,000 firings, oldest first."""
        from flownb.tables.firings import firings_table

        self._firings.settle()
        return firings_table(self._firings.rows.copy())

    @property
    def counts(self) -> dict[str, int]:
        """How many firings have ended with each status, since serving began."""
        self._firings.settle()
        return dict(sum(self.counts_by_trigger.values(), Counter()))

    @property
    def counts_by_trigger(self) -> dict[str, Counter[str]]:
        counts = defaultdict[str, Counter[str]](Counter)
        for (trigger, status), count in list(self._firings.counts.items()):
            counts[trigger][status] = count
        return dict(counts)

    @property
    def latest_runs(self) -> list[Any]:
        """While a canvas watches: each trigger's latest good run and failed one, oldest first."""
        return [run for _, run in sorted(self._firings.latest.values(), key=itemgetter(0))]

    @property
    def last_error(self) -> BaseException | None:
        """What the latest failed firing raised. A FlowError has its ``run``."""
        self._firings.settle()
        return self._firings.last_error

    def stop(self, seconds: float = SECONDS_TO_FINISH) -> None:
        """Free the ports, give the firings and their replies *seconds*, and cut the rest."""
        if not self._first_to_stop.acquire(blocking=False):
            return
        self._firings.stopping.set()
        try:
            for listener in self._listeners:
                listener.free_port()
            self._firings.drain(seconds)
        finally:
            if self._stop_signals is not None:
                self._stop_signals()
            for listener in self._listeners:
                listener.close()
            self._firings.settle()
            for timer in self._timers:
                if timer is not threading.current_thread():
                    timer.join(0.1)  # one that is stuck in a step ends when the step returns
            if self._flow.server is self:
                self._flow.server = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
