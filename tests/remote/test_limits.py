"""The limits of modules, at the numbers that docs/reference/limits.md gives."""

import asyncio
import json

import pytest

from flownb import Flow, FlowError
from tests.remote.support import lines, until, with_nats, workers


def test_a_message_over_grpc_may_take_64_mib(over_grpc):
    flow = Flow.parse('length with module="shop"')
    fits = 64 * 2**20 - 1_000  # its headers count too
    assert flow.run("x" * fits).value == fits
    with pytest.raises(FlowError, match="past the size limit of 67,108,864"):
        flow.run("x" * 64 * 2**20)


def test_an_errors_text_past_4_000_bytes_loses_its_middle(shop):
    def arrives(text):
        with pytest.raises(FlowError) as raised:
            Flow.parse('complain with module="shop"').run(text)
        return str(raised.value.__cause__)

    assert arrives("x" * 3_990) == "x" * 3_990
    cut = arrives("start" + "middle".center(3_993, "x") + "end")
    assert (cut[:5], "middle" in cut, cut[-3:]) == ("start", False, "end")


@pytest.mark.parametrize(
    ("name", "loop"), [("item", "map(['{{$}}'])\neach"), ("parent", "each([1])")]
)
def test_an_item_or_a_parent_is_sent_up_to_64_kib(shop, name, loop):
    flow = Flow.parse(f'{loop}:\n    length_of({name!r}) with module="shop"\ncollect')
    fits = 64 * 2**10 - len('""')
    assert flow.run("x" * fits).value == [fits]
    with pytest.raises(FlowError, match=rf"ctx\.{name} was not sent"):
        flow.run("x" * (fits + 1))


def test_a_worker_runs_512_hops_at_a_time_and_the_rest_wait(over_nats):
    text = 'each(range(520), parallel=520):\n    crowd(512) with module="shop"\ncollect'
    assert Flow.parse(text).run().value == [512] * 520


def test_a_worker_forgets_the_oldest_of_4_096_instances_that_was_sent_no_settings(server):
    async def fill(nats):
        async def send(instance, port, message):
            subject = f"tinymodule.many.{'sysmsg' if port == '_settings' else 'msg'}"
            headers = {"x-to": f"any.many.meter-{instance}:{port}", "x-from": "signal"}
            reply = await nats.request(subject, json.dumps(message).encode(), 60, headers=headers)
            assert "x-error" not in (reply.headers or {})
            return reply.data

        async def add_one(instance):
            return json.loads(await send(instance, "add", 1))["sum"]

        await send("configured", "_settings", {"rate": 10})
        sums = [await add_one("configured"), await add_one("oldest")]
        await asyncio.gather(*map(add_one, range(4_094)))
        sums += [await add_one("oldest")]
        await add_one("newest")
        return [*sums, await add_one("oldest"), await add_one("configured")]

    with workers(1, "many", server.url):
        assert with_nats(server.url, fill) == [10, 1, 2, 1, 20]


def test_a_worker_holds_32_stored_hops_and_the_rest_stay_queued(server, over_nats, tmp_path):
    async def queue(nats):
        return await nats.jetstream().consumer_info("flownb-hops", "shop")

    flow = Flow.parse('each:\n    held with module="shop"\ncollect')
    try:
        flow.run([str(tmp_path)] * 33, durable=True, wait=False)
        until(lambda: len(lines(tmp_path / "entered")) >= 32)
        state = with_nats(server.url, queue)
        assert (state.num_ack_pending, state.num_pending) == (32, 1)
    finally:
        (tmp_path / "go").touch()
    assert flow.resume().value == [over_nats.pid] * 33
