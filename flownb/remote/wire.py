"""The one mapping between hops and what travels, for every transport."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import msgspec

from flownb.engine import DROP, NOTHING, Emit, positive_number
from flownb.files.reading.json_values import UNREADABLE, decode
from flownb.remote.errors import ModuleRefusal, TooDeep
from flownb.remote.reports import Report, report_of

TO, FROM, EDGE, DEPTH = "x-to", "x-from", "x-edge-id", "x-message-depth"
RUN, KEY = "x-run-id", "x-step-key"
ERROR, ERROR_CODE, EMPTY = "x-error", "x-error-code", "x-empty"
# The rest are flownb's own. A hop that needs none of them is the bare message as JSON.
ENVELOPE, TIMEOUT, APPLIED, REPORT = "x-envelope", "x-timeout", "x-applied", "x-error-report"

COUNTED = "x-flownb-counted"  # what the step gave flownb.count, as JSON
SIGNAL = "signal"
OWN_EDGE = "flownb:"  # starts the edge id of a sender that knows flownb's headers
MAX_DEPTH = 256
_ENDS = {"drop": DROP, "nothing": NOTHING}


class Packet(NamedTuple):
    headers: dict[str, str]
    body: bytes

    @property
    def size(self) -> int:
        """In bytes, as NATS counts them."""
        if not self.headers:
            return len(self.body)
        lines = "".join(self.headers) + "".join(self.headers.values())
        return len(self.body) + len(lines.encode()) + 4 * len(self.headers) + 12


class Destination(Protocol):
    """Where a hop goes, as far as a transport needs to know."""

    module: str
    step: str
    is_system: bool
    timeout: float | None


class Whereabouts(msgspec.Struct, omit_defaults=True):
    """What a step's Context tells it. ``item`` and ``parent`` may be *withheld*, with a reason."""

    run_id: str
    key: str
    index: int | None = None
    total: int | None = None
    source: str | None = None
    attempt: int = 1
    item: msgspec.Raw = msgspec.Raw(b"null")
    parent: msgspec.Raw = msgspec.Raw(b"null")
    withheld: dict[str, str] = {}


class _Request(msgspec.Struct, omit_defaults=True):
    message: msgspec.Raw
    arguments: msgspec.Raw = msgspec.Raw()  # [args, kwargs]
    place: Whereabouts | None = None


class _Reply(msgspec.Struct, omit_defaults=True):
    sent: list[tuple[str, msgspec.Raw]] = []
    returned: tuple[str, msgspec.Raw] | None = None
    end: str = "nothing"  # or "drop"


_encode = msgspec.json.Encoder().encode
_decode_request = msgspec.json.Decoder(_Request).decode
_decode_reply = msgspec.json.Decoder(_Reply).decode


def address(prefix: str, module: str, node: str, port: str) -> str:
    return f"{prefix}.{module}.{node}:{port}"


def split_address(to: str) -> tuple[str, str, str]:
    """The node's whole name, its last part, and the port."""
    node, _, port = to.partition(":")
    return node, node.rpartition(".")[2], port


def pack_hop(
    headers: dict[str, str], message: bytes, arguments: bytes, place: Whereabouts | None
) -> Packet:
    if place is None and not arguments:
        return Packet(headers, message)
    request = _Request(msgspec.Raw(message), place=place)
    if arguments:
        request.arguments = msgspec.Raw(arguments)
    return Packet({**headers, ENVELOPE: "1"}, _encode(request))


@dataclass(slots=True)
class Hop:
    """A message for a port, as its receiver sees it."""

    node: str
    name: str
    port: str
    message: Any
    is_signal: bool = False
    arguments: bytes = b""
    place: Whereabouts | None = None
    applied: str = ""  # the options that the sender puts round the hop, with commas between
    timeout: float | None = None
    depth: int = 0


def unpack_hop(module: str, packet: Packet) -> Hop:
    """Raises ModuleRefusal if it is malformed."""
    headers, body = packet
    if not headers.get(TO):
        raise ModuleRefusal(f"module {module}: the message needs {TO}, as in a.{module}.STEP:in")
    hop = Hop(*split_address(headers[TO]), None, headers.get(FROM, SIGNAL) == SIGNAL)
    try:
        if ENVELOPE in headers:
            request = _decode_request(body)
            body, hop.arguments = bytes(request.message), bytes(request.arguments)
            hop.place = request.place
        hop.message = decode(body) if body else None
    except UNREADABLE as error:
        raise ModuleRefusal(f"module {module}: the body is not valid JSON: {error}") from None
    try:
        hop.applied, hop.depth = headers.get(APPLIED, ""), int(headers.get(DEPTH, 0))
        if TIMEOUT in headers:
            hop.timeout = positive_number(float(headers[TIMEOUT]))
    except ValueError:
        raise ModuleRefusal(f"module {module}: {DEPTH} and {TIMEOUT} take numbers") from None
    if hop.depth > MAX_DEPTH:
        raise TooDeep(f"module {module}: hops within hops passed the depth of {MAX_DEPTH}")
    return hop


Sent = Sequence[tuple[str, bytes]]  # each port with its message as JSON


def pack_value(value: bytes) -> Packet:
    return Packet({EMPTY: "1"}, b"") if value == b"null" else Packet({}, value)


def pack_outcome(sent: Sent, returned: tuple[str, bytes] | None, dropped: bool) -> Packet:
    """The reply of a step that did more than return a value."""
    last = returned and (returned[0], msgspec.Raw(returned[1]))
    raw = [(port, msgspec.Raw(value)) for port, value in sent]
    return Packet({ENVELOPE: "1"}, _encode(_Reply(raw, last, "drop" if dropped else "nothing")))


def pack_failure(error: BaseException, sent: Sent = ()) -> Packet:
    report = report_of(error)
    code = report.kinds[0].encode("ascii", "replace").decode()
    headers = {
        ERROR: " ".join(f"{code}: {report.message}".split()),
        ERROR_CODE: code,
        REPORT: json.dumps(msgspec.to_builtins(report), separators=(",", ":")),  # ASCII, for gRPC
    }
    if not sent:
        return Packet(headers, b"")
    return Packet({**headers, ENVELOPE: "1"}, pack_outcome(sent, None, False).body)


def is_from_a_flow(request: Packet) -> bool:
    return request.headers.get(EDGE, "").startswith(OWN_EDGE)


def is_failure(packet: Packet) -> bool:
    return ERROR in packet.headers or REPORT in packet.headers


@dataclass(slots=True)
class Outcome:
    result: Any = None
    sent: list[Emit] = field(default_factory=list)
    failure: Report | None = None
    counted: dict[str, int | float] = field(default_factory=dict)


def unpack_reply(module: str, packet: Packet) -> Outcome:
    headers, body = packet
    outcome = Outcome()
    try:
        if REPORT in headers:
            outcome.failure = msgspec.json.decode(headers[REPORT], type=Report)
        elif ERROR in headers:
            outcome.failure = Report(["ModuleError"], f"module {module}: {headers[ERROR]}")
        if COUNTED in headers:
            outcome.counted = msgspec.json.decode(headers[COUNTED], type=dict[str, int | float])
        if ENVELOPE in headers:
            reply = _decode_reply(body)
            outcome.sent = [_emit(*entry) for entry in reply.sent]
            outcome.result = _emit(*reply.returned) if reply.returned else _ENDS[reply.end]
        elif body and outcome.failure is None:
            outcome.result = decode(body)
    except (*UNREADABLE, KeyError) as error:
        raise ModuleRefusal(f"module {module}: the reply is not valid JSON: {error}") from None
    return outcome


def _emit(port: str, value: msgspec.Raw) -> Emit:
    return Emit(port, decode(bytes(value)))
