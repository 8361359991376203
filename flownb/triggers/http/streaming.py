"""Sends a loop's collected results as a JSON array that grows while the loop runs."""

from __future__ import annotations

import threading
from collections.abc import Callable
from time import perf_counter
from typing import Any
from wsgiref.types import StartResponse

from waitress.channel import ClientDisconnected

from flownb.engine import Execution, Follower
from flownb.files.writing import encode_json
from flownb.graph.model import END, Graph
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

    def __init__(self, execution: Execution, loop: str, start_response: StartResponse) -> None:
        self._execution, self._loop, self._start_response = execution, loop, start_response
        self._lock = threading.Lock()
        self._follower: Follower | None = None
        self._write: Callable[[bytes], object] | None = None
        self._is_over = False
        self.error: Exception | None = None  # of a result that JSON cannot hold

    def pump(self) -> None:
        with self._lock:
            if self._is_over or perf_counter() - self._execution.record.started < HOLD_SECONDS:
                return
            self._follower = self._follower or Follower(self._execution.record, self._loop)
            try:
                self._send(self._follower.settled())
            except ClientDisconnected:
                self._is_over = True
                self._execution.stop.request()

    def end(self) -> bool:
        """Stop pumping. Says whether the reply has begun."""
        with self._lock:
            self._is_over = True
            return self._write is not None

    def send_rest(self) -> None:
        assert self._follower is not None
        self._send(self._follower.rest())

    def close(self, trouble: dict[str, Any] | None) -> None:
        """After *trouble* the array and the reply stay unfinished, so neither passes for whole."""
        assert self._write is not None
        if trouble is None:
            self._write(b"]")
        else:
            self._write(b"\n" + encode_json(trouble) + b"\n")
            raise ClientDisconnected  # the one way to have the connection dropped with no log

    def _send(self, results: list[Any]) -> None:
        if not results or self.error is not None:
            return
        try:
            elements = encode_json(results)[1:-1]
        except Exception as error:  # a result's own serializer may raise anything
            self.error = error
            return
        if self._write is None:
            headers = [("Content-Type", JSON), NO_SNIFFING, ("X-Run-Id", self._execution.record.id)]
            self._write = self._start_response("200 OK", headers)
            self._write(b"[" + elements)
        else:
            self._write(b"," + elements)
