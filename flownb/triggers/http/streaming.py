"""Sends a loop's collected results as a JSON array that grows while the loop runs."""

from __future__ import annotations

import threading
from time import perf_counter
from typing import Any

from flownb.engine import Execution, Follower
from flownb.files.writing import encode_json
from flownb.graph.model import END, Graph
from flownb.triggers.http.delivery import Delivery
from flownb.triggers.http.replies import JSON, NO_SNIFFING

# The status goes out with the first byte, so a run that ends by then can still answer with 500.
HOLD_SECONDS = 1.0


def loop_of_reply(graph: Graph, trigger: str) -> str | None:
    """The loop whose ``collect`` is sure to be the whole reply, if there is one."""
    reached = {trigger, *graph.downstream(trigger)}
    exits = [
        wire
        for wire in graph.wires
        if wire.target == END
        and wire.source in reached
        and graph.scope_of_port(wire.source, wire.source_port) is None
    ]
    if len(exits) != 1 or (last := graph.steps[exits[0].source]).role != "collect":
        return None
    loop = graph.closes[last.name]
    leading = (graph.upstream(loop) & reached) | {loop}
    ways_in = [wire for wire in graph.wires if wire.source in leading and wire.target in leading]
    runs_once = len(ways_in) == len(leading) - 1 and not any(
        graph.steps[name].splits or graph.scopes[name] for name in leading - {loop}
    )
    return loop if runs_once and not (last.binding.options or exits[0].options) else None


class Stream:
    """``pump`` is called from another thread while the run lasts, and then ``end`` from its own."""

    def __init__(self, execution: Execution, loop: str, delivery: Delivery) -> None:
        self._execution, self._loop, self._delivery = execution, loop, delivery
        self._lock = threading.Lock()
        self._follower: Follower | None = None
        self._is_over = False
        self.error: Exception | None = None  # of a result that JSON cannot hold

    def pump(self) -> None:
        with self._lock:
            if self._is_over or perf_counter() - self._execution.record.started < HOLD_SECONDS:
                return
            self._follower = self._follower or Follower(self._execution.record, self._loop)
            if not self._send(self._follower.settled()):
                self._is_over = True
                self._execution.stop.request()

    def end(self) -> None:
        """Stop pumping. If the reply has begun, send the results that are left."""
        with self._lock:
            self._is_over = True
        if self._follower is not None and self._delivery.has_begun:
            self._send(self._follower.rest())

    def _send(self, results: list[Any]) -> bool:
        """False if the client has left."""
        if not results or self.error is not None:
            return True
        try:
            elements = encode_json(results)[1:-1]
        except Exception as error:  # a result's own serializer may raise anything
            self.error = error
            return True
        if self._delivery.has_begun:
            return self._delivery.write(b"," + elements)
        headers = [("Content-Type", JSON), NO_SNIFFING, ("X-Run-Id", self._execution.record.id)]
        self._delivery.begin("200 OK", headers)
        return self._delivery.write(b"[" + elements)


def close_stream(delivery: Delivery, trouble: dict[str, Any] | None) -> None:
    """After *trouble* the array and the reply stay unfinished, so neither passes for whole."""
    if trouble is None:
        delivery.end(b"]")
    else:
        delivery.end(b"\n" + encode_json(trouble) + b"\n", break_off=True)
