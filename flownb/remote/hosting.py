"""The receiver's side: runs a module's steps for the hops that come."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from time import monotonic
from typing import Any

from flownb.engine import DROP, NOTHING, Context, Emit, Permanent, Place, in_fiber
from flownb.files.reading.json_values import decode
from flownb.graph.model import CONTROL_PORT, SETTINGS_PORT
from flownb.remote import wire
from flownb.remote.errors import ContextWanted, ModuleRefusal, too_large
from flownb.remote.offers import Compiled, Offers
from flownb.remote.reports import is_invalid_input
from flownb.remote.service import Done, Service
from flownb.remote.traces import within_context
from flownb.remote.wire import Hop, Packet, Whereabouts

HOSTED: dict[str, Host] = {}  # the modules that this process serves
_NOWHERE = Place()


class _SentPlace(Place):
    """A place whose item and parent are decoded if the step reads them."""

    _sent: Whereabouts

    def __init__(self, sent: Whereabouts) -> None:
        known = {name: getattr(sent, name) for name in ("total", "run_id", "source", "key")}
        vars(self).update(known, position=sent.index, _sent=sent)

    def _read(self, name: str) -> Any:
        if name in self._sent.withheld:
            raise ModuleRefusal(
                f"ctx.{name} was not sent to the module, as it {self._sent.withheld[name]}. "
                "Put what the step needs in its message, with map=."
            )
        return decode(bytes(getattr(self._sent, name)))

    item = property(lambda self: self._read("item"))
    parent = property(lambda self: self._read("parent"))


class _Recording:
    """What a step sends, encoded at that moment."""

    def __init__(self, host: Host, hop: Hop, compiled: Compiled) -> None:
        self.sent: list[tuple[str, bytes]] = []
        self._host, self._hop, self._step = host, hop, compiled.step
        self._size = 0

    def encode(self, port: str, value: Any) -> tuple[str, bytes]:
        host, what = self._host, f"the result of {self._hop.name}"
        if port != "error" or isinstance(value, Exception):
            self._step.binding.check_port(self._step.name, port, value)
        data = host.json(self._hop, value)
        self._size += len(data) + len(port)
        if self._size > host.size_limit:  # else an endless generator would fill the memory
            self.sent.clear()
            raise too_large(host.module, what, self._size, host.size_limit)
        return port, data

    def send(self, port: str, value: Any, _: Any) -> None:
        self.sent.append(self.encode(port, value))


class Host(Service):
    def __init__(self, module: str, names: Mapping[str, Any]) -> None:
        super().__init__(module)
        self.offers = Offers(module, names)
        self.has_system_ports = self.offers.has_components

    def changed_settings(self) -> list[tuple[str, str, dict[str, Any]]]:
        return self.offers.changed_settings()

    def submit(self, request: Packet, done: Done) -> None:
        if self.offers.awaiting and self.offers.is_async(request.headers.get(wire.TO, "")):
            self.offers.tools.workers.in_fiber(self._reply, request, done, monotonic())
        else:
            super().submit(request, done)

    def answer(self, hop: Hop, request: Packet) -> Packet:
        headers, is_from_a_flow = request.headers, wire.is_from_a_flow(request)
        if hop.port == SETTINGS_PORT:
            self.offers.configure(hop)
            return wire.pack_value(b"null")
        compiled = self.offers.compiled(hop)
        if compiled.takes_context and hop.place is None:
            if is_from_a_flow:
                raise ContextWanted(f"module {self.module}: {hop.name} takes a Context")
            fresh = os.urandom(16).hex()
            hop.place = Whereabouts(headers.get(wire.RUN, fresh), headers.get(wire.KEY, fresh))
        recording = _Recording(self, hop, compiled)
        place = _SentPlace(hop.place) if hop.place else _NOWHERE
        ctx = Context(place, 0, 0, recording.send, self.offers.tools)
        ctx.attempt = hop.place.attempt if hop.place else 1
        ctx.own_counts = {}
        try:
            result = within_context(self.module, hop, headers, compiled.call, hop.message, ctx)
            reply = self._reply_of(hop, result, recording, is_from_a_flow)
        except Exception as error:
            reply = wire.pack_failure(error, recording.sent if is_from_a_flow else ())
        if ctx.own_counts:
            reply.headers[wire.COUNTED] = json.dumps(ctx.own_counts)
        return reply

    def _reply_of(
        self, hop: Hop, result: Any, recording: _Recording, is_for_a_flow: bool
    ) -> Packet:
        sent = recording.sent
        if type(result) is not Emit and not sent:
            return wire.pack_value(self.json(hop, result))
        last = None
        if result is not DROP and result is not NOTHING and hop.port != CONTROL_PORT:
            port, value = (result.port, result.value) if type(result) is Emit else ("out", result)
            last = recording.encode(port, value)
        if is_for_a_flow:
            return wire.pack_outcome(sent, last, result is DROP)
        # Any other sender would take an envelope for data. It gets what `run.value` would give.
        left = [entry for entry in (*sent, last) if entry]
        values = [data for port, data in left if port != CONTROL_PORT or hop.port == CONTROL_PORT]
        several = b"[%s]" % b",".join(values) if values else b"null"
        return wire.pack_value(values[0] if len(values) == 1 else several)

    def call_directly(self, hop: Hop, ctx: Context) -> Any:
        """For a flow that runs in this process."""
        compiled, workers = self.offers.compiled(hop), ctx.tools.workers
        call = compiled.call
        if compiled.takes_context:
            ctx.note_place_was_sent()
        try:
            if in_fiber() and not self.offers.is_async(hop.name):
                return workers.finish(workers.in_thread(call, hop.message, ctx))
            return call(hop.message, ctx)
        except Exception as error:
            if is_invalid_input(error):
                raise error from Permanent("the input is not valid")
            raise
