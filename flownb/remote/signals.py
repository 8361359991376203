"""Lets a served flow take signals over NATS."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

from flownb.remote import environment, wire
from flownb.remote.background import start
from flownb.remote.errors import ModuleRefusal, PartialResult
from flownb.remote.service import Service
from flownb.remote.traces import within_context
from flownb.remote.wire import Hop, Packet

STOP_SECONDS = 5  # for a served flow's signals in hand to be answered


class _Signals(Service):
    def __init__(self, flow_name: str, send: Callable[[str, Any], Any]) -> None:
        super().__init__(environment.wire_name(flow_name))
        self._send = send

    def answer(self, hop: Hop, request: Packet) -> Packet:
        if not hop.is_signal:
            raise ModuleRefusal(
                f"{self.module} is a served flow, not a module: it takes only x-from: signal"
            )
        target = f"{hop.name}.{hop.port}" if hop.port else hop.name
        try:
            value = within_context(
                self.module, hop, request.headers, self._send, target, hop.message
            )
        except PartialResult as partial:
            return Packet(wire.pack_failure(partial).headers, self.json(hop, partial.value))
        return wire.pack_value(self.json(hop, value))


def listen_for_signals(
    flow_name: str, send: Callable[[str, Any], Any]
) -> Callable[[], None] | None:
    """Call ``send("step.port", message)`` for each signal that NATS brings for the flow.

    Returns the function that stops it, or None if TINY_NATS_URL is not set. Raises ModuleError
    if the server cannot be reached.
    """
    if (url := environment.nats_url()) is None:
        return None
    environment.require("nats")
    from flownb.remote.over_nats.replica import Replica

    replica = Replica(url, _Signals(flow_name, send), lambda news: None, takes_stored_hops=False)
    start(replica.start()).result()

    def stop() -> None:
        with contextlib.suppress(TimeoutError):  # what is still running is answered when it ends
            start(replica.stop()).result(STOP_SECONDS)

    return stop
