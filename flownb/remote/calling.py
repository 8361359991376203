"""The sender's side: a step ``with module=`` as a call."""

from __future__ import annotations

import contextlib
import hashlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Protocol

import msgspec
import xxhash

from flownb.engine import (
    DROP,
    NOTHING,
    Call,
    Context,
    Emit,
    OutOfTries,
    Plugin,
    RunRecord,
    Stop,
    add_counts,
)
from flownb.graph.model import SIDE_PORTS, Graph, Step
from flownb.remote import environment, wire
from flownb.remote.errors import ContextWanted, ModuleRefusal
from flownb.remote.hosting import HOSTED
from flownb.remote.reports import error_of
from flownb.remote.traces import with_context
from flownb.remote.values import NotJson, to_json
from flownb.remote.wire import Destination, Hop, Packet, Whereabouts

if TYPE_CHECKING:
    from flownb.remote.over_nats.queue import RunQueue

MAX_CONTEXT_BYTES = 64 * 1024  # of ctx.item and of ctx.parent, which go with every hop
UNNAMED_PORTS = "other"  # a step has it where its `out` does not lead straight on

_wanting_context: set[str] = set()  # the addresses whose workers have asked for it


class Transport(Protocol):
    def exchange(self, route: Destination, request: Packet, ctx: Context, identity: str) -> Packet:
        """The worker's reply. *identity* names the work, for a transport that stores it."""


class Modules(Plugin):
    """Sends a run's module steps to their workers."""

    def __init__(self, flow_name: str, *, durable: bool = False, wait: bool = True) -> None:
        digest = hashlib.md5(flow_name.encode(errors="replace"), usedforsecurity=False)
        self._prefix = digest.hexdigest()[:8]
        self._durable, self._wait = durable, wait
        self._queue: RunQueue | None = None

    @contextlib.contextmanager
    def around_run(self, record: RunRecord, stop: Stop) -> Iterator[None]:
        self._record = record
        try:
            yield
        finally:
            if self._queue is not None:
                self._queue.close(finished=record.status == "ok")

    def place(self, step: Step, port: str) -> Call:
        route = Route(self._record.graph, step, port, self._prefix)
        url = environment.nats_url()
        is_stored = self._durable and url is not None and not route.is_system
        if route.module in HOSTED and not (is_stored or route.is_system):
            return route.direct
        if url is None:
            if not self._wait:
                raise ValueError("wait=False stores hops in JetStream, so it needs TINY_NATS_URL")
            environment.require("grpc")
            from flownb.remote.over_grpc.client import GrpcTransport

            return route.over(GrpcTransport(route.module))
        environment.require("nats")
        from flownb.remote.over_nats.client import client_for
        from flownb.remote.over_nats.queue import RunQueue

        if not is_stored:
            return route.over(client_for(url))
        self._queue = self._queue or RunQueue(client_for(url), self._record.id, self._wait)
        return route.over(self._queue, is_stored=True, waits=self._wait)


class Route:
    """The way to one in-port of one step, for one run."""

    def __init__(self, graph: Graph, step: Step, port: str, prefix: str) -> None:
        binding, self._prefix = step.binding, prefix
        options = binding.options
        self.step, self.port, self.is_system = step.name, port, port.startswith("_")
        self.module = environment.wire_name(options["module"])
        self.timeout: float | None = None if self.is_system else options.get("timeout")
        self._graph, self._once = graph, None if "batch" in options else options.get("once")
        self._offered = getattr(binding, "offered_as", step.callee.rpartition(".")[2])
        node = self._offered if self._offered == step.name else f"{self._offered}-{step.name}"
        self._to = wire.address(prefix, self.module, node, port)
        self._applied = ",".join(sorted(options.keys() - {"module"}))
        self._args, self._kwargs = getattr(binding, "args", ()), getattr(binding, "kwargs", {})
        self._arguments: bytes | None = None
        self._headers: dict[str | None, dict[str, str]] = {}
        self._withheld: dict[str, tuple[Any, str]] = {}
        named = {each.name for each in step.outputs}
        self._named = named | SIDE_PORTS
        self._unnamed = UNNAMED_PORTS if UNNAMED_PORTS in named else "out"
        retried = getattr(options.get("retry"), "on", None)
        kinds = retried if isinstance(retried, tuple) else (retried,)
        self._retried_kinds = [kind for kind in kinds if isinstance(kind, type)]

    def direct(self, message: Any, ctx: Context) -> Any:
        """The step is one of this process's own, so nothing is encoded or sent."""
        hop = Hop(*wire.split_address(self._to), message, applied=self._applied)
        hop.arguments = self._encoded_arguments()
        inner = ctx.through(lambda port, value: ctx.send(self._own_port(port), value))
        return self._returned(HOSTED[self.module].call_directly(hop, inner))

    def over(self, transport: Transport, *, is_stored: bool = False, waits: bool = True) -> Call:
        # The item's place is sent once a worker asks for it, which needs a sender that waits.
        always_placed = self.is_system or not waits

        def hop(message: Any, ctx: Context) -> Any:
            body, arguments = self._json(message, "the message"), self._encoded_arguments()
            headers = with_context(self._headers.get(ctx.source) or self._headers_from(ctx.source))
            placed = always_placed or self._to in _wanting_context
            place = self._whereabouts(ctx) if placed else None
            request = wire.pack_hop(headers, body, arguments, place)
            identity = self._identity(message, body, ctx, waits) if is_stored else ""
            reply = transport.exchange(self, request, ctx, identity)
            outcome = wire.unpack_reply(self.module, reply)
            if outcome.counted:
                add_counts(ctx.counted, outcome.counted)
            for entry in outcome.sent:
                ctx.send(self._own_port(entry.port), entry.value)
            if (report := outcome.failure) is None:
                return self._returned(outcome.result)
            error = error_of(report, message, self._retried_kinds)
            if isinstance(error, ContextWanted) and not placed:
                _wanting_context.add(self._to)
                return hop(message, ctx)
            if report.attempts > 1:
                ctx.tools.tally.retries[ctx.step] += report.attempts - 1
                raise OutOfTries(error, report.attempts)
            raise error

        return hop

    def _identity(self, message: Any, body: bytes, ctx: Context, waits: bool) -> str:
        """The same for the same work, so that it is stored once and gets no other's result."""
        # The key covers the arguments, but for credentials, whose renewal repeats no work.
        work = ctx.key.encode() + body
        if self._once:
            try:
                work = b"once " + to_json(self._once.read(message, ctx, ctx.tools.workers))
            except NotJson as error:
                if not waits:  # such a run sends each duplicate, and only this name tells them
                    raise ModuleRefusal(
                        f"module {self.module}: with wait=False, the once= key of {self.step} "
                        f"must be JSON, but it {error}. Make it text or a number."
                    ) from None
        return xxhash.xxh3_128_hexdigest(b"%b\n%b" % (self._to.encode(), work))

    def _own_port(self, port: str) -> str:
        """A port that the flow's text does not name flows straight on."""
        return port if port in self._named or port.startswith("_") else self._unnamed

    def _returned(self, result: Any) -> Any:
        if self.is_system:
            return NOTHING
        if type(result) is not Emit or result is DROP or result is NOTHING:
            return result
        return Emit(self._own_port(result.port), result.value)

    def _json(self, value: Any, what: str) -> bytes:
        try:
            return to_json(value, to_validate=True)
        except NotJson as error:
            raise ModuleRefusal(f"module {self.module}: {what} for {self.step} {error}.") from None

    def _encoded_arguments(self) -> bytes:
        if self._arguments is None:
            given = [list(self._args), self._kwargs]
            self._arguments = self._json(given, "an argument") if any(given) else b""
        return self._arguments

    def _headers_from(self, source: str | None) -> dict[str, str]:
        ways = [way for way in self._graph.wires if (way.source, way.target) == (source, self.step)]
        port = ways[0].source_port if ways else "out"
        headers = {
            wire.TO: self._to,
            wire.FROM: wire.address(self._prefix, "flow", source or "start", port),
            wire.EDGE: f"{wire.OWN_EDGE}{source or 'start'}-{self.step}",
        }
        if self._applied:
            headers[wire.APPLIED] = self._applied
        if self.timeout is not None:
            headers[wire.TIMEOUT] = repr(self.timeout)
        self._headers[source] = headers
        return headers

    def _whereabouts(self, ctx: Context) -> Whereabouts:
        ctx.note_place_was_sent()
        place = Whereabouts(ctx.run_id, ctx.key, ctx.index, ctx.total, ctx.source, ctx.attempt)
        for name, value in ("item", ctx.item), ("parent", ctx.parent):
            # A loop's items share their parent, which may be the whole of the data.
            if name not in self._withheld or self._withheld[name][0] is not value:
                try:
                    data = to_json(value)
                    if len(data) <= MAX_CONTEXT_BYTES:
                        setattr(place, name, msgspec.Raw(data))
                        continue
                    reason = f"is larger than {MAX_CONTEXT_BYTES:,} bytes"
                except NotJson as error:
                    reason = str(error)
                self._withheld[name] = (value, reason)
            place.withheld[name] = self._withheld[name][1]
        return place
