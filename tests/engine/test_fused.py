"""Steps that are written into their loop do just what the same steps do on their wires."""

import asyncio
import itertools
import time

import pytest

import flownb
from flownb.engine.plan import plan
from tests.acceptance.support import parse, run

FORK = """
    each(range(6), on_error="continue", parallel=workers):
        fork:
            .a:
                a
                str
            .b:
                b
            .c:
                c
        merge
        len
    collect
"""


def fails(n):
    raise ValueError(n)


ENDINGS = {
    "fails": fails,
    "drops": lambda n: flownb.DROP,
    "emits": lambda n: flownb.Emit("out", -n),
    "emits on no port": lambda n: flownb.Emit("other", n),
    "awaits": lambda n: asyncio.sleep(0, -n),
}


def in_both_ways(monkeypatch, describe):
    fused = describe()
    monkeypatch.setattr(plan, "fuse", lambda wiring: [])
    assert fused == describe()
    return fused


def outcome(done):
    counts = done.nodes[["step", "received", "sent", "dropped", "failed"]].values.tolist()
    return done.value, counts, done.items.status.tolist(), done.errors.step.tolist()


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize(("branch", "ending"), list(itertools.product("abc", ENDINGS)))
def test_a_message_may_leave_any_branch_of_a_fork(monkeypatch, branch, ending, workers):
    def describe():
        calls = []

        def step(name):
            def call(n):
                calls.append((n, name))
                return ENDINGS[ending](n) if name == branch and n % 3 == 1 else (name, n)

            return call

        text = FORK.replace("len", "repr")
        done = run(text, workers=workers, **{name: step(name) for name in "abc"})
        return outcome(done), sorted(calls, key=lambda call: call[0])

    (value, *_), _ = in_both_ways(monkeypatch, describe)
    assert value[0] == repr({"a": "('a', 0)", "b": ("b", 0), "c": ("c", 0)})


def test_each_branch_has_its_own_copy_after_one_has_left_the_loops_code():
    def a(row):
        row["tags"].append("a")
        return flownb.Emit("out", row)

    def b(row):
        row["tags"].append("b")
        return row

    rows = [{"tags": []}]
    text = FORK.replace("range(6)", "rows").replace("len", "dict")
    [merged] = run(text, rows=rows, workers=1, a=a, b=b, c=b).value
    assert merged == {"a": "{'tags': ['a']}", "b": {"tags": ["b"]}, "c": {"tags": ["b"]}}
    assert rows == [{"tags": []}]


def test_a_message_that_cannot_be_copied_fails_at_the_fork(monkeypatch):
    def describe():
        text = FORK.replace("range(6)", "rows")
        done = run(text, rows=[1, (n for n in ()), 2], workers=1, a=id, b=id, c=id)
        return outcome(done)

    value, _, _, failed_at = in_both_ways(monkeypatch, describe)
    assert (value, failed_at) == ([3, 3], ["fork"])


def test_a_context_that_is_only_read_tells_each_item_its_own_facts():
    def facts(n, ctx: flownb.Context):
        return ctx.index, ctx.item, ctx.total, ctx.meta["currentIndex"], ctx.attempt, ctx.key

    value = run("each([5, 6, 7]):\n    str\n    facts\ncollect", facts=facts).value
    assert [each[:-1] for each in value] == [(n, n + 5, 3, n, 1) for n in range(3)]
    assert len({each[-1] for each in value}) == 3


def test_a_context_that_is_kept_stays_its_items():
    def later(n, ctx: flownb.Context):
        return lambda: ctx.index

    def itself(n, ctx: flownb.Context):
        return ctx

    text = "each([5, 6, 7]):\n    step\ncollect"
    assert [read() for read in run(text, step=later).value] == [0, 1, 2]
    assert [ctx.index for ctx in run(text, step=itself).value] == [0, 1, 2]


def test_the_frames_of_a_failure_have_its_own_context():
    errors = [ValueError("no")]

    def step(n, ctx: flownb.Context):
        if ctx.index == 1:
            raise errors[0]

    run('each([5, 6, 7], on_error="continue"):\n    step', step=step)
    assert errors[0].__traceback__.tb_frame.f_locals["ctx"].index == 1


@pytest.mark.parametrize("after", ["", "str", "batch(7)"])
def test_a_parallel_loop_fills_its_batches_in_input_order(monkeypatch, after):
    text = f"""
        each(range(300), parallel=4, on_error="continue"):
            uneven
            where(lambda n: n % 5)
            firsts with batch=8
            {after}
        collect
    """

    def uneven(n):
        if n % 11 == 0:
            time.sleep(0.001)
        return fails(n) if n == 42 else n

    def firsts(numbers):
        return [(numbers[0], n) for n in numbers]

    def describe():
        return outcome(parse(text, uneven=uneven, firsts=firsts).run())

    value, *_ = in_both_ways(monkeypatch, describe)
    kept = [n for n in range(300) if n % 5 and n != 42]
    assert after or value == [(kept[at - at % 8], n) for at, n in enumerate(kept)]
