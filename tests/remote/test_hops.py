"""What holds over both transports, good conditions and bad."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import flownb
from flownb import Flow, FlowError
from flownb.remote import ModuleError, listen_for_signals, serve_module
from tests.remote import steps
from tests.remote.support import Worker, lines, until


def run(step, message=None, options="", **names):
    return Flow.parse(f'{step} with module="shop"{options}', names).run(message)


@pytest.fixture(params=["nats", "grpc"])
def own_worker(request, monkeypatch):
    """A worker of the module `own` that the test may end."""
    url = request.getfixturevalue("server").url if request.param == "nats" else None
    with Worker("own", url, FLOWNB_WORKER_SILENCE="1") as worker:
        address = worker.ready().address
        monkeypatch.setenv(
            *(("TINY_NATS_URL", url) if url else ("FLOWNB_MODULES", f"own={address}"))
        )
        yield worker


@pytest.mark.parametrize(
    ("step", "message", "reason"),
    [
        ("ecko", 1, "module shop has no step 'ecko'. Did you mean 'echo'?"),
        ("not_offered", 1, "module shop has no step 'not_offered'"),
        ("os.getpid", 1, "module shop has no step 'getpid'"),
        ("Order", 1, "module shop has no step 'Order'"),
        ("delay(1)", 1, "module shop has no step 'delay'"),
        (
            "echo",
            {"at": object()},
            "module shop: the message for echo is not JSON: $.at is of type",
        ),
        ("scale({2})", 1, "module shop: an argument for scale is not JSON"),
        (
            "scale(ofset=1)",
            1,
            "module shop: scale has no parameter 'ofset'. Did you mean 'offset'?",
        ),
        ("make", "set", "module shop: the result of make is not JSON: $.tags is of type set"),
        ("endless", 1, "module shop: the result of endless takes"),
        ("only_once", {"id": 1}, "module shop: only_once declares once=, which only the flow"),
        ("meter(rate=0)", 1, "module shop: meter: rate: Input should be greater than 0"),
    ],
)
def test_a_hop_that_cannot_be_made_names_the_module_and_the_cause(shop, step, message, reason):
    with pytest.raises(FlowError) as raised:
        run(step, message, ", retry=3")
    assert isinstance(raised.value.__cause__, ModuleError)
    assert reason in str(raised.value)
    assert raised.value.run.errors["attempts"].tolist() == [1]
    assert run("echo", 1).value == 1


def test_a_message_past_the_size_limit(shop):
    with pytest.raises(FlowError, match=r"module shop: the message for echo takes .* size limit"):
        run("echo", "x" * (64 * 1024 * 1024))
    assert len(run("echo", "x" * 1_000_000).value) == 1_000_000


def test_not_even_an_exit_in_a_step_ends_the_worker(shop):
    with pytest.raises(FlowError, match="SystemExit: 3"):
        run("leave")
    assert run("pid").value == shop.pid


def test_real_records_cross_unchanged(shop, data):
    quakes = list(flownb.read(data / "earthquakes.json", at="features"))
    flow = Flow.parse('each(parallel=8):\n    echo with module="shop"\ncollect')
    assert flow.run(quakes).value == quakes


def test_a_model_comes_back_as_a_dict(shop):
    assert run("make", "model").value == {"number": 1, "cents": 0}


def test_a_deadline_reaches_the_step(shop, tmp_path):
    def enter():  # on a busy machine the time may be up before the step's turn
        with pytest.raises(FlowError, match=r"timed out|no turn in time"):
            run("held", str(tmp_path), ", timeout=0.5")
        return lines(tmp_path / "entered")

    until(enter)
    until((tmp_path / "cancelled").exists)


def test_a_large_parent_is_not_sent_with_every_item(shop):
    rows = ["x" * 30_000] * 50
    text = 'each:\n    {} with module="shop"\ncollect'
    assert Flow.parse(text.format("position")).run(rows).value == list(range(50))
    with pytest.raises(FlowError, match=r"ctx\.parent was not sent to the module, as it is larger"):
        Flow.parse(text.format("whereabouts")).run(rows)


def test_more_async_calls_than_threads_are_in_flight_together(shop):
    async def same(number):
        return number

    text = 'each(parallel=700):\n    same\n    awaited(0.2) with module="shop"\ncollect'
    assert Flow.parse(text, {"same": same}).run(range(700)).value == list(range(1, 701))


def test_steps_of_one_module_in_one_process_are_direct_calls(shop):
    assert run("directly", "shop").value is True


def test_a_component_has_an_instance_for_each_step_with_ports_and_settings(shop, tmp_path):
    text = 'a = meter(2, log) with module="shop"\n---\nb = meter(2, log) with module="shop"'
    flow = Flow.parse(text, {"log": str(tmp_path / "log")})
    assert [flow.send("a", n).value for n in (1, 2)] == [None, None]
    flow.send("b._settings", {"rate": 10})
    assert flow.send("b", 1).value["sum"] == 10
    with pytest.raises(FlowError, match="rate: Input should be greater than 0"):
        flow.send("b._settings", {"rate": 0})
    with pytest.raises(FlowError, match="ValidationError"):
        flow.send("b", "many")
    assert flow.send("b", 1).value["sum"] == 20
    assert flow.send("b._control", "press").snapshot().steps["b"].control == shop.pid


def test_a_wire_may_enter_any_port_of_a_component(shop, request):
    text = 'm = meter with module="shop"\n---\nstart = int\nstart -> m.read'
    flow = Flow.parse(text + "\nm -> end\n---\nend = dict", name=request.node.name)
    assert flow.run("5").value["sum"] == 0


def test_an_interrupt_does_not_wait_for_the_worker(shop, tmp_path):
    def interrupt():
        until((tmp_path / "entered").exists)
        os.kill(os.getpid(), signal.SIGINT)

    flow = Flow.parse('each:\n    held with module="shop"\ncollect')
    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        flow.run([str(tmp_path)])
    assert flow.last.done["pending"].tolist() == [1]
    (tmp_path / "go").touch()
    assert flow.resume().value == [shop.pid]


def test_a_worker_finishes_its_work_on_sigterm(own_worker, tmp_path):
    flow = Flow.parse('held with module="own"')
    with ThreadPoolExecutor() as pool:
        running = pool.submit(flow.run, str(tmp_path))
        until(lambda: lines(tmp_path / "entered"))
        own_worker.process.terminate()
        own_worker.wait_for("finishing the work in hand")
        (tmp_path / "go").touch()
        assert running.result().value == own_worker.pid
    assert own_worker.process.wait(30) == 0
    with pytest.raises(FlowError, match=r"module own .*has no worker") as raised:
        flow.run(str(tmp_path))
    assert raised.value.retryable


def test_a_step_may_take_longer_than_the_silence_allowed(own_worker, monkeypatch):
    monkeypatch.setenv("FLOWNB_WORKER_SILENCE", "3")  # twelve of the worker's signs of life
    assert Flow.parse('nap with module="own"').run(4).value == 4


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP])
def test_a_worker_that_dies_or_freezes_fails_its_hop(own_worker, fate, monkeypatch):
    monkeypatch.setenv("FLOWNB_WORKER_SILENCE", "1")
    with pytest.raises(FlowError, match="ModuleUnavailable: module own") as raised:
        Flow.parse('suffer with module="own", timeout=25').run(fate)
    assert raised.value.retryable


def test_a_file_with_no_steps_is_refused(capsys):
    assert serve_module("empty", {"note": steps.note}) == 2
    assert "offers no step" in capsys.readouterr().err


def test_without_nats_a_flow_listens_for_no_signals():
    assert listen_for_signals("flow", print) is None


@pytest.mark.parametrize("extra", ["nats", "grpc"])
def test_a_missing_package_names_its_extra(extra, monkeypatch):
    monkeypatch.setitem(sys.modules, extra, None)
    monkeypatch.setenv("TINY_NATS_URL", "nats://unused" if extra == "nats" else "")
    with pytest.raises(ImportError, match=rf'pip install "flownb\[{extra}\]"'):
        run("echo")


def test_the_transports_load_only_when_used():
    code = "import sys, flownb.remote; print({'nats', 'grpc', 'pandas'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_version_caches_a_modules_results_with_the_place_that_it_read(shop):
    def run(step, items):
        return Flow.parse(f'each:\n    {step} with module="shop", cache="v1"\ncollect').run(items)

    assert run("scale(3)", [1, 2]).reused == {}
    again = run("scale(3)", [2, 5, 1])
    assert (again.value, again.reused) == ([6, 15, 3], {"scale": 2})
    assert run("scale(4)", [1]).value == [4]
    assert run("length_of('item')", ["a", "bb", "a"]).value == [1, 2, 1]
    mapped = "length_of('item') with map=1, module='shop', cache='v1'"
    assert Flow.parse(f"each:\n    {mapped}\ncollect").run(["a", "bb"]).value == [1, 2]


def test_a_module_counts_and_its_errors_keep_their_meaning(shop):
    text = 'each([0, 5, 9], on_error="continue"):\n    metered with module="shop", retry=1'
    with pytest.raises(FlowError, match="metered stopped the run: enough") as raised:
        Flow.parse(text).run()
    ended = raised.value.run
    assert ended.items["status"].tolist() == ["failed", "ok", "pending"]
    assert ended.usage.loc["metered", ["calls", "refused", "tokens"]].tolist() == [5, 2, 24]
