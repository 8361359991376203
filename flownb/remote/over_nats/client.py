"""Request and reply: the sender blocks until a worker has answered."""

from __future__ import annotations

import atexit
import contextlib
import functools
import itertools
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from time import monotonic
from typing import TYPE_CHECKING

from nats.aio.msg import Msg

from flownb.engine import Context, Promise
from flownb.remote import environment
from flownb.remote.background import result_of, start, wait
from flownb.remote.errors import ModuleError, ModuleRefusal, ModuleUnavailable, too_large
from flownb.remote.over_nats.connection import (
    OWN_INBOX,
    STATUS,
    WORKING,
    Connection,
    packet_of,
    subject_of,
)
from flownb.remote.wire import Packet

if TYPE_CHECKING:
    from flownb.remote.wire import Destination

RECONNECT_SECONDS = 3  # a hop waits this long for a dropped connection to come back
_STREAM_ACK = b'{"stream":"module-edges"'


def client_for(url: str) -> NatsClient:
    """The process's client for that server. It lasts from run to run."""
    files = map(os.environ.get, ("FLOWNB_TLS_CA", "FLOWNB_NATS_CERT", "FLOWNB_NATS_CREDS"))
    return _client(url, environment.silence_seconds(), os.getpid(), *files)


@functools.cache
def _client(url: str, silence: float, *_: object) -> NatsClient:
    return NatsClient(url, silence)


class NatsClient:
    def __init__(self, url: str, silence: float) -> None:
        self._url, self._silence = url, silence
        self._inbox = f"{OWN_INBOX}{os.urandom(8).hex()}."
        self._inboxes = f"{self._inbox}*"
        self._numbers = itertools.count()
        self.awaited: dict[str, Callable[[Packet], None]] = {}  # by inbox
        self._heard: dict[str, float] = {}  # when each long hop last gave a sign of life
        self._lock = threading.Lock()
        self._connection: Connection | None = None
        self._opening: Future[Connection] | None = None
        self._next_try = 0.0
        self._changed = 0.0  # when the connection last dropped or came back
        atexit.register(self._close)

    def new_inbox(self) -> str:
        return f"{self._inbox}{next(self._numbers)}"

    def connection(self, route: Destination, ctx: Context) -> Connection:
        if (connection := self._connection) is not None and not connection.nats.is_closed:
            return connection
        with self._lock:
            if self._opening is None or (self._opening.done() and monotonic() >= self._next_try):
                self._opening = start(self._open())
            opening = self._opening
        try:
            return result_of(opening, ctx, route.timeout)
        except ModuleError as error:
            raise type(error)(f"module {route.module}: {error}") from None

    async def _open(self) -> Connection:
        began, connection = monotonic(), Connection(self._url)
        try:
            await connection.open()
        finally:  # so that thousands of items do not each wait for a server that never answers
            self._next_try = 2 * monotonic() - began
        await connection.nats.subscribe(self._inboxes, cb=self._take, pending_bytes_limit=0)
        connection.on_change.append(lambda: setattr(self, "_changed", monotonic()))
        self._connection = connection
        return connection

    async def _take(self, message: Msg) -> None:
        if (keep := self.awaited.get(message.subject)) is None:
            return
        if message.headers and WORKING in message.headers:
            self._heard[message.subject] = monotonic()
        else:
            self.awaited.pop(message.subject, None)
            keep(packet_of(message))

    def exchange(self, route: Destination, request: Packet, ctx: Context, identity: str) -> Packet:
        module = route.module
        connection = self.connection(route, ctx)
        if not connection.nats.is_connected:
            self._wait_for_reconnection(connection, module, ctx)
        check_size(connection, route, request)
        inbox, answered = self.new_inbox(), Promise()
        self.awaited[inbox] = answered.keep
        subject, sent = subject_of(module, is_system=route.is_system), monotonic()
        try:
            connection.post(subject, request, inbox)
            while not wait(answered, ctx, route.timeout, min(1, self._silence / 8)):
                connection.check_allowed(subject, sent, f"module {module}: ")
                connection.check_allowed(self._inboxes, self._changed, f"module {module}: ")
                if monotonic() - self._heard.get(inbox, sent) > self._silence:
                    raise ModuleUnavailable(
                        f"module {module}: the worker gave no sign of life for {self._silence:g} "
                        f"s during {route.step}, so it or its connection has probably died."
                    )
        finally:
            self.awaited.pop(inbox, None)
            self._heard.pop(inbox, None)
        reply: Packet = answered.value
        if STATUS in reply.headers:
            raise ModuleUnavailable(
                f"module {module} has no worker on {connection.shown}. "
                f"Start one: flownb worker {module} FILE"
            )
        if reply.body.startswith(_STREAM_ACK):
            raise ModuleRefusal(
                f"module {module}: the stream module-edges takes the requests on this server "
                "and answers in the workers' place. Use another server or account."
            )
        return reply

    def _wait_for_reconnection(self, connection: Connection, module: str, ctx: Context) -> None:
        while not connection.nats.is_connected:
            ctx.sleep(0.02)
            if monotonic() - self._changed > RECONNECT_SECONDS:
                raise ModuleUnavailable(
                    f"module {module}: the connection to NATS at {connection.shown} is down"
                )

    def _close(self) -> None:
        if self._connection is not None:
            with contextlib.suppress(Exception):
                start(self._connection.close()).result(1)


def check_size(connection: Connection, route: Destination, request: Packet, spare: int = 0) -> None:
    """The server would close the connection on a message past its limit."""
    size, limit = request.size + spare, connection.nats.max_payload
    if size > limit:
        raise too_large(route.module, f"the message for {route.step}", size, limit)
