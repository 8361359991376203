"""A worker's gRPC port, with the standard health and reflection services."""

from __future__ import annotations

import hmac
import ssl
from pathlib import Path
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection, reflection_pb2

from flownb.remote import environment, wire
from flownb.remote.environment import File
from flownb.remote.errors import ModuleError, ModuleRefusal
from flownb.remote.over_grpc import protocol
from flownb.remote.service import Service
from flownb.steps.triggers import is_loopback

_OPTIONS = [
    *protocol.OPTIONS,
    ("grpc.so_reuseport", 0),  # else a second worker would quietly share the port
    ("grpc.http2.max_ping_strikes", 0),  # a sender may ask for signs of life as often as it likes
]
_FOR_EVER = 365 * 24 * 3600

for _standard in health_pb2, reflection_pb2:
    protocol.POOL.AddSerializedFile(_standard.DESCRIPTOR.serialized_pb)


def _credentials(cert: File, key: File) -> grpc.ServerCredentials | None:
    if cert is None and key is None:
        return None
    if cert is None or key is None:
        raise ValueError("TLS needs both --tls-cert and --tls-key")
    pair = Path(key).read_bytes(), Path(cert).read_bytes()
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(cert, key, password="")
    except ssl.SSLError:
        raise ValueError(f"{cert} and {key} are not a PEM certificate and its open key") from None
    return grpc.ssl_server_credentials([pair])


class GrpcServer:
    lost = None

    def __init__(
        self, service: Service, host: str, port: int, token: str | None, cert: File, key: File
    ) -> None:
        self._service, self._port = service, port
        self._host = f"[{host.strip('[]')}]" if ":" in host else host
        self._login = f"Bearer {token}".encode() if token else None
        self._credentials = _credentials(cert, key)
        if not is_loopback(host.strip("[]")) and not (token and self._credentials):
            raise ValueError(
                f"to listen on {host or 'every address'}, beyond this machine, a worker needs a "
                f"token in {environment.TOKEN_VARIABLE}, --tls-cert and --tls-key"
            )
        if not 0 <= port <= 65535:
            raise ValueError(f"a port is a number from 0 to 65535, not {port}")

    async def start(self) -> str:
        server = self._server = grpc.aio.server(options=_OPTIONS)
        method: Any = grpc.unary_unary_rpc_method_handler(
            self._message, response_serializer=protocol.Response.SerializeToString
        )
        handler = grpc.method_handlers_generic_handler(protocol.SERVICE, {protocol.METHOD: method})
        server.add_generic_rpc_handlers([handler])
        self._health = health.aio.HealthServicer()
        await self._health.set(protocol.SERVICE, health_pb2.HealthCheckResponse.SERVING)
        health_pb2_grpc.add_HealthServicer_to_server(self._health, server)
        services = (protocol.SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME)
        reflection.enable_server_reflection(services, server, protocol.POOL)
        address = f"{self._host}:{self._port}"
        try:
            if self._credentials is None:
                port = server.add_insecure_port(address)
            else:
                port = server.add_secure_port(address, self._credentials)
        except RuntimeError:
            raise ModuleError(f"cannot listen on {address}. Is the port in use?") from None
        await server.start()
        return f"{'tls://' if self._credentials else ''}{self._host}:{port} (gRPC)"

    async def stop(self) -> None:
        await self._health.enter_graceful_shutdown()
        await self._server.stop(_FOR_EVER)

    async def _message(self, data: bytes, call: Any) -> Any:
        metadata = protocol.headers_of(call.invocation_metadata())
        login = metadata.pop(protocol.AUTHORIZATION, "").encode()
        if self._login and not hmac.compare_digest(login, self._login):
            await call.abort(grpc.StatusCode.UNAUTHENTICATED, "a valid token is needed")
        if (seconds := call.time_remaining()) is not None:  # another client's deadline
            metadata.setdefault(wire.TIMEOUT, f"{max(seconds, 0.001):.3g}")
        try:
            request = protocol.packet_of(protocol.Request.FromString(data), metadata.items())
        except Exception:
            malformed = ModuleRefusal(f"module {self._service.module}: not a MessageRequest")
            headers, body = wire.pack_failure(malformed)
        else:
            headers, body = await self._service.ask(request)
        failure = headers.pop(wire.ERROR, None)  # which, unlike metadata, may be any text
        if failure is not None and not body:
            await call.abort(grpc.StatusCode.UNKNOWN, failure, tuple(headers.items()))
        call.set_trailing_metadata(tuple(headers.items()))
        return protocol.Response(Data=body)
