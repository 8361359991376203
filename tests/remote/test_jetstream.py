import json
import signal
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from flownb import Flow, FlowError
from tests.remote.support import NatsServer, lines, until, with_nats, workers

QUICK = {"FLOWNB_WORKER_SILENCE": "3"}


def stored(url, stream, subjects):
    async def count(nats):
        info = await nats.jetstream().stream_info(stream, subjects_filter=subjects)
        return sum((info.state.subjects or {}).values())

    return with_nats(url, count)


def hops(url, module):
    return stored(url, "flownb-hops", f"tinymodule.{module}.hop.>")


@pytest.mark.timeout(300)
def test_five_thousand_items_outlive_a_worker_and_the_server(server, monkeypatch, tmp_path):
    log, seen = str(tmp_path / "log"), []
    text = 'each(parallel=32):\n    logged(log) with module="mill"\n    see\ncollect'
    restarted = threading.Event()

    def see(value):
        if len(seen) > 4500:  # so that the run cannot end first
            assert restarted.wait(60)
        seen.append(value)
        return value

    def lose_a_worker_and_then_the_server():
        until(lambda: len(seen) > 1000, 90)
        pair[0].kill()
        until(lambda: len(seen) > 2500, 90)
        own.kill()
        own.start()
        restarted.set()

    flow = Flow.parse(text, {"log": log, "see": see})
    with NatsServer() as own, workers(2, "mill", own.url, **QUICK) as pair:
        monkeypatch.setenv("TINY_NATS_URL", own.url)
        with ThreadPoolExecutor() as pool:
            losses = pool.submit(lose_a_worker_and_then_the_server)
            run = flow.run(range(5000), durable=True)
        losses.result()
        assert run.items["status"].tolist() == ["ok"] * 5000
        assert run.value == sorted(seen) == list(range(0, 10_000, 2))
        calls = Counter(lines(log))
        assert len(calls) == 5000
        assert calls.total() - 5000 <= 32  # only what the killed worker had in hand
        assert stored(own.url, "flownb-results", "flownb.result.>") == 0


def test_hops_wait_for_a_worker_and_a_new_kernel_gathers_them(server, over_nats, tmp_path):
    log = str(tmp_path / "log")
    text = f'each:\n    logged({log!r}) with module="later"\n    str\ncollect'
    first = Flow.parse(text, name="slow").run(list(range(20)), durable=True, wait=False)
    assert (first.status, first.done["pending"].tolist()) == ("partial", [20])
    assert hops(server.url, "later") == 20

    async def last_hop(nats):
        return await nats.jetstream().get_last_msg("flownb-hops", "tinymodule.later.hop.>")

    headers = with_nats(server.url, last_hop).headers
    assert (headers["x-run-id"], len(headers["x-step-key"])) == (first.id, 32)

    with workers(1, "later", server.url):
        until(lambda: hops(server.url, "later") == 0)
    code = (
        f"import flownb, json; run = flownb.Flow.parse({text!r}, name='slow').resume(); "
        "print(json.dumps([run.id, run.status, run.value]))"
    )
    gathered = json.loads(subprocess.check_output([sys.executable, "-c", code], timeout=60))
    assert gathered == [first.id, "ok", [str(2 * n) for n in range(20)]]
    assert sorted(map(int, lines(log))) == list(range(20))


def test_a_stored_failure_counts_once(server, over_nats, tmp_path):
    path = tmp_path / "mended"
    text = 'each(on_error="continue"):\n    unless_missing(path) with module="shop"\ncollect'
    flow = Flow.parse(text, {"path": str(path)})
    flow.run([1, 2, 3], durable=True, wait=False)
    until(lambda: hops(server.url, "shop") == 0)
    path.touch()
    assert flow.resume().errors["message"].tolist() == ["not mended"]
    assert flow.resume().value == [1, 2, 3]
    assert sorted(lines(f"{path}.calls")) == ["1", "2", "3"]


def test_changed_arguments_do_not_get_the_stored_result(server, over_nats):
    text = 'scale(factor) with module="shop"'
    Flow.parse(text, {"factor": 2}).run(5, durable=True, wait=False)
    until(lambda: hops(server.url, "shop") == 0)
    assert Flow.parse(text, {"factor": 3}).resume().value == 15


def test_a_renewed_credential_repeats_no_stored_hop(server, over_nats, tmp_path):
    text, log = 'logged(log, api_key=token) with module="shop"', str(tmp_path / "log")
    Flow.parse(text, {"log": log, "token": "old"}).run(5, durable=True, wait=False)
    until(lambda: hops(server.url, "shop") == 0)
    assert Flow.parse(text, {"log": log, "token": "new"}).resume().value == 10
    assert lines(log) == ["5"]


def test_once_holds_for_hops_that_are_not_waited_for(server, over_nats, tmp_path):
    text = 'each(parallel=4):\n    logged(log) with module="shop", once=abs\ncollect'
    flow = Flow.parse(text, {"log": str(tmp_path / "log")})
    flow.run([1, 1, 2, 1, 2], durable=True, wait=False)
    until(lambda: hops(server.url, "shop") == 0)
    assert flow.resume().value == [2, 2, 4, 2, 4]
    assert sorted(lines(tmp_path / "log")) == ["1", "2"]


def test_a_once_key_that_cannot_find_duplicates_is_refused(server, over_nats):
    flow = Flow.parse('echo with module="shop", once=str.encode')
    with pytest.raises(FlowError, match="once= key of echo must be JSON"):
        flow.run("a", durable=True, wait=False)
    assert flow.run("a", durable=True).value == "a"


def test_a_hop_is_delivered_again_only_if_its_worker_dies(server, monkeypatch, tmp_path):
    monkeypatch.setenv("TINY_NATS_URL", server.url)
    flow = Flow.parse('held with module="relay"')
    with workers(2, "relay", server.url, FLOWNB_WORKER_SILENCE="2") as pair:
        flow.run(str(tmp_path), durable=True, wait=False)
        (holder,) = until(lambda: lines(tmp_path / "entered"))
        Flow.parse('nap with module="relay"', name="nap").run(2.5, durable=True)
        assert lines(tmp_path / "entered") == [holder]
        doomed, other = sorted(pair, key=lambda worker: worker.pid != int(holder))
        doomed.kill()
        until(lambda: len(lines(tmp_path / "entered")) == 2)
        other.process.terminate()
        other.wait_for("finishing the work in hand")
        (tmp_path / "go").touch()
        assert other.process.wait(30) == 0
    assert flow.resume().value == other.pid


def test_a_timed_out_hop_is_withdrawn_and_no_run_clears_away_anothers(server, over_nats):
    text = 'each:\n    scale with module="idle"\ncollect'
    waiting = Flow.parse(text, name="waiting")
    with workers(1, "idle", server.url) as (worker,):
        worker.process.terminate()
        worker.process.wait(30)
    waiting.run([1, 2, 3], durable=True, wait=False)
    Flow.parse('echo with module="shop"').run(1, durable=True)
    with pytest.raises(FlowError, match="timed out"):
        Flow.parse('echo with module="idle", timeout=0.3').run(1, durable=True)
    until(lambda: hops(server.url, "idle") == 3)
    with workers(1, "idle", server.url):
        until(lambda: hops(server.url, "idle") == 0)
    Flow.parse('echo with module="shop"').run(1, durable=True)
    assert waiting.resume().value == [2, 4, 6]


def test_a_malformed_stored_hop_does_not_stop_the_worker(server, over_nats):
    with_nats(server.url, lambda nats: nats.jetstream().publish("tinymodule.shop.hop.a.b", b"\xff"))
    until(lambda: hops(server.url, "shop") == 0)
    assert Flow.parse('echo with module="shop"').run(1, durable=True).value == 1


@pytest.mark.parametrize(
    ("step", "message"), [("echo", "x" * 2_000_000), ("make", "large")], ids=str.__len__
)
def test_the_size_limit_holds_both_ways(over_nats, step, message):
    with pytest.raises(FlowError, match=r"module shop: the .* past the size limit"):
        Flow.parse(f'{step} with module="shop"').run(message, durable=True)


def test_a_hop_that_kills_its_workers_is_given_up(server, over_nats):
    with workers(6, "poison", server.url, FLOWNB_WORKER_SILENCE="1") as six:
        with pytest.raises(FlowError, match="module poison: 5 workers died with this hop in hand"):
            Flow.parse('suffer with module="poison"').run(signal.SIGKILL, durable=True)
        assert sum(worker.process.poll() is None for worker in six) == 1


def test_a_streams_acknowledgement_is_not_taken_for_a_result(server, monkeypatch):
    with NatsServer() as own:
        monkeypatch.setenv("TINY_NATS_URL", own.url)
        subjects = ["tinymodule.*.msg"]
        with_nats(
            own.url,
            lambda nats: nats.jetstream().add_stream(name="module-edges", subjects=subjects),
        )
        with pytest.raises(FlowError, match="the stream module-edges takes the requests"):
            Flow.parse('echo with module="shop"').run(1)
