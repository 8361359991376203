"""A step that is told to slow down, in real threads, tasks and processes."""

import threading

import pytest

import flownb
from flownb.progress import Pace
from tests.acceptance.support import Spy, counts, failure, interrupted, parse, run, until
from tests.services import stand_in
from tests.services.limits import AtOnce, Bucket
from tests.services.stand_in import CHAT, limited, serving
from tests.services.test_clients import dask  # noqa: F401


@pytest.mark.parametrize("limit", [lambda: Bucket(10, 0.1), lambda: AtOnce(1)], ids=["rate", "cap"])
@pytest.mark.parametrize(
    "step",
    [
        "by_urllib with",
        "by_aiohttp with",
        'by_urllib with executor="process",',
        "by_urllib with executor=far,",
        'http_request("{{$}}") with',
    ],
)
def test_no_item_fails_and_most_calls_are_taken(step, limit, request):
    limit, far = limit(), request.getfixturevalue("dask") if "far" in step else None
    with serving(limited(limit, 0.003)) as url:
        text = f"each([url] * 150, parallel=12):\n    {step} retry=0"
        done = run(
            text, url=url, far=far, by_urllib=stand_in.by_urllib, by_aiohttp=stand_in.by_aiohttp
        )
    assert done.usage.iloc[0][["calls", "refused"]].tolist() == [150 + limit.refused, limit.refused]
    assert limit.refused < 75


def test_a_refusal_uses_up_no_try_but_is_an_attempt():
    def step(_, ctx: flownb.Context):
        if ctx.attempt < 6:
            raise flownb.Busy(after=0) if ctx.attempt < 5 else OSError
        return ctx.attempt

    done = run("step with retry=Retry(1, wait=0)", step=step)
    assert (done.value, done.nodes.retries[0], done.usage.refused["step"]) == (6, 1, 4)


def test_an_item_that_is_always_refused_while_others_succeed_fails():
    def step(n):
        if n == 0:
            refusals.append(n)
            raise flownb.Busy(after=0)
        if len(refusals) < 10:
            threading.Event().wait(0.001)

    refusals = []
    done = run(
        'each(range(3000), parallel=3, on_error="continue"):\n    step with retry=3', step=step
    )
    assert (counts(done), done.errors["type"].tolist()) == ((2999, 0, 1, 0), ["Busy"])


def test_a_service_that_takes_nothing_stops_the_run_with_its_items_pending(workers):
    def step(n):
        if n > 1 and not is_back:
            raise flownb.Busy(after=0.02)
        return n

    is_back = False
    flow = parse(
        "each(range(9), parallel=workers):\n    step with retry=Retry(patience=0.1)\ncollect",
        locals(),
    )
    error = failure(flow.run)
    assert "step stopped the run: the service has refused every call" in str(error)
    assert (error.run.status, counts(error.run)) == ("failed", (2, 0, 0, 7))
    is_back = True
    assert flow.resume().value == list(range(9))


def test_the_whole_step_waits_as_told_and_says_so_until_an_interrupt(workers):
    def refuse(_):
        raise flownb.Busy(after=600)

    def is_held_back():
        said.append(flow.last and flow.last.snapshot().steps["step"].held_back)
        return said[-1]

    step, said = Spy(refuse), []
    flow = parse("each(range(99), parallel=workers):\n    step with retry=3", locals())
    assert counts(interrupted(flow, when=is_held_back)) == (0, 0, 0, 99)
    assert said[-1] == "slowed by the service: 1 at a time, waiting 10 min"
    assert len(step.calls) <= workers


def test_the_time_left_includes_the_wait_that_the_service_asks_for():
    def step(n):
        if n == 3:
            raise flownb.Busy(after=600)
        return look() or n

    def look():
        seen.append(snapshot := flow.last and flow.last.snapshot())
        return snapshot and snapshot.steps["step"].held_back

    flow, seen = parse("each(range(5)):\n    step with retry=3", locals()), []
    interrupted(flow, when=look)
    pace = Pace(flow.graph)
    measured = [pace.measure(at) for at in sorted(filter(None, seen), key=lambda at: at.seconds)]
    assert measured[-1].seconds_left > 500


def test_http_request_slows_each_host_by_itself():
    def healthy(_):
        served.append(1)
        return 200, {}, CHAT

    served = []
    with serving(lambda _: (429, {"Retry-After": "600"}, {})) as busy, serving(healthy) as free:
        flow = parse(
            'each(urls, parallel=2):\n    http_request("{{$}}") with retry=3',
            urls=[busy] + [free] * 30,
        )
        interrupted(flow, when=lambda: until(lambda: len(served) == 30) or True)
    assert len(served) == 30
