"""Sends hops to the one worker whose address FLOWNB_MODULES gives."""

from __future__ import annotations

import functools
import math
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import grpc

from flownb.engine import Context
from flownb.errors import suggest
from flownb.remote import environment, wire
from flownb.remote.background import result_of
from flownb.remote.errors import ModuleRefusal, ModuleUnavailable, too_large
from flownb.remote.over_grpc import protocol
from flownb.remote.wire import Packet
from flownb.steps.triggers import is_loopback

if TYPE_CHECKING:
    from flownb.remote.wire import Destination

_OPTIONS = [
    *protocol.OPTIONS,
    ("grpc.enable_http_proxy", 0),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
    ("grpc.min_reconnect_backoff_ms", 5000),  # despite its name, the time allowed for connecting
]


@functools.cache
def _method(
    target: str, is_secure: bool, authority: str | None, silence: float, process: int
) -> Any:
    third = math.ceil(min(silence, 86_400) * 1000 / 3)
    options = [
        *_OPTIONS,
        ("grpc.keepalive_time_ms", third),
        ("grpc.keepalive_timeout_ms", 2 * third),
        ("grpc.http2.ping_timeout_ms", 2 * third),  # which some versions go by instead
    ]
    if is_secure:
        roots = Path(authority).read_bytes() if authority else None
        channel = grpc.secure_channel(target, grpc.ssl_channel_credentials(roots), options)
    else:
        channel = grpc.insecure_channel(target, options)
    return channel.unary_unary(
        f"/{protocol.SERVICE}/{protocol.METHOD}",
        protocol.Request.SerializeToString,
        protocol.Response.FromString,
    )


class GrpcTransport:
    def __init__(self, module: str) -> None:
        self._module = module
        self._addresses = environment.grpc_addresses()
        token = environment.token()
        self._login = [(protocol.AUTHORIZATION, f"Bearer {token}")] if token else []
        self._method = None
        if address := self._addresses.get(module):
            target = address.removeprefix("tls://")
            # A token leaves this machine only under TLS.
            is_far = not is_loopback(target.rpartition(":")[0].strip("[]"))
            is_secure = target != address or bool(token and is_far)
            authority, silence = environment.authority_file(), environment.silence_seconds()
            self._method = _method(target, is_secure, authority, silence, os.getpid())

    def exchange(self, route: Destination, request: Packet, ctx: Context, identity: str) -> Packet:
        module = self._module
        if self._method is None:
            raise ModuleRefusal(
                f"module {module} has no address.{suggest(module, self._addresses)} "
                f"Set FLOWNB_MODULES={module}=host:port, or TINY_NATS_URL."
            )
        if (size := request.size) > protocol.SIZE_LIMIT:
            raise too_large(module, f"the message for {route.step}", size, protocol.SIZE_LIMIT)
        message, metadata = protocol.request_of(request)
        call = self._method.future(message, metadata=metadata + self._login)
        try:
            body = result_of(call, ctx, route.timeout).Data
        except grpc.RpcError:
            return self._failure(call)
        finally:
            call.cancel()
        return Packet(protocol.headers_of(call.trailing_metadata()), body)

    def _failure(self, call: Any) -> Packet:
        code, module = call.code(), self._module
        where = f"module {module} at {self._addresses[module]}"
        if code == grpc.StatusCode.UNKNOWN:
            headers = protocol.headers_of(call.trailing_metadata())
            return Packet({**headers, wire.ERROR: call.details()}, b"")
        if code == grpc.StatusCode.UNAUTHENTICATED:
            raise ModuleRefusal(f"{where} refused the token. Set FLOWNB_TOKEN to the worker's.")
        if code in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED):
            raise ModuleUnavailable(f"{where} has no worker that answers: {call.details()}")
        raise ModuleRefusal(f"{where} answered {code.name}: {call.details()}")
