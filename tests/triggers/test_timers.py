import contextvars
import queue
import threading
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from flownb import DefinitionError, Flow
from flownb.triggers import timers


def test_a_failed_tick_shows_in_runs_and_does_not_stop_the_next(serve):
    ticks = queue.SimpleQueue()

    def work(message):
        ticks.put(message["tick"])
        return 1 / message["tick"]

    server = serve("ticker(0.01)\nwork", work=work)
    assert [ticks.get(timeout=30) for _ in range(3)] == [0, 1, 2]
    server.stop(30)
    assert list(server.runs.status[:3]) == ["failed", "ok", "ok"]
    assert "ZeroDivisionError" in server.runs.error[0]
    assert server.last_error.run.id == server.runs.id[0]
    assert server.url is None


def test_ticks_never_overlap(serve):
    alone, fired = threading.Lock(), threading.Semaphore(0)
    text = "ticker(0.001)\nenter\ndelay(0.02)\nleave"

    def enter(_):
        assert alone.acquire(blocking=False)

    server = serve(text, enter=enter, leave=lambda _: alone.release() or fired.release())
    assert all(fired.acquire(timeout=30) for _ in range(5))
    server.stop(30)
    assert set(server.runs.status) == {"ok"}


def test_missed_ticks_are_skipped_and_the_beat_does_not_drift(serve, monkeypatch):
    clock, real_wait = SimpleNamespace(now=100.0, reader=None), threading.Event.wait
    starts, durations = queue.SimpleQueue(), iter([1, 35])

    def monotonic():
        clock.reader = threading.current_thread()
        return clock.now

    def wait(event, timeout=None):
        """The ticker's waits pass on the clock alone."""
        if timeout is None or threading.current_thread() is not clock.reader:
            return real_wait(event, timeout)
        clock.now += max(timeout, 0)
        return event.is_set()

    def work(_):
        starts.put(clock.now)
        clock.now += next(durations, 1)

    monkeypatch.setattr(timers, "time", SimpleNamespace(monotonic=monotonic))
    monkeypatch.setattr(threading.Event, "wait", wait)
    with serve("ticker(10)\nwork", work=work):
        assert [starts.get(timeout=30) for _ in range(4)] == [100, 110, 150, 160]


def test_cron_fires(serve):
    messages = queue.SimpleQueue()
    serve('cron("* * * * * *", message="now")\nmessages.put', messages=messages)
    assert messages.get(timeout=30) == "now"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("ticker(0)", "seconds"),
        ('ticker(float("nan"))', "seconds"),
        ("ticker", "needs its argument"),
        ('cron("61 * * * *")', "bad minute"),
        ('cron("daily")', "five fields"),
        ('cron("0 0 30 2 *")', "schedule"),
        ('cron("* * * * *", timezone="Europe/Pariss")', "Europe/Paris'"),
        ("signal with retry=2", "the step that does the work"),
        ("str\nsignal", "heads a chain"),
    ],
)
def test_a_mistake_shows_before_serving(text, words):
    with pytest.raises(DefinitionError, match=words):
        Flow.parse(text)


def test_a_flow_with_no_trigger_cannot_serve(serve, monkeypatch):
    monkeypatch.delenv("TINY_NATS_URL", raising=False)
    with pytest.raises(DefinitionError, match="has no trigger"):
        serve("str")


def test_a_step_can_stop_its_own_server():
    serving, ended = threading.Event(), threading.Event()

    def stop(_):
        assert serving.wait(30)
        flow.server.stop()

    flow = Flow.parse("ticker(0.01)\nstop", {"stop": stop})
    flow.on("end", lambda _: ended.set())
    flow.serve()
    serving.set()
    assert ended.wait(30)
    assert (flow.last.status, flow.server) == ("ok", None)


def test_a_plain_run_fires_once():
    assert Flow.parse("signal([1])").run().value == [1]
    assert Flow.parse("signal([1])").run(0).value == 0
    assert Flow.parse("ticker(60)").run().value["tick"] == 0
    assert Flow.parse('cron("0 0 * * *", "go")').run().value == "go"
    assert Flow.parse("http_server").run().value["method"] == "GET"
    assert Flow.parse('http_server\nmap("{{$.body}}")').run({"body": 2}).value == 2


def test_the_button_sends_a_fresh_copy_of_the_message():
    flow = Flow.parse("signal([1, 2])\nmap(list.pop)")
    presses = [{"send": True}, None, {}, {"message": [7]}, {"send": False}]
    assert [flow.send("signal._control", press).value for press in presses] == [2, 2, 2, 7, None]


def test_nothing_has_fired_yet(serve):
    runs = serve("signal").runs
    assert runs.empty
    assert list(runs) == ["id", "trigger", "started", "seconds", "status", "http_status", "error"]


def test_cron_takes_crontabs_nicknames():
    cron = Flow.parse('cron("@weekly", timezone="UTC")').graph.steps["cron"].binding.component
    friday, sunday = (datetime(2026, 10, day, tzinfo=UTC).timestamp() for day in (23, 25))
    assert cron.next_after(friday) == sunday


def test_each_firing_starts_from_the_context_variables_of_serve(serve):
    tenant, seen = contextvars.ContextVar("tenant"), queue.SimpleQueue()
    tenant.set("at serve")
    serve("ticker(0.01)\nwork", work=lambda _: (seen.put(tenant.get()), tenant.set("changed")))
    assert [seen.get(timeout=30) for _ in range(2)] == ["at serve"] * 2
