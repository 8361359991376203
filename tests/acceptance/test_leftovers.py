"""What a run shows of credentials, and what it leaves behind."""

import asyncio
import contextlib
import gc
import subprocess
import sys
import threading
import traceback
import weakref

import pytest

import flownb
from flownb.notebook.results import results_of
from tests.acceptance.support import (
    CEILING,
    counts,
    failure,
    interrupted,
    parse,
    press_stop,
    run,
)

KEY = "sk-" + "proj-Zq81mmPa0x7Lw2Rr"


def refuse(item):
    raise ValueError("Unexpected token: 42")


def test_a_run_holds_its_data_whole_and_the_cell_hides_only_keys():
    items = [
        {"token": "the"},
        {"title": "Top secret: 3 tips for a Basic HTML5 course"},
        {"token": KEY},
    ]
    result = run('each(on_error="continue"):\n    refuse', items, refuse=refuse)
    assert result.errors.input.tolist() == result.items.input.tolist() == items
    assert set(result.errors.message) == {"Unexpected token: 42"}
    for shown in results_of(result, "job").values():
        assert ("the" in shown, "Basic HTML5" in shown, KEY in shown) == (True, True, False)


SCRIPT = f"""
import os, flownb

class Denied(Exception):
    status_code = 401

def connect(key):
    try:
        raise OSError("no use: " + os.environ["SHOP_API_KEY"])
    except OSError as error:
        raise Denied("Incorrect API key provided: " + key) from error

def ask(_):
    return connect("{KEY}")

try:
    flownb.Flow.parse("ask", globals()).run()
except flownb.FlowError as error:
    assert isinstance(error.__cause__, Denied) and error.__cause__.status_code == 401
    assert len(str(error.run.errors.exception[0])) > 50
    raise
"""


def test_a_traceback_in_a_script_shows_no_key(tmp_path, monkeypatch):
    (script := tmp_path / "job.py").write_text(SCRIPT)
    monkeypatch.setenv("SHOP_API_KEY", "plum42tree")
    said = subprocess.run([sys.executable, script], capture_output=True, text=True).stderr
    assert KEY[3:] not in said
    assert "plum42tree" not in said
    assert 'return connect("***")' in said
    assert "FlowError: ask failed" in said


@pytest.mark.parametrize(
    ("text", "under_caret"),
    [
        (f'ask(api_key="{KEY}") with retyr=3', "retyr"),
        (f'ask(connect("{KEY}"))', "connect"),
        (f'aks("{KEY}")', "aks"),
    ],
)
def test_a_slip_is_quoted_without_its_key(text, under_caret):
    def connect(key):
        raise ValueError(f"bad key {key}")

    with pytest.raises(flownb.DefinitionError) as caught:
        parse(text, ask=lambda message, *_, api_key=None: message, connect=connect)
    assert KEY[3:] not in "".join(traceback.format_exception(caught.value)) + repr(caught.value)
    *_, line, caret = str(caught.value).splitlines()
    assert line[caret.index("^") :].startswith(under_caret)


class Large:
    pass


def test_only_the_first_failures_keep_their_variables(workers):
    alive = weakref.WeakSet()

    def inner(_):
        alive.add(large := Large())
        raise KeyError(id(large))

    def step(item):
        try:
            inner(item)
        except KeyError:
            raise ValueError from None

    result = run(f'each(range(50), parallel={workers}, on_error="continue"):\n    step', step=step)
    gc.collect()
    assert len(alive) == 5
    assert "raise ValueError from None" in "".join(
        traceback.format_exception(result.errors.exception[49])
    )


def test_the_failure_that_ends_a_run_keeps_its_variables():
    def step(item):
        raise ValueError

    text = (
        'each(range(9), on_error="continue"):\n    step\n---\nmore = each([77]):\n    last = step'
    )
    cause = failure(parse(text, step=step).run).__cause__
    assert cause.__traceback__.tb_frame.f_locals == {"item": 77}


def test_calls_that_hang_hold_a_limited_number_of_threads(release):
    before = threading.active_count()
    text = 'each(range(1000), parallel=8, on_error="continue"):\n    hang with timeout=0.01'
    flow = parse(text, hang=lambda _: release.wait())
    assert "100 calls have timed out and not returned" in str(failure(flow.run))
    assert threading.active_count() - before <= 100 + 2 * 8
    assert counts(flow.last)[3] >= 1000 - 108
    release.set()
    assert counts(parse(text.replace("0.01", "10"), hang=abs).resume(flow.last))[0] == 1000


CALLS = []


def stop_at_one(n):
    CALLS.append(n)
    if CALLS == [0, 1]:
        press_stop()
        threading.Event().wait(CEILING)
    return n


def swallows(n):
    with contextlib.suppress(BaseException):
        return stop_at_one(n)


def swallows_and_fails(n):
    try:
        return stop_at_one(n)
    except BaseException:
        raise ValueError from None


def swallows_and_yields(n):
    yield swallows(n)


def swallows_a_later_steps(n, ctx: flownb.Context):
    with contextlib.suppress(BaseException):
        ctx.emit("out", n)
    return flownb.DROP


def swallows_a_flows(n):
    with contextlib.suppress(BaseException):
        return run("stop_at_one", n, stop_at_one=stop_at_one).value


@pytest.mark.parametrize("durable", [False, True])
@pytest.mark.parametrize(
    "body",
    [
        "swallows",
        "swallows with cache='v1', retry=QUICK",
        "swallows_and_fails",
        "swallows_and_yields",
        "swallows_a_later_steps\n    stop_at_one",
        "swallows_a_flows",
    ],
)
def test_a_step_that_swallows_the_interrupt_stays_pending(body, durable):
    CALLS.clear()
    tracer = sys.gettrace()
    flow = parse(f'each(range(3), on_error="continue"):\n    {body}\ncollect', dict(globals()))
    assert counts(interrupted(flow, start=lambda: flow.run(durable=durable))) == (1, 0, 0, 2)
    assert sys.gettrace() is tracer
    assert flow.resume().value == [0, 1, 2]


def test_so_does_one_that_swallows_it_on_another_thread():
    def step(n, ctx: flownb.Context):
        with contextlib.suppress(BaseException):
            press_stop()
            ctx.sleep(CEILING)

    assert counts(interrupted(parse("each([1], parallel=2):\n    step", step=step))) == (0, 0, 0, 1)


def test_an_async_step_that_blocks_the_callers_loop_is_interrupted():
    async def step(n):
        await asyncio.sleep(0)
        return swallows(n)

    CALLS.clear()
    flow = parse("each(range(3)):\n    step", step=step)
    result = interrupted(flow, start=lambda: asyncio.run(flow.arun()))
    assert counts(result) == (1, 0, 0, 2)
    assert result.record.seconds < CEILING
