"""``flownb.count``, ``run.usage`` and the estimates."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import BaseModel

import flownb
from flownb.canvas.widget.status import status_line
from flownb.estimates import trial_line
from flownb.progress import Pace
from flownb.stored import open_run
from tests.acceptance.support import Spy, failure, parse, run


def helper(n):
    flownb.count(tokens=n, dollars=0.5)
    return n


def plain(n):
    return helper(n)


def with_context(n, ctx: flownb.Context):
    return helper(n)


def generator(n):
    yield helper(n)


async def in_a_task(n):
    async def inner():
        return await asyncio.to_thread(helper, n)

    return await asyncio.create_task(inner())


def in_a_flow(n):
    return flownb.Flow.parse("plain", globals()).run(n).value


def other(n):
    flownb.count(pages=1)
    return n


@pytest.mark.parametrize("watched", [False, True])
@pytest.mark.parametrize(
    "option",
    [
        "",
        "retry=1",
        "timeout=30",
        'executor="process"',
        "executor=threads",
        "cache=True",
        "keep=True",
    ],
)
@pytest.mark.parametrize("step", [plain, with_context, generator, in_a_task, in_a_flow])
def test_each_count_goes_to_its_own_step(step, option, watched, workers):
    with ThreadPoolExecutor() as threads:
        options = f" with {option}" * bool(option)
        text = f"each(range(80), parallel=workers):\n    step{options}\n    other"
        flow = parse(text, step=step, other=other, threads=threads, workers=workers)
        flow.watchers += [lambda: None] * watched
        usage = flow.run().usage
    assert usage.drop(columns="seconds").to_dict("index") == {
        "step": {"calls": 80, "reused": 0, "refused": 0, "tokens": 3160, "dollars": 40, "pages": 0},
        "other": {"calls": 80, "reused": 0, "refused": 0, "tokens": 0, "dollars": 0, "pages": 80},
    }
    assert (usage.seconds > 0).all()


def test_failed_tries_count_and_invalid_input_is_no_call():
    class Order(BaseModel):
        n: int

    def step(order: Order):
        return 1 / helper(order.n)

    for option, calls in (("", 2), (" with retry=QUICK", 5)):
        rows = [{"n": 0}, {"n": "x"}, {"n": 1}]
        usage = run(
            f'each(rows, on_error="continue"):\n    step{option}', rows=rows, step=step
        ).usage
        assert usage.loc["step", ["calls", "dollars"]].tolist() == [calls, calls / 2]


@pytest.mark.parametrize("durable", [False, True])
def test_a_resume_has_its_own_work_and_counts_what_it_kept(durable):
    check = Spy(bad=[3])
    flow = parse("list\neach:\n    check\n    plain", check=check, plain=plain)
    failure(lambda: flow.run(range(5), durable=durable))
    check.mend()
    resumed = flow.resume()
    assert resumed.usage[["calls", "reused", "tokens"]].values.tolist() == [
        [0, 1, 0],
        [2, 3, 0],
        [2, 3, 7],
    ]
    if durable:
        assert open_run(resumed.id).usage.equals(resumed.usage)


def test_outside_a_flow_it_does_nothing():
    assert helper(1) == run("other", 1, other=other).value
    assert list(run("str").usage.columns) == ["calls", "reused", "refused", "seconds"]


@pytest.mark.parametrize(
    ("counted", "says"),
    [
        ({"tokens": "7"}, "needs a number"),
        ({"tokens": None}, "or 0"),
        ({"n": float("nan")}, "finite"),
        ({"calls": 1}, "another name"),
    ],
)
def test_a_count_that_is_no_number(counted, says):
    assert says in str(failure(parse("step", step=lambda _: flownb.count(**counted)).run))


def test_a_trial_ends_with_an_estimate():
    def step(_):
        flownb.count(tokens=525)

    def line(source, option=""):
        return trial_line(
            parse(f"each({source}):\n    step{option}", step=step).run(limit=10).record
        )

    whole = "Trial: 10 of 12,000 items."
    assert (
        line("range(12_000), parallel=100", " with rate=50")
        == f"{whole} All would take about 4 min and 6.3M tokens."
    )
    assert line("iter(range(99))") == "Trial: 10 items."
    line("range(12_000)", " with cache=True")
    assert "say nothing of the cost" in line("range(12_000)", " with cache=True")


def test_the_totals_show_live_with_an_estimate():
    def step(n):
        if n == 25:
            snapshot = flow.last.snapshot()
            lines.append(status_line(snapshot, Pace(flow.graph).measure(snapshot)))
        flownb.count(tokens=100)

    lines, flow = [], parse("each(range(100)):\n    step", step=step)
    flow.run()
    assert lines[0].endswith("25 of 100 · 2,500 tokens of about 10,000")


def test_each_record_is_a_call_of_write(tmp_path):
    usage = run("each(range(3)):\n    write(path)", path=tmp_path / "out.jsonl").usage
    assert usage.calls.to_dict() == {"write": 3}
