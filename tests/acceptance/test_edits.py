"""Steps that edit their message in place. Failed work leaves no edits."""

import collections
import dataclasses
import threading
import types

import numpy as np
import pandas as pd
import pytest
from pydantic import BaseModel

import flownb
from tests.acceptance.support import Spy, failure, flaky, interrupted, parse, press_stop, run, until


@dataclasses.dataclass
class Plain:
    n: object


@dataclasses.dataclass(slots=True)
class Slotted:
    n: object


class Model(BaseModel):
    n: int


def by_key(key):
    return lambda box: box[key], lambda box, n: box.__setitem__(key, n)


FIELD = (lambda box: box.n, lambda box, n: setattr(box, "n", n))
BOXES = {
    "dict": (lambda: {"n": 10}, *by_key("n")),
    "list": (lambda: [10], *by_key(0)),
    "counter": (lambda: collections.Counter(n=10), *by_key("n")),
    "set": (lambda: {10}, max, set.add),
    "dataclass": (lambda: Plain(10), *FIELD),
    "slots": (lambda: Slotted(10), *FIELD),
    "model": (lambda: Model(n=10), *FIELD),
    "namespace": (lambda: types.SimpleNamespace(n=10), *FIELD),
    "array": (lambda: np.array([10]), *by_key(0)),
    "series": (lambda: pd.Series([10]), *by_key(0)),
    "frame": (
        lambda: pd.DataFrame([10]),
        lambda t: t.loc[0, 0],
        lambda t, n: t.loc.__setitem__((0, 0), n),
    ),
    "cell": (lambda: pd.Series([[10]]), lambda s: s[0][0], lambda s, n: s[0].__setitem__(0, n)),
}
WAYS = {
    "retry": "each(rows):\n    double_and_fail with retry=QUICK\ncollect",
    "retry under a timeout": "each(rows):\n    double_and_fail with retry=QUICK, timeout=30",
    "resume": "each(rows):\n    double_and_fail\ncollect",
    "a later step": "each(rows):\n    double\n    fail\ncollect",
    "into": 'each(rows):\n    double with into="x"\n    fail\ncollect',
    "a stream": "each(iter(rows), parallel=2):\n    double\n    fail\ncollect",
    "a batch": "each(rows):\n    double\n    batch(1)\n    fail\ncollect",
    "an error block": "each(rows):\n    double_and_fail:\n        .error:\n            rescue",
    "no loop": "map(lambda _: rows[0])\ndouble_and_fail",
    "after collect": "each(rows):\n    where(len)\ncollect\nmap(lambda to: double_and_fail(to[0]))",
}


@pytest.mark.parametrize("durable", [False, True])
@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("box", BOXES)
def test_an_edit_is_made_once_however_the_work_is_repeated(box, way, durable):
    make, get, put = BOXES[box]
    rows, fail = [{"deep": (inner := make(),)}], flaky(1)

    def double(row):
        put(row["deep"][0], get(row["deep"][0]) * 2)
        return row

    def double_and_fail(row):
        return fail(double(row))

    flow = parse(WAYS[way], locals(), rescue=lambda report: double(report["input"]))
    try:
        done = flow.run(durable=durable)
    except flownb.FlowError:
        assert get(inner) == 10
        done = flow.resume()
    assert done.status == "ok"
    if not (durable and way == "no loop"):  # the journal gives it a copy of the first step's result
        assert rows[0]["deep"][0] is inner
        assert get(inner) == 20


def test_a_retry_gets_its_whole_batch_again():
    def pop(numbers):
        taken = [numbers.pop(0) for _ in range(len(numbers) if fail.calls else 2)]
        return fail(taken)

    fail = flaky(1)
    text = "each([1, 2, 3, 4]):\n    batch(4)\n    pop with retry=QUICK\ncollect"
    assert run(text, pop=pop).value == [[1, 2, 3, 4]]


def test_an_interrupted_item_leaves_no_edits(workers):
    def step(row):
        row["n"] *= 2
        if row["n"] == 4:
            press_stop()
            threading.Event().wait(2)

    rows = [{"n": 1}, {"n": 2}]
    interrupted(parse("each(rows, parallel=workers):\n    step", locals()))
    assert rows == [{"n": 2}, {"n": 2}]


@pytest.mark.parametrize("reloads", [False, True])
@pytest.mark.parametrize("on_error", ["stop", "continue"])
def test_an_inner_loop_and_the_steps_around_it_edit_once(on_error, reloads):
    def orders():
        return [{"visits": 0, "lines": [{"n": 1}, {"n": 2}]}]

    def visit(order):
        order["visits"] += 1
        return order["lines"]

    def double(line):
        line["n"] = check(line["n"]) * 2
        return line

    def add(lines):
        for line in lines:
            line["n"] += 100
        return lines

    check, names = Spy(bad=[2]), {"rows": orders(), "visit": visit, "double": double, "add": add}
    text = f"""
        each(rows, on_error="continue"):
            visit
            each(on_error={on_error!r}):
                double
            collect
            add
        collect
    """
    flow = parse(text, names)
    flow.run()
    check.mend()
    names["rows"] = orders() if reloads else names["rows"]
    assert (flow.resume().value, check.calls) == ([[{"n": 102}, {"n": 104}]], [2])
    assert names["rows"] == [{"visits": 1, "lines": [{"n": 102}, {"n": 104}]}]


def test_a_step_after_the_loop_edits_once_when_more_items_come():
    def total(found):
        for row in found:
            row["n"] *= 10
        return sum(row["n"] for row in found)

    rows, step = [{"n": 1}], Spy()
    flow = parse("each(rows):\n    step\ncollect\ntotal", locals())
    flow.run()
    rows.append({"n": 2})
    assert (flow.resume().value, len(step.calls)) == (30, 2)


@pytest.mark.parametrize("source", ["rows", "iter(rows)"])
@pytest.mark.parametrize("option", ["", " with retry=QUICK", " with timeout=30"])
def test_what_several_items_share_keeps_the_edits_of_those_that_succeed(source, option):
    def step(row):
        row["seen"].add(row["n"])
        return 1 / (row["n"] - 2)

    seen = set()
    rows = [{"n": n, "seen": seen} for n in range(5)]
    run(f"each({source}, on_error='continue'):\n    step{option}", rows=rows, step=step)
    assert seen >= {0, 1, 3, 4}


def test_a_try_that_timed_out_cannot_touch_the_result():
    def step(row, ctx: flownb.Context):
        if ctx.attempt == 1:
            go_on.wait(10)
            row["by"] = ctx.item["too"] = "the late try"
            late.append(row)
        else:
            row["by"] = "the second try"
        return row

    go_on, late, rows = threading.Event(), [], [{}]
    done = run("each(rows):\n    step with timeout=0.2, retry=QUICK\ncollect", **locals())
    go_on.set()
    until(lambda: late)
    assert done.value == rows == [{"by": "the second try"}]
    assert done.value[0] is rows[0]


@pytest.mark.parametrize("source", ["each(rows)", "each(iter(rows))", "each(table)", "first\neach"])
def test_a_trial_edits_only_copies(source):
    def double(row):
        row["n"][0] *= 2
        return row["n"][0]

    def first(given):
        given.reverse()
        return given[::-1]

    rows = [{"n": [10]}, {"n": [10]}]
    flow = parse(f"{source}:\n    double\ncollect", locals(), table=pd.DataFrame(rows))
    assert flow.run(rows, limit=1).value == [20]
    assert flow.run(rows).value == [20, 20]


class Counting:
    def __init__(self):
        self.lock, self.counts = threading.Lock(), {}


@pytest.mark.parametrize("kind", ["defaultdict", "object"])
def test_branches_share_only_the_lock(kind):
    def count(message):
        counts = getattr(message, "counts", message)
        counts["n"] = counts.get("n", 0) + 1
        return counts["n"]

    message = (
        Counting() if kind == "object" else collections.defaultdict(int, lock=threading.Lock())
    )
    text = "fork:\n    .a:\n        count\n    .b:\n        count\nmerge"
    assert run(text, message, count=count).value == {"a": 1, "b": 1}


def refilling(_=None):
    row = {"tags": []}
    for n in range(4):
        row["n"] = n
        yield row


def wrapped(_=None):
    yield from refilling()


def clearing(_=None):
    page = []
    yield {"n": 0}
    for n in range(1, 4):
        page.append(n)
        yield page
        page.clear()


class Cursor:
    def __init__(self):
        self.row = {"n": -1}

    def __iter__(self):
        return self

    def __next__(self):
        if self.row["n"] == 3:
            raise StopIteration
        self.row["n"] += 1
        return self.row


def numbers_in(found):
    return [each["n"] if isinstance(each, dict) else each[0] for each in found]


@pytest.mark.parametrize("body", ["same", "batch(4)\n    split"])
@pytest.mark.parametrize(
    "head",
    [
        *(f"each({source}()):" for source in ("refilling", "wrapped", "clearing", "Cursor")),
        *(f"each([0]):\n    {step}" for step in ("refilling", "wrapped", "clearing")),
        "each(refilling(), parallel=4):",
    ],
)
def test_one_object_that_is_handed_out_again_and_again_gives_each_row(head, body):
    def split(rows):
        yield from rows

    names = globals() | {"same": lambda row: row, "split": split}
    assert numbers_in(run(f"{head}\n    {body}\ncollect", **names).value) == [0, 1, 2, 3]


def test_where_that_shows_too_late_for_a_parallel_loop_it_is_an_error():
    flow = parse("each(Cursor(), parallel=2):\n    len", Cursor=Cursor)
    assert "Give a copy each time" in str(failure(flow.run))


def test_an_ordinary_generator_gives_the_users_own_objects():
    def numbered():
        for n, row in enumerate(rows):
            row["n"] = n
            yield row
            yield row

    rows = [{}, {}]
    found = run("each(numbered()):\n    same\ncollect", numbered=numbered, same=Spy()).value
    assert list(map(id, found)) == [id(row) for row in rows for _ in "ab"]


@pytest.mark.parametrize("box", BOXES)
def test_an_edit_is_undone_in_the_one_row_that_is_not_flat(box):
    make, get, put = BOXES[box]
    rows, fail = [{"deep": None}, {"deep": None}, {"deep": (inner := make())}], flaky(1)

    def double(row):
        if row["deep"] is not None:
            put(row["deep"], get(row["deep"]) * 2)
            fail(row)

    flow = parse("each(rows):\n    double", locals())
    failure(flow.run)
    assert get(inner) == 10
    flow.resume()
    assert get(inner) == 20


def test_a_failure_leaves_alone_a_flat_dict_that_every_row_shares():
    tally, check = {"seen": 0}, Spy(bad=[2])
    rows = [{"n": n, "tally": tally} for n in range(3)]

    def note(row):
        row["tally"]["seen"] += 1
        return row["n"]

    failure(parse("each(rows):\n    note\n    check", locals()).run)
    assert tally == {"seen": 3}
