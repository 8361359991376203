"""A worker's share of its module's work queue."""

from __future__ import annotations

import asyncio
import contextlib
import json
from collections.abc import Awaitable, Callable
from time import monotonic

from nats.aio.msg import Msg
from nats.js import api

from flownb.remote import wire
from flownb.remote.errors import ModuleRefusal
from flownb.remote.over_nats import streams
from flownb.remote.over_nats.connection import PASSING, STATUS, Connection, leave, packet_of
from flownb.remote.wire import Packet

SLOTS = 32  # hops in hand at once; the rest stay in the queue for other workers
PULL_SECONDS = 5
MAX_DELIVERIES = 5  # so that a hop that kills its worker does not go on to kill them all
_PULL = json.dumps({"batch": 1, "expires": PULL_SECONDS * 10**9}).encode()
_EXPIRED = "408"


class Consumer:
    """Asks for one hop for each free slot, so that the server deals them out in turn."""

    def __init__(
        self,
        connection: Connection,
        module: str,
        answer: Callable[[Packet], Awaitable[Packet]],
        silence: float,
    ) -> None:
        self._connection, self._module, self._answer = connection, module, answer
        self._silence = silence
        self._jetstream = connection.nats.jetstream()
        self._inbox = connection.nats.new_inbox()
        self._asked = 0  # pulls that the server has not answered
        self._last_word = 0.0
        self._has_joined = self._is_leaving = False
        self._working: dict[str, asyncio.Task[None]] = {}  # by the hop's subject
        self.in_hand: dict[str, str] = {}  # the subject that acknowledges each

    async def start(self) -> bool:
        """Returns whether the server has JetStream. If it gains it later, hops are taken then."""
        self._deliveries = await self._connection.nats.subscribe(self._inbox, cb=self._take)
        self._connection.on_change.append(self._start_over)
        await self._join()
        self._watching = asyncio.create_task(self._watch())
        return self._has_joined

    async def stop(self) -> None:
        self._is_leaving = True
        self._watching.cancel()
        await leave(self._deliveries, self._connection.nats)
        while self._working:
            await asyncio.wait(self._working.values())

    def _start_over(self) -> None:
        self._has_joined, self._last_word = False, 0.0

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(0.2)
            is_quiet = monotonic() - self._last_word > PULL_SECONDS + 2
            if is_quiet and self._connection.nats.is_connected:
                await self._join()

    async def _join(self) -> None:
        config = api.ConsumerConfig(
            durable_name=self._module,
            filter_subject=streams.hop_subject(self._module),
            ack_policy=api.AckPolicy.EXPLICIT,
            ack_wait=self._silence,
            max_ack_pending=-1,
            max_waiting=SLOTS * 4096,
        )
        self._last_word = monotonic()
        with contextlib.suppress(*PASSING):
            await streams.ensure_streams(self._jetstream)
            await self._jetstream.add_consumer(streams.HOPS, config)
            self._has_joined, self._asked = True, 0
            await self._pull()

    async def _pull(self) -> None:
        subject = f"{api.DEFAULT_PREFIX}.CONSUMER.MSG.NEXT.{streams.HOPS}.{self._module}"
        while self._has_joined and self._asked + len(self._working) < SLOTS:
            if self._is_leaving:
                return
            self._asked += 1
            await self._connection.nats.publish(subject, _PULL, self._inbox)

    async def _take(self, message: Msg) -> None:
        self._asked, self._last_word = max(0, self._asked - 1), monotonic()
        if message.reply:
            self.in_hand[message.subject] = message.reply
            if message.subject not in self._working:  # else the server gave up on it too soon
                self._working[message.subject] = asyncio.create_task(self._work(message))
        elif (message.headers or {}).get(STATUS) != _EXPIRED:
            self._has_joined = False
        await self._pull()

    async def _work(self, message: Msg) -> None:
        nats = self._connection.nats
        result = streams.result_subject(*message.subject.split(".")[-2:])
        request, reply, inbox = packet_of(message), None, None
        try:
            if await self._insist(lambda: streams.stored_result(self._jetstream, result)) is None:
                reply = await self._reply_to(request, message.metadata.num_delivered)
                if wire.is_failure(reply):
                    inbox = request.headers.get(streams.REPLY_INBOX)
                if not inbox:
                    await self._insist(lambda: streams.store_once(self._jetstream, result, reply))
            await nats.publish(self.in_hand[message.subject])
            if inbox and reply:  # after the acknowledgement, so that a retry finds its subject free
                await nats.publish(inbox, reply.body, headers=reply.headers)
        except PASSING:
            pass  # it will be delivered again
        finally:
            del self._working[message.subject], self.in_hand[message.subject]
        with contextlib.suppress(*PASSING):
            await self._pull()

    async def _reply_to(self, request: Packet, deliveries: int) -> Packet:
        if deliveries <= MAX_DELIVERIES:
            return await self._answer(request)
        reason = f"module {self._module}: {MAX_DELIVERIES} workers died with this hop in hand"
        return wire.pack_failure(ModuleRefusal(reason))

    async def _insist(self, ask: Callable[[], Awaitable[object]]) -> object:
        """Outlast an outage, since giving up would mean doing the step's work again."""
        while True:
            try:
                if self._connection.nats.is_connected:
                    return await ask()
            except PASSING as error:
                if streams.is_refusal(error):
                    raise
            if self._is_leaving and not self._connection.nats.is_connected:
                raise ConnectionError
            await asyncio.sleep(0.2)
