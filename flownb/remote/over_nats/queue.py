"""A durable run's hops, sent through the work queue."""

from __future__ import annotations

import asyncio
import contextlib
from time import monotonic
from typing import TYPE_CHECKING

from nats.aio.msg import Msg
from nats.aio.subscription import Subscription
from nats.js.errors import APIError, ServiceUnavailableError

from flownb.engine import Context, Deferred
from flownb.remote import environment, wire
from flownb.remote.background import result_of, start
from flownb.remote.errors import ModuleRefusal, ModuleUnavailable
from flownb.remote.over_nats import streams
from flownb.remote.over_nats.client import RECONNECT_SECONDS, NatsClient, check_size
from flownb.remote.over_nats.connection import PASSING, Connection, packet_of
from flownb.remote.wire import Packet

if TYPE_CHECKING:
    from flownb.remote.wire import Destination

OUTAGE_SECONDS = 120  # a run rides out a server that is away for this long
LOOK_AGAIN_SECONDS = 5  # a result is announced, but the announcement can be lost


async def _withdraw(connection: Connection, subjects: str) -> None:
    """One by one: after a purge, nats-server 2.9 skips the other hops that wait in the stream."""
    jetstream, tried = connection.nats.jetstream(), 0
    with contextlib.suppress(*PASSING):  # such as the NotFoundError when none is left
        while connection.nats.is_connected:
            found = await jetstream.get_last_msg(streams.HOPS, subjects)
            if found.seq is None or found.seq == tried:
                return
            with contextlib.suppress(APIError):  # its worker has just finished it
                await jetstream.delete_msg(streams.HOPS, tried := found.seq)


class RunQueue:
    def __init__(self, client: NatsClient, run_id: str, wait: bool) -> None:
        self._client, self._run_id, self._wait = client, run_id, wait
        self._run = environment.wire_name(run_id)
        self._connection: Connection | None = None
        self._opening = asyncio.Lock()
        self._results: Subscription | None = None
        self._has_streams = False
        self._patience: float = RECONNECT_SECONDS  # until the server has answered this run once
        self._down_since: float | None = None
        self._news: dict[str, asyncio.Queue[Packet | None]] = {}  # by the result's subject

    def exchange(self, route: Destination, request: Packet, ctx: Context, identity: str) -> Packet:
        connection = self._client.connection(route, ctx)
        headers = {**request.headers, wire.RUN: self._run_id, wire.KEY: ctx.key}
        request = Packet(headers, request.body)
        check_size(connection, route, request, streams.SPARE_BYTES)
        delivery = start(self._deliver(connection, route.module, request, identity))
        try:
            reply: Packet | None = result_of(delivery, ctx, route.timeout)
        except BaseException:
            delivery.cancel()
            if ctx.expired:
                subject = streams.hop_subject(route.module, self._run, identity)
                start(_withdraw(connection, subject))
            raise
        if reply is None:
            raise Deferred
        return reply

    async def _deliver(
        self, connection: Connection, module: str, request: Packet, identity: str
    ) -> Packet | None:
        """The reply; None once the hop is stored, if the run does not wait."""
        result = streams.result_subject(self._run, identity)
        subject = streams.hop_subject(module, self._run, identity)
        news = self._news[result] = asyncio.Queue[Packet | None]()
        inbox = self._client.new_inbox()
        if self._wait:
            request.headers[streams.REPLY_INBOX] = inbox
            self._client.awaited[inbox] = news.put_nowait
        pause = 0.1
        try:
            while True:
                try:
                    await self._prepare(connection, module)
                    if (reply := await self._collect(result)) is not None:
                        self._down_since = None
                        return reply
                    if await streams.store_once(self._jetstream, subject, request):
                        pause = LOOK_AGAIN_SECONDS
                    self._patience, self._down_since = OUTAGE_SECONDS, None
                    if not self._wait:
                        return None
                except PASSING as error:
                    self._ride_out(error, connection, module)
                    pause = 0.25
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(pause):
                        reply = await news.get()
                    if reply is not None:
                        return reply
                pause = min(2 * pause, LOOK_AGAIN_SECONDS)
        finally:
            self._client.awaited.pop(inbox, None)
            if self._news.get(result) is news:
                del self._news[result]

    async def _prepare(self, connection: Connection, module: str) -> None:
        if not connection.nats.is_connected:
            raise ConnectionError("the connection is down")
        if self._has_streams and self._connection is connection:
            return
        async with self._opening:
            if self._connection is not connection:
                self._jetstream = connection.nats.jetstream()
                self._results = await connection.nats.subscribe(
                    streams.result_subject(self._run), cb=self._announce, pending_bytes_limit=0
                )
                connection.on_change.append(self._wake_all)
                self._connection, self._has_streams = connection, False
                try:
                    await self._jetstream.account_info()
                except ServiceUnavailableError:
                    await self._close(finished=False)
                    raise ModuleRefusal(
                        f"module {module}: a durable run needs JetStream, which "
                        f"{connection.shown} lacks. Start the server with: nats-server -js"
                    ) from None
            if not self._has_streams:
                await streams.ensure_streams(self._jetstream)
                self._has_streams = True

    async def _collect(self, subject: str) -> Packet | None:
        reply = await streams.stored_result(self._jetstream, subject)
        if reply is not None and wire.is_failure(reply):  # it counts once; the next try is new work
            await self._jetstream.purge_stream(streams.RESULTS, subject=subject)
        return reply

    def _ride_out(self, error: Exception, connection: Connection, module: str) -> None:
        self._has_streams = False  # the server may come back empty
        self._down_since = self._down_since or monotonic()
        if streams.is_refusal(error) or monotonic() - self._down_since > self._patience:
            raise ModuleUnavailable(
                f"module {module}: JetStream at {connection.shown} did not take the hop: {error}"
            ) from None

    async def _announce(self, message: Msg) -> None:
        if (news := self._news.get(message.subject)) is not None:
            reply = packet_of(message)
            news.put_nowait(None if wire.is_failure(reply) else reply)

    def _wake_all(self) -> None:
        for news in self._news.values():
            news.put_nowait(None)

    def close(self, *, finished: bool) -> None:
        """A *finished* run will not be resumed, so its results are removed from the server."""
        with contextlib.suppress(TimeoutError):
            start(self._close(finished=finished)).result(2 if finished else 0)

    async def _close(self, *, finished: bool) -> None:
        if self._connection is None or self._results is None:
            return
        self._connection.on_change.remove(self._wake_all)
        with contextlib.suppress(*PASSING):
            await self._results.unsubscribe()
        if finished and self._connection.nats.is_connected:
            # First the hops whose acknowledgement was lost, or they would be done again.
            await _withdraw(self._connection, streams.hop_subject("*", self._run))
            with contextlib.suppress(*PASSING):
                results = streams.result_subject(self._run)
                await self._jetstream.purge_stream(streams.RESULTS, subject=results)
        self._connection = None
