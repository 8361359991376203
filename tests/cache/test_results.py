"""What is stored of a call, and what a hit does."""

import threading

import pytest

import flownb
from flownb.cache import cached_steps
from tests.durable.support import fails

ASK = "ask with cache=True"


def test_none_and_drop_are_stored_and_failures_are_not(cells):
    cells("import flownb\ndef ask(n): return [None, flownb.DROP, 2][paid(n)]")
    text = f'each(on_error="continue"):\n    {ASK}\ncollect'
    for calls in ([0, 1, 2, 3], [3]):
        assert (cells.run(text, range(4)), cells.calls) == ([None, 2], calls)
        assert cells.last.items["status"].tolist() == ["ok", "dropped", "ok", "failed"]


def test_each_hit_is_a_fresh_copy(cells):
    cells("def ask(n): return [paid(n)]\ndef grow(found):\n found.append(0)\n return found")
    assert cells.each(f"{ASK}\n    grow", [1, 1, 1]) == [[1, 0]] * 3


@pytest.mark.parametrize("result", ["row", "None", "dict(row)"])
def test_a_hit_makes_the_same_edit_to_its_message(cells, result):
    cells(
        f"def ask(row):\n row['n'] = paid(row['n']) * 2\n row['tags'].append(1)\n return {result}"
    )
    for calls in ([1], []):
        rows = [{"n": 1, "tags": (tags := [])}]
        (found,) = cells.each(ASK, rows)
        assert (rows, tags, cells.calls) == ([{"n": 2, "tags": [1]}], [1], calls)
        assert (found is rows[0]) == (result == "row")


def test_a_hit_makes_the_edit_to_a_field_that_was_only_looked_up(cells):
    cells("def ask(row): row['tags'].append(paid(1))")
    for other, calls in ((1, [1]), (2, [])):
        cells.each(ASK, rows := [{"tags": [], "other": other}])
        assert (rows, cells.calls) == ([{"tags": [1], "other": other}], calls)


@pytest.mark.parametrize(
    "code",
    [
        "def ask(n):\n yield paid(n)\n yield -n",
        "async def ask(n):\n yield paid(n)\n yield -n",
        "def ask(n, ctx: flownb.Context):\n ctx.emit('out', paid(n))\n return -n",
    ],
)
def test_what_a_call_sent_is_sent_again(cells, code):
    cells(f"import flownb\n{code}")
    for calls in ([1, 2], []):
        assert (cells.each(ASK, [1, 2]), cells.calls) == ([1, -1, 2, -2], calls)


def test_a_generator_that_did_not_end_is_not_stored(cells):
    cells("def ask(n):\n yield paid(n)\n yield 0\n yield 5\ndef invert(n): return 1 / n")
    fails(lambda: cells.each(f"{ASK}\n    invert", [1]), "ZeroDivision")
    assert (cells.each(ASK, [1]), cells.calls) == ([1, 0, 5], [1])


def test_a_port_is_stored_with_its_message(cells):
    cells(
        "import flownb\n@flownb.step(ports=['odd'])\n"
        "def ask(n): return flownb.Emit('odd', n) if paid(n) % 2 else n"
    )
    for calls in ([1, 2], []):
        assert (cells.each(f"{ASK}:\n        .odd:\n            str", [1, 2]), cells.calls) == (
            ["1", 2],
            calls,
        )


def test_an_async_step(cells):
    cells("async def ask(n): return paid(n) * 2")
    for calls in (20, 0):
        found = cells.run(f"each(parallel=8):\n    {ASK}\ncollect", [*range(20)] * 2)
        assert (found, len(cells.calls)) == ([*range(0, 40, 2)] * 2, calls)


def test_a_step_in_another_process(cells):
    cells("import os\ndef ask(n): return n * K, os.urandom(8)\nK = 2")
    first = cells.each(f'{ASK}, executor="process"', [1, 2])
    assert cells.each(f'{ASK}, executor="process"', [1, 2]) == cells.each(ASK, [1, 2]) == first
    cells("K = 3")
    assert [n for n, _ in cells.each(f'{ASK}, executor="process"', [1, 2])] == [3, 6]


def test_built_in_steps_and_components(cells):
    cells(
        "import flownb\nclass Ask(flownb.Component):\n k = 2\n"
        " def handle(self, ctx, port, message): return paid(message) * self.k\n"
        "def is_odd(n): return paid(n) % 2"
    )
    steps = "where(is_odd) with cache=True\n    Ask with cache=True\n    map(paid) with cache=True"
    assert cells.each(steps.replace("paid", "lambda n: paid(-n)"), [1, 2]) == [-2]
    assert cells.each(steps.replace("paid", "lambda n: paid(-n)"), [1, 2]) == [-2]
    assert cells.calls == []
    assert cells.each('map("{{$ + $meta.currentIndex}}") with cache=True', [1, 1]) == [1, 2]


def test_equal_calls_at_one_moment_are_made_once(cells):
    cells.names["all_have_come"] = threading.Barrier(8)
    cells(
        "import time\ndef meet(n):\n all_have_come.wait(30)\n return n\n"
        "def ask(n):\n paid(n)\n time.sleep(0.02)\n return [n]"
    )
    found = cells.run(f"each(parallel=8):\n    meet\n    {ASK}\ncollect", [1] * 8)
    assert (found, cells.calls, len(set(map(id, found)))) == ([[1]] * 8, [1], 8)


def test_a_result_that_cannot_be_stored_goes_on(cells):
    cells("import threading\ndef ask(n): return paid(n), threading.Lock()")
    assert [n for n, _ in cells.each(ASK, [1, 2, 1])] == cells.calls == [1, 2, 1]
    assert cells.said.count("ask: a result cannot be stored") == 1


def test_a_result_comes_back_as_the_class_that_now_has_its_name(cells):
    code = "from pydantic import BaseModel\nclass R(BaseModel):\n n: int\n"
    code += "def ask(n): return R(n=paid(n))"
    cells(code)
    cells.each(ASK, [1])
    cells.restart(code)
    assert (cells.each(ASK, [1]), cells.calls) == ([cells.names["R"](n=1)], [])


PARSED = f'each(on_error="continue", parallel={{}}):\n    {ASK}\n    int\ncollect'
ONE_BAD_ANSWER = (
    "import builtins\ndef ask(n): return 'no' if paid(n) == 2 and builtins.is_unlucky else str(n)"
)


@pytest.mark.parametrize("again", ["run", "resume"])
@pytest.mark.parametrize("durable", [False, True])
@pytest.mark.parametrize("parallel", [1, 4])
def test_an_answer_that_cannot_be_parsed_is_asked_for_again(
    cells, monkeypatch, parallel, durable, again
):
    monkeypatch.setattr("builtins.is_unlucky", True, raising=False)
    cells(ONE_BAD_ANSWER)
    flow = cells.flow(PARSED.format(parallel))
    assert len(flow.run(range(2000), durable=durable).value) == 1999
    monkeypatch.setattr("builtins.is_unlucky", False)
    cells.calls.clear()
    assert flow.clear_cache(failed=True) == 1
    run = flow.resume() if again == "resume" else flow.run(range(2000))
    assert (run.value, cells.calls) == ([*range(2000)], [2])


def test_listing_and_clearing(cells):
    cells("def ask(n): return paid(n)\ndef more(n): return -paid(n)")
    flow = cells.flow(f"each:\n    {ASK}\n    more with cache=True")
    assert (flow.clear_cache(), cached_steps(flow.folder)) == (0, [])
    flow.run([1, 2, 3])
    listed = {row["step"]: (row["flow"], row["entries"]) for row in cached_steps(flow.folder)}
    assert listed == {"ask": ("job", 3), "more": ("job", 3)}
    with pytest.raises(ValueError, match=r"no step 'mor'\. Did you mean"):
        flow.clear_cache("mor")
    assert flow.clear_cache("more") == 3
    assert flow.run([1, 2, 3]).reused == {"ask": 3}
    assert flow.clear_cache() == 6
    assert flow.run([1, 2, 3]).reused == {}


@pytest.mark.parametrize(
    ("step", "error"),
    [
        ("str with cache=1", 'needs True, or a version in quotes such as "v2"'),
        ('ask with cache="v1"', "lambda"),
        ('far with cache=True, module="geo"', 'cache="v1"'),
        ("batch(2) with cache=True", "cache"),
    ],
)
def test_slips(cells, step, error):
    cells("ask = lambda n: n")
    with pytest.raises(flownb.DefinitionError, match=error):
        cells.flow(f"each:\n    {step}")
