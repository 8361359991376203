"""The two JetStream streams of durable runs: hops that wait, and their results.

Each hop has a subject of its own in both. A worker stores the result before it lets go of the hop,
and looks for one before it starts, so a hop can be sent or delivered again without harm.
"""

from __future__ import annotations

from nats.js import api
from nats.js.client import JetStreamContext
from nats.js.errors import APIError, NotFoundError

from flownb.remote.wire import Packet

HOPS, RESULTS = "flownb-hops", "flownb-results"
REPLY_INBOX = "x-reply-inbox"  # where a failure goes while its sender waits; else it is stored
RESULT_SECONDS = 30 * 24 * 3600
SPARE_BYTES = 256  # for the headers that storing adds
_SUBJECT_TAKEN = 10071
# JetStream's codes for a lack of room, subjects in use by another stream, and a failed store.
_REFUSALS = frozenset({10002, 10023, 10047, 10054, 10065, 10077, 10097})


def is_refusal(error: Exception) -> bool:
    """As against an outage, which passes."""
    return isinstance(error, APIError) and error.err_code in _REFUSALS


def hop_subject(module: str, run: str = "*", identity: str = "*") -> str:
    return f"tinymodule.{module}.hop.{run}.{identity}"


def result_subject(run: str = "*", identity: str = "*") -> str:
    return f"flownb.result.{run}.{identity}"


async def ensure_streams(jetstream: JetStreamContext) -> None:
    """Make those that are missing. One that is there keeps its settings, such as its replicas."""
    for config in (
        api.StreamConfig(
            HOPS, subjects=[hop_subject("*")], retention=api.RetentionPolicy.WORK_QUEUE
        ),
        api.StreamConfig(
            RESULTS, subjects=[result_subject()], max_age=RESULT_SECONDS, allow_direct=True
        ),
    ):
        try:
            await jetstream.stream_info(str(config.name))
        except NotFoundError:
            await jetstream.add_stream(config)


async def store_once(jetstream: JetStreamContext, subject: str, packet: Packet) -> bool:
    """Returns False, and stores nothing, if the subject has a message already."""
    headers = {**packet.headers, api.Header.EXPECTED_LAST_SUBJECT_SEQUENCE.value: "0"}
    try:
        await jetstream.publish(subject, packet.body, headers=headers)
    except APIError as error:
        if error.err_code != _SUBJECT_TAKEN:
            raise
        return False
    return True


async def stored_result(jetstream: JetStreamContext, subject: str) -> Packet | None:
    try:
        found = await jetstream.get_last_msg(RESULTS, subject, direct=True)
    except NotFoundError:
        return None
    return Packet(found.headers or {}, found.data or b"")
