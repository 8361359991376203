"""Each way to stop a run early lets its calls in flight finish, and leaves a run that resumes."""

import threading
import time
import urllib.error

import pytest

import flownb
from tests.acceptance.support import Spy, counts, failure, parse, run


def denied():
    return urllib.error.HTTPError("", 401, "Unauthorized", {}, None)


@pytest.fixture(params=[False, True], ids=["in memory", "durable"])
def durable(request):
    return request.param


@pytest.mark.parametrize("option", ["", " with retry=3"])
def test_twenty_denials_in_a_row_stop_the_run(option, durable):
    def step(n):
        calls.append(n)
        if n >= 200 and not has_credit:
            raise denied()

    calls, has_credit = [], False
    flow = parse(f'each(range(300), on_error="continue"):\n    step{option}', step=step)
    error = failure(lambda: flow.run(durable=durable))
    assert "denied 20 calls in a row" in str(error)
    assert (error.run.status, counts(error.run), len(calls)) == ("failed", (200, 0, 20, 80), 220)
    has_credit = True
    assert (flow.resume().status, len(calls)) == ("ok", 320)


@pytest.mark.parametrize("every", [2, 100])
def test_denials_between_successes_do_not(every):
    error = denied()

    def step(n):
        if n % every == 0:
            raise error

    assert (
        run(f'each(range({every * 50}), on_error="continue"):\n    step', step=step).status
        == "partial"
    )


def test_max_errors(durable):
    step = Spy(bad=range(0, 100, 10))
    flow = parse('each(range(100), on_error="continue", max_errors=3):\n    step', step=step)
    error = failure(lambda: flow.run(durable=durable))
    assert "each stopped the run: 3 items have failed" in str(error)
    assert counts(error.run) == (18, 0, 3, 79)
    step.mend()
    assert (flow.resume().status, len(step.calls)) == ("ok", 82)


@pytest.mark.parametrize(
    "option", ["", " with retry=3", " with timeout=30", ' with executor="process"']
)
@pytest.mark.parametrize(
    "text",
    [
        'each(range(6), on_error="continue"):\n    {}\ncollect',
        "each([range(6)], parallel=2):\n    each:\n        {}",
        "each(range(6)):\n    {}:\n        .error:\n            str",
    ],
)
def test_a_step_may_stop_the_run(text, option, durable, tmp_path):
    def step(n):
        if n == 3 and not (tmp_path / "go on").exists():
            raise flownb.Stop("the moon is wrong")

    flow = parse(text.format(f"step{option}"), step=step)
    error = failure(lambda: flow.run(durable=durable))
    assert str(error).startswith("step stopped the run: the moon is wrong\n")
    assert (error.run.status, counts(error.run, -1)) == ("failed", (3, 0, 0, 3))
    (tmp_path / "go on").touch()
    assert counts(flow.resume(), -1) == (6, 0, 0, 0)


def test_calls_in_flight_finish_and_no_file_is_written(tmp_path):
    def step(n):
        both.wait(10)
        if n == 0:
            raise flownb.Stop
        time.sleep(0.7)  # longer than an interrupt would wait
        return {"n": n}

    both, path = threading.Barrier(2), tmp_path / "out.json"
    flow = parse("each(range(9), parallel=2):\n    step\n    write(path)", locals())
    assert (counts(failure(flow.run).run), path.exists()) == ((1, 0, 0, 8), False)


def pay(n):
    flownb.count(dollars=0.5)
    return n


@pytest.mark.parametrize("source", ["range(10)", "iter(range(10))"])
def test_a_budget_holds_over_the_run_and_its_resumes(durable, source):
    def flow(dollars):
        return parse(f'each({source}, budget={{"dollars": {dollars}}}):\n    pay\ncollect', pay=pay)

    error = failure(lambda: flow(2).run(durable=durable))
    assert "its budget of 2 dollars is used up" in str(error)
    assert (error.run.status, counts(error.run)[0]) == ("failed", 4)
    again = failure(flow(3).resume, error.run).run
    assert (counts(again)[0], again.usage.dollars["pay"]) == (6, 1)
    assert flow(5).resume(again).value == list(range(10))


@pytest.mark.parametrize("durable", [False, True])
def test_a_resume_with_its_budget_still_used_up_has_the_finished_items(durable):
    rows = list(range(10))
    flow = parse('each(rows, budget={"dollars": 2}):\n    pay\ncollect', rows=rows, pay=pay)
    failure(lambda: flow.run(durable=durable))
    rows.reverse()
    again = failure(flow.resume).run
    assert (counts(again), again.usage.calls["pay"]) == ((4, 0, 0, 6), 0)
    flow.set_arguments("each", {"budget": '{"dollars": 9}'})
    assert (flow.resume().value, flow.last.usage.calls["pay"]) == (rows, 6)


def test_a_used_up_budget_stops_a_replay_whose_calls_are_made_again():
    def priced(n, models):
        return pay(n)

    models = ["small"]
    flow = parse('each(range(10), budget={"dollars": 2}):\n    priced(models)', locals())
    failure(lambda: flow.run(durable=True))
    models.append("large")
    assert failure(flow.resume).run.usage.calls["priced"] <= 1


def test_a_budget_for_a_name_that_nothing_counts_stops_the_run():
    text = 'each(range(99), budget={{"{}": 500}}):\n    where(lambda n: n > 29)\n    pay'
    error = failure(parse(text.format("dolars"), pay=pay).run)
    assert "Did you mean 'dollars'?" in str(error)
    assert counts(error.run) == (20, 30, 0, 49)
    assert run(text.format("dollars"), pay=pay).status == "ok"


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("each([], budget=5)", "a dict of names and amounts"),
        ('each([], budget={"dollars": -1})', "0 or more, not -1"),
        ('each([], budget={"dollars": "5"})', "needs a number"),
        ('each([], on_error="continue", max_errors=0)', "max_errors"),
        ("each([], max_errors=5)", 'goes with on_error="continue"'),
        ("str with retry=Retry(patience=-1)\neach", "patience is seconds"),
    ],
)
def test_bad_settings(text, says):
    with pytest.raises(flownb.DefinitionError, match=says):
        parse(f"{text}:\n    str")
