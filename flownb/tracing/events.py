"""Calls the user's callbacks with what happens in a run."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from time import perf_counter
from typing import Any

from flownb.engine import Failed, ItemRun, RunRecord, Send, Stop
from flownb.graph.model import Step
from flownb.masking import mask_text
from flownb.tracing.observer import Observer, place_of

EVENTS = ("start", "hop", "retry", "drop", "duplicate", "error", "end")
_SEEN_ONLY_HOP_BY_HOP = frozenset({"hop", "drop", "error"})  # fused steps just count these


@dataclass(slots=True)
class Event:
    """Something that happened in a run. A field that does not apply to it is None."""

    name: str
    flow: str
    run_id: str
    step: str | None = None
    index: int | None = None  # of the item in the innermost loop
    parent: tuple[int, ...] = ()  # the indexes of the items around it
    error: BaseException | None = None
    attempts: int | None = None  # the tries made so far
    seconds: float | None = None  # that a hop or the run took, or that a retry waits
    key: Any = None  # of a duplicate
    status: str | None = None  # of the run that has ended

    def __repr__(self) -> str:
        values = {name: getattr(self, name) for name in self.__slots__[1:]}
        shown = [f"{name}={value!r}" for name, value in values.items() if value not in (None, ())]
        return mask_text(f"Event({self.name!r}, {', '.join(shown)})")


Listener = tuple[str, Callable[[Event], object]]


class Listeners(Observer):
    """The callbacks of one run. One that raises is logged, once, and changes nothing in the run."""

    def __init__(self, flow_name: str, listeners: Sequence[Listener]) -> None:
        super().__init__(flow_name)
        self._callbacks: dict[str, list[Callable[[Event], object]]] = {}
        for event, callback in listeners:
            self._callbacks.setdefault(event, []).append(callback)
        self.watches_hops = not _SEEN_ONLY_HOP_BY_HOP.isdisjoint(self._callbacks)
        self._have_raised: set[int] = set()

    @contextlib.contextmanager
    def around_run(self, record: RunRecord, stop: Stop) -> Iterator[None]:
        self._run_id, self._stop = record.id, stop
        self._call(Event("start", self.flow_name, record.id))
        try:
            yield
        finally:
            end = Event("end", self.flow_name, record.id, status=record.status)
            end.seconds = record.seconds
            if failure := record.failure:
                end.step, end.index, end.parent = failure.step, failure.index, failure.parent
                end.error, end.attempts = failure.error, failure.attempts
            self._call(end)

    def wrap_hop(self, step: Step, receive: Send) -> Send:
        wants_hops = "hop" in self._callbacks
        if not wants_hops and "error" not in self._callbacks:
            return receive

        def observed(message: Any, at: ItemRun) -> Any:
            started, error = perf_counter(), None
            try:
                answer = receive(message, at)
            except Failed as failed:
                error = failed.failure.error
                self.hop_failed(step.name, at, failed.failure)
                if wants_hops:
                    self.tell(
                        "hop", step.name, at, {"wait": perf_counter() - started, "error": error}
                    )
                raise
            if wants_hops:
                self.tell("hop", step.name, at, {"wait": perf_counter() - started})
            return answer

        return observed

    def tell(self, name: str, step: str, at: ItemRun | None, details: dict[str, Any]) -> None:
        if name in self._callbacks and not self._stop.abandoned:
            event = Event(name, self.flow_name, self._run_id, step, *place_of(at))
            event.error, event.key = details.get("error"), details.get("key")
            event.attempts = details.get("attempts", details.get("attempt"))
            event.seconds = details.get("wait")
            self._call(event)

    def _call(self, event: Event) -> None:
        for callback in self._callbacks.get(event.name, ()):
            try:
                callback(event)
            except Exception as error:
                if id(callback) not in self._have_raised:
                    self._have_raised.add(id(callback))
                    logging.getLogger("flownb").error(
                        "A callback for %r of %s raised %s. The run goes on.",
                        event.name,
                        self.flow_name,
                        mask_text(repr(error)),
                    )
