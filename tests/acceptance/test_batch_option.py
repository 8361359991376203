"""``with batch=``."""

import asyncio
import threading
import urllib.error

import numpy as np
import pandas as pd
import pytest
from pydantic import BaseModel

import flownb
from tests.acceptance.support import (
    CEILING,
    Spy,
    counts,
    failure,
    interrupted,
    node,
    parse,
    press_stop,
    run,
)


class Doubler:
    """A call fails if it holds one of ``bad``."""

    def __init__(self, bad=(), error=lambda n: ValueError(f"bad {n}")):
        self._bad, self._error, self._calls = list(bad), error, []

    def __call__(self, numbers):
        self._calls.append(list(numbers))
        for number in set(numbers) & set(self._bad):
            raise self._error(number)
        return [2 * number for number in numbers]

    @property
    def calls(self):
        return sorted(self._calls)

    def mend(self):
        self._bad.clear()
        self._calls.clear()


def status(code):
    return lambda _: urllib.error.HTTPError("http://service", code, "no", {}, None)


@pytest.fixture(params=["plain", "watched", "durable"])
def start(request):
    def start(flow, **more):
        if request.param == "watched":
            flow.watchers.append(lambda: None)
        return flow.run(durable=request.param == "durable", **more)

    return start


def doubling(double, workers=1, options="", size=10, loop="", after="", **names):
    text = f"each(range({size}), parallel={workers}{loop}):\n    double with batch=4{options}\n"
    return parse(text + after + "collect", double=double, **names)


def test_each_item_gets_its_own_result(workers, start):
    double = Doubler()
    result = start(doubling(double, workers))
    assert double.calls == [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9]]
    assert result.outputs().value.to_dict() == {n: 2 * n for n in range(10)}
    assert result.usage.calls["double"] == 3
    assert (node(result, "double")["received"], node(result, "double")["sent"]) == (10, 10)
    assert result.snapshot().steps["double"].finished == 10


def test_map_validation_and_into_are_for_each_item(workers, start):
    class Text(BaseModel):
        words: str

    def embed(texts: list[Text]):
        return [{"size": len(text.words), "with": len(texts)} for text in texts]

    text = f"""
        each(rows, parallel={workers}, on_error="continue"):
            embed with batch=3, map={{"words": "{{{{$.text}}}}"}}, into="*"
        collect
    """
    result = start(parse(text, embed=embed, rows=[{"text": t} for t in ("a", 5, "ccc", "dd")]))
    assert result.value == [{"text": t, "size": len(t), "with": 3} for t in ("a", "ccc", "dd")]
    assert result.errors[["index", "type"]].to_numpy().tolist() == [[1, "ValidationError"]]


def test_later_steps_have_their_own_item_and_fail_alone(workers, start):
    def check(doubled, ctx: flownb.Context):
        assert doubled != 6
        return ctx.index, ctx.item, doubled

    flow = doubling(
        Doubler(), workers, loop=', on_error="continue"', after="    check\n", check=check
    )
    assert start(flow).value == [(n, n, 2 * n) for n in range(10) if n != 3]


def test_a_bad_item_fails_alone_and_only_it_is_resumed(workers, start):
    double = Doubler(bad=[5])
    flow = doubling(double, workers, ", retry=QUICK", loop=', on_error="continue"')
    result = start(flow)
    assert result.errors[["index", "input", "message"]].to_numpy().tolist() == [[5, 5, "bad 5"]]
    assert double.calls == sorted(
        [[0, 1, 2, 3], *[[4, 5, 6, 7]] * 4, [4, 5], [4], [5], [6, 7], [8, 9]]
    )
    double.mend()
    assert flow.resume().value == list(range(0, 20, 2))
    assert double.calls == [[5]]


def test_a_loop_that_stops_keeps_the_rest_of_that_batch(start):
    double = Doubler(bad=[5])
    flow = doubling(double)
    assert failure(start, flow).index == 5
    assert counts(flow.last) == (7, 0, 1, 2)
    double.mend()
    assert flow.resume().value == list(range(0, 20, 2))
    assert [sorted(call) for call in double.calls] == [[5, 8, 9]]


@pytest.mark.parametrize(
    "error", [status(500), status(401), lambda _: ConnectionError(), lambda _: flownb.Retryable()]
)
def test_trouble_with_the_service_is_not_halved(error):
    double = Doubler(bad=[5], error=error)
    result = doubling(double, loop=', on_error="continue"').run()
    assert len(double.calls) == 3
    assert result.errors["index"].tolist() == [4, 5, 6, 7]
    assert result.errors.input.tolist() == [4, 5, 6, 7]


def test_one_denied_call_is_not_twenty():
    double = Doubler(bad=[5], error=status(401))
    text = 'each(range(100), on_error="continue"):\n    double with batch=50'
    assert counts(run(text, double=double)) == (50, 0, 50, 0)


def test_a_half_is_retried_for_trouble_with_the_service():
    errors = iter([status(400), status(503)])

    def double(numbers):
        if error := next(errors, None):
            raise error(0)
        return numbers

    assert doubling(double, options=", retry=QUICK", size=4).run().value == [0, 1, 2, 3]


def test_halving_stops_when_nothing_succeeds():
    double = Doubler(bad=range(640), error=lambda _: KeyError("model"))
    result = run('each(range(640), on_error="continue"):\n    double with batch=64', double=double)
    assert counts(result) == (0, 0, 640, 0)
    assert [call for call in double.calls if len(call) == 1] == [[0], [1], [2], [3]]
    assert len(double.calls) == 11 + 9


def test_halving_goes_on_once_something_has_succeeded():
    double = Doubler(bad=range(1, 7), error=lambda _: KeyError("text"))
    result = run('each(range(16), on_error="continue"):\n    double with batch=16', double=double)
    assert result.errors["index"].tolist() == [1, 2, 3, 4, 5, 6]


def test_a_reply_of_another_length_gives_both_counts(start):
    flow = doubling(lambda numbers: [n for n in numbers if n != 2], loop=', on_error="continue"')
    result = start(flow)
    assert result.outputs().value.to_dict() == {n: n for n in range(10) if n != 2}
    assert "gave 3 results for 4 inputs" in result.errors.message[0]
    assert "0 results for 1 input" in result.errors.message[0]


@pytest.mark.parametrize("reply", [None, "abcd", dict.fromkeys(range(4)), {1, 2, 3, 4}, 4])
def test_a_reply_that_is_no_list_is_refused(reply):
    assert "must give a list" in str(failure(doubling(lambda _: reply, size=4).run))


def yielding(numbers):
    for number in numbers:
        yield flownb.DROP if number == 1 else number


async def awaited(numbers):
    await asyncio.sleep(0)
    return [flownb.DROP if number == 1 else number for number in numbers]


async def yielding_later(numbers):
    for result in await awaited(numbers):
        yield result


@pytest.mark.parametrize("options", ["", ", timeout=10", ', executor="process"', ", cache=True"])
@pytest.mark.parametrize("double", [yielding, awaited, yielding_later])
def test_any_kind_of_function_will_do(double, options, workers):
    result = doubling(double, workers, options, size=6).run()
    assert (result.value, counts(result)) == ([0, 2, 3, 4, 5], (5, 1, 0, 0))


def test_a_reply_may_be_an_array_or_a_table():
    vectors = doubling(lambda ns: np.outer(ns, [1, 2]), size=3).run().value
    assert [vector.tolist() for vector in vectors] == [[0, 0], [1, 2], [2, 4]]
    assert doubling(lambda ns: pd.DataFrame({"n": ns}), size=2).run().value == [{"n": 0}, {"n": 1}]
    assert doubling(pd.Series, size=2).run().value == [0, 1]


def test_a_failed_call_leaves_no_edits_for_its_halves():
    def mark(rows):
        for row in rows:
            row["seen"] += 1
        assert rows.pop()["n"] != 1
        return [*rows, None]

    rows = [{"n": n, "seen": 0} for n in range(2)]
    run('each(rows, on_error="continue"):\n    mark with batch=2', mark=mark, rows=rows)
    assert [row["seen"] for row in rows] == [1, 0]


CALLS = []


def logged(numbers):
    CALLS.append(numbers)
    return [2 * number for number in numbers]


@pytest.mark.parametrize("option", ["cache=True", "once=str"])
def test_equal_inputs_are_asked_for_once(option, workers, start):
    CALLS.clear()
    numbers = [1, 2, 1, 1, 3, 2, 4, 1, 5]
    text = f"each(numbers, parallel={workers}):\n    logged with batch=3, {option}\ncollect"
    result = start(parse(text, logged=logged, numbers=numbers))
    assert result.value == [2 * number for number in numbers]
    assert sorted(n for call in CALLS for n in call) == [1, 2, 3, 4, 5]
    assert result.usage.reused["logged"] == 4


def test_only_what_the_cache_lacks_fills_a_batch(workers):
    text = "each:\n    logged with batch=4, cache=True\n    seen.append\n".replace(
        "each:", f"each(parallel={workers}):"
    )
    seen = []
    flow = parse(text, logged=logged, seen=seen)
    flow.run([n for n in range(30) if n % 5])
    CALLS.clear(), seen.clear()
    flow.run(range(30))
    assert sorted(CALLS) == [[0, 5, 10, 15], [20, 25]]
    assert (seen if workers == 1 else sorted(seen)) == list(range(0, 60, 2))


def test_calls_and_the_steps_after_them_run_in_parallel():
    calls, after = threading.Barrier(3, timeout=CEILING), threading.Barrier(3, timeout=CEILING)
    assert len(doubling(lambda ns: (calls.wait(), ns)[1], 3, size=12).run().value) == 12
    flow = doubling(list, 3, size=3, after="    meet\n", meet=lambda _: after.wait())
    assert sorted(flow.run().value) == [0, 1, 2]


def test_a_later_batch_is_cut_in_input_order(start):
    flow = doubling(Doubler(), 8, size=100, after="    abs\n    batch(30)\n    tuple\n")
    assert start(flow).value == [tuple(range(n, min(n + 60, 200), 2)) for n in range(0, 200, 60)]


def test_the_parts_of_split_items_share_batches(workers, start):
    def parts(number):
        yield from range(10 * number, 10 * number + 3)

    double = Doubler(bad=[11])
    text = f'each(range(3), parallel={workers}, on_error="continue"):\n'
    flow = parse(text + "    parts\n    double with batch=4\ncollect", parts=parts, double=double)
    assert counts(start(flow)) == (2, 0, 1, 0)
    double.mend()
    table = flow.resume().outputs()
    assert table.value.tolist() == [0, 2, 4, 20, 22, 24, 40, 42, 44]
    assert table.index.tolist() == [0, 0, 0, 1, 1, 1, 2, 2, 2]
    assert {11} <= set(double.calls[0]) <= {10, 11, 12}


def test_outside_a_loop_a_resume_repeats_no_call(start):
    def numbers(_):
        yield from range(6)

    double, after = Doubler(), Spy(bad=[10])
    flow = parse("numbers\ndouble with batch=4\nafter", numbers=numbers, double=double, after=after)
    failure(start, flow)
    double.mend(), after.mend()
    assert (flow.resume().value, double.calls) == ([0, 2, 4, 6, 8, 10], [])


def test_an_interrupt_keeps_the_halves_that_have_returned(start):
    calls = []

    def double(numbers):
        calls.append(numbers)
        assert len(calls) > 1
        if len(calls) == 3:
            press_stop()
            threading.Event().wait(CEILING)
        return numbers

    flow = doubling(double, size=4)
    assert counts(interrupted(flow, start=lambda: start(flow))) == (2, 0, 0, 2)
    assert (flow.resume().value, calls[3:]) == ([0, 1, 2, 3], [[2, 3]])


def test_stop_leaves_the_whole_batch_pending(workers, start):
    double = Doubler(bad=[1], error=lambda _: flownb.Stop("enough"))
    flow = doubling(double, workers, ", cache='v1'", size=4)
    assert "enough" in str(failure(start, flow))
    assert (counts(flow.last), len(double.calls)) == ((0, 0, 0, 4), 1)


def test_a_call_has_a_key_and_counts(start):
    def double(numbers, ctx: flownb.Context):
        flownb.count(tokens=len(numbers))
        return [(ctx.key, ctx.index)] * len(numbers)

    result = start(doubling(double))
    assert (len(set(result.value)), result.value[0][1]) == (3, None)
    assert result.usage.tokens["double"] == 10


def test_a_stored_run_has_each_item_once():
    flow = doubling(Doubler(bad=[3]), 4, loop=', on_error="continue"')
    stored = flownb.open_run(flow.run(durable=True).id)
    assert counts(stored) == (9, 0, 1, 0)
    pd.testing.assert_frame_equal(stored.table(), flow.last.table())


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("each:\n    abs with batch=0", "whole number"),
        ("each:\n    where(abs) with batch=2", "only a function"),
        (
            "each:\n    fork:\n        .a:\n            list with batch=2\n"
            "        .b:\n            abs\n    merge",
            "holds messages back",
        ),
    ],
)
def test_mistakes_show_before_a_run(text, words):
    with pytest.raises(flownb.DefinitionError, match=words):
        parse(text)
