import collections
import threading

import numpy as np
import pandas as pd
import pytest

import flownb
from tests.acceptance.support import Spy, counts, failure, parse, run

LOOP = 'each(rows, parallel=workers, on_error="continue"):\n    step\ncollect'


def test_a_resume_does_only_what_is_left_and_leaves_the_old_run_as_it_was(workers):
    step = Spy(bad=[1, 3])
    first = run(LOOP, rows=range(5), step=step, workers=workers)
    step.mend()
    second = first.resume()
    assert (second.status, second.value, sorted(step.calls)) == ("ok", [0, 1, 2, 3, 4], [1, 3])
    assert (first.status, first.value, counts(first)) == ("partial", [0, 2, 4], (3, 0, 2, 0))
    assert (len(first.errors), len(second.errors), second.flow.last) == (2, 0, second)


def test_running_again_starts_fresh_and_resuming_a_finished_run_does_nothing():
    step = Spy()
    flow = parse(LOOP, rows=[1], step=step, workers=1)
    flow.run()
    assert (flow.resume().value, step.calls) == ([1], [1])
    flow.run()
    assert step.calls == [1, 1]


def test_a_flow_that_never_ran_has_nothing_to_resume():
    assert "job" in str(failure(parse("print").resume))


def test_an_item_restarts_at_the_first_step_of_its_body_with_the_mended_function():
    names = {"first": Spy(), "second": lambda n: 1 / n}
    flow = parse("each([1, 0, 2]):\n    first\n    second\ncollect", names)
    failure(flow.run)
    names["second"] = str
    assert (flow.resume().value, names["first"].calls) == ([1.0, "0", "2"], [1, 0, 2, 0])


def test_dropped_items_are_finished():
    test, step = Spy(lambda n: n % 2), Spy(bad=[3])
    flow = parse("each(range(4)):\n    where(test)\n    step", test=test, step=step)
    failure(flow.run)
    step.mend()
    assert (counts(flow.resume()), test.calls) == ((2, 2, 0, 0), [0, 1, 2, 3, 3])


@pytest.mark.parametrize("inner", ["stop", "continue"])
def test_a_resume_goes_back_in_for_a_failed_inner_item(inner, workers):
    text = """
        each([[1, 2, 3], [4]], parallel=workers, on_error="continue"):
            each(parallel=workers, on_error=inner):
                step
            collect
            sum
        collect
    """
    step = Spy(bad=[2])
    done = run(text, **locals())
    step.bad.clear()
    assert (done.resume().value, sorted(step.calls)) == ([6, 4], [1, 2, 2, 3, 4])


def test_steps_before_the_loop_are_not_repeated_and_steps_after_it_see_all_results():
    load, step, report = Spy(lambda _: [1, 2]), Spy(bad=[2]), Spy()
    done = run('load\neach(on_error="continue"):\n    step\ncollect\nreport', **locals())
    step.mend()
    done.resume()
    assert (len(load.calls), report.calls) == (1, [[1], [1, 2]])


def test_a_failure_after_the_loop_repeats_nothing_before_it():
    step, total, report = Spy(), Spy(sum), Spy(bad=[3])
    flow = parse("each([1, 2]):\n    step\ncollect\ntotal\nreport", locals())
    failure(flow.run)
    report.mend()
    assert (flow.resume().value, step.calls, total.calls) == (3, [1, 2], [[1, 2]])


def test_a_step_after_the_loop_that_edits_the_list_spoils_no_resume():
    def total(rows):
        for row in rows:
            row["n"] *= 10
        return sum(row["n"] for row in rows)

    step = Spy(lambda n: {"n": n}, bad=[2])
    done = run(LOOP + "\ntotal", rows=[1, 2], step=step, total=total, workers=1)
    step.mend()
    assert done.resume().value == 30


def test_an_earlier_chain_is_not_repeated():
    setup, step = Spy(), Spy(bad=[1])
    flow = parse("setup\n---\neach([1]):\n    step", setup=setup, step=step)
    failure(flow.run)
    step.mend()
    assert (flow.resume().status, len(setup.calls)) == ("ok", 1)


def test_a_resume_of_a_trial_is_a_trial():
    step = Spy(bad=[1])
    flow = parse(LOOP, rows=range(9), step=step, workers=1)
    flow.run(limit=3)
    step.mend()
    assert flow.resume().value == [0, 1, 2]


@pytest.mark.parametrize("source", ["rows", "make()"])
def test_an_iterator_that_is_alive_goes_on(source, workers):
    make, step = Spy(lambda _: (n for n in range(50))), Spy(bad=[3])
    names = {"make": lambda: make(None), "step": step, "workers": workers}
    names["rows"] = (n for n in range(50))
    flow = parse(f"each({source}, parallel=workers):\n    step\ncollect", names)
    failure(flow.run)
    step.bad.clear()
    assert (flow.resume().value, len(step.calls)) == (list(range(50)), 51)
    assert len(make.calls) == (source == "make()")


@pytest.mark.parametrize(
    "head", ["each(pages(), parallel=workers):", "map(pages)\neach(parallel=workers):"]
)
def test_a_resume_after_the_pager_itself_failed(head, workers):
    fetch_page, details = Spy(lambda page: [page * 2, page * 2 + 1], bad=[2]), Spy(str)

    def records():
        for page in range(4):
            yield from fetch_page(page)

    flow = parse(f"{head}\n    details\ncollect", {"pages": lambda *_: records(), **locals()})
    assert counts(failure(flow.run).run) == (4, 0, 0, 0)
    fetch_page.mend()
    assert flow.resume().value == list("01234567")
    assert sorted(details.calls) == list(range(8))


def test_a_resume_after_a_generator_step_failed_between_pages():
    fetch_page, details = Spy(lambda page: [page * 2, page * 2 + 1], bad=[2]), Spy(str)

    def pages(_):
        yield from map(fetch_page, range(3))

    flow = parse("pages\neach:\n    details\ncollect", locals())
    failure(flow.run)
    fetch_page.mend()
    assert flow.resume().outputs().value.tolist() == list("012345")
    assert details.calls == list(range(6))


def test_a_generator_that_died_is_refused_until_it_is_made_again():
    def numbers(broken):
        yield 1
        yield 2 // (not broken)

    names = {"rows": numbers(True), "step": Spy(), "workers": 1}
    flow = parse(LOOP, names)
    failure(flow.run)
    assert "Make it again" in str(failure(flow.resume))
    names["rows"] = numbers(False)
    assert (flow.resume().value, names["step"].calls) == ([1, 2], [1, 2])


@pytest.mark.parametrize(
    "kind", [list, iter, lambda rows: pd.DataFrame(rows)], ids=["list", "iterator", "dataframe"]
)
@pytest.mark.parametrize(
    ("now", "redone"),
    [("axc", "x"), ("zbc", "zb"), ("abcd", "db"), ("a", ""), ("bc", "b"), ("cba", "b")],
)
def test_a_changed_source_never_gets_another_inputs_result(kind, now, redone):
    step = Spy(lambda row: row["id"].upper(), bad=[{"id": "b"}])
    names = {"rows": kind([{"id": key} for key in "abc"]), "step": step, "workers": 1}
    flow = parse(LOOP, names)
    flow.run()
    step.mend()
    names["rows"] = kind([{"id": key} for key in now])
    assert "".join(flow.resume().value) == now.upper()
    assert "".join(row["id"] for row in step.calls) == redone


@pytest.mark.parametrize("size", [3, 5000])
def test_an_item_that_the_user_edited_is_run_again(size):
    rows = [{"n": n} for n in range(size)]
    step = Spy(lambda row: row["n"], bad=[{"n": 1}])
    done = run(LOOP, rows=rows, step=step, workers=1)
    step.mend()
    rows[-1]["n"] = -1
    assert (done.resume().value[-1], step.calls) == (-1, [{"n": -1}, {"n": 1}])


@pytest.mark.parametrize("now", [np.zeros((1, 4)), np.zeros(4, int), np.zeros(8, "float32")])
def test_an_array_of_the_same_bytes_in_another_shape_or_type_has_changed(now):
    rows = [{"pixels": np.zeros(4)}, None]
    done = run(LOOP, rows=rows, step=lambda row: repr(row["pixels"]), workers=1)
    rows[:] = [{"pixels": now}, {"pixels": 1}]
    assert done.resume().value == [repr(now), "1"]


def test_an_edit_at_the_end_of_a_very_long_list_is_seen():
    rows = [{"n": n, "tags": ["a", "b"]} for n in range(200_000)]
    done = run(LOOP, rows=rows, step=lambda row: 1 / row["n"], workers=1)
    rows[0]["n"] = rows[-1]["n"] = 1
    assert done.resume().value[-1] == 1


def test_a_dataframe_edited_in_place_has_its_changed_rows_run_again():
    rows = pd.DataFrame({"n": [1, 0, 4], "gap": [float("nan")] * 3}, index=[*"abc"])
    step = Spy(lambda row: 4 // row["n"])
    done = run(LOOP, rows=rows, step=step, workers=1)
    step.mend()
    rows.loc[["b", "c"], "n"] = 2
    assert done.resume().outputs().value.to_dict() == {"a": 4, "b": 2, "c": 2}
    assert len(step.calls) == 2


def test_a_list_inside_a_dataframe_that_the_user_edited_is_seen():
    rows = pd.DataFrame({"xs": [[1], []]})
    done = run(LOOP, rows=rows, step=lambda row: max(row["xs"]), workers=1)
    for numbers in rows["xs"]:
        numbers.append(9)
    assert done.resume().value == [9, 9]


@pytest.mark.parametrize(
    "source", ["rows", "table", "(row for row in rows)", "[dict(n=1), dict(n=2)]"]
)
def test_a_step_that_edits_its_item_has_not_changed_the_source(source):
    def label(row):
        calls.append(row["n"])
        if row["n"] == 2 and len(calls) < 4:
            raise OSError
        row["label"] = "seen"
        return row

    calls, rows = [], [{"n": 1}, {"n": 2}]
    flow = parse(f"each({source}):\n    label\ncollect", locals(), table=pd.DataFrame(rows))
    failure(flow.run)
    failure(flow.resume)
    assert [row["label"] for row in flow.resume().value] == ["seen", "seen"]
    assert calls == [1, 2, 2, 2]


def test_an_inner_list_that_comes_out_differently_is_compared():
    lines, step = {"a": [1, 2, 3]}, Spy(bad=[3])
    text = "each(['a']):\n    lines.get\n    each:\n        step\n    collect\ncollect"
    flow = parse(text, lines=lines, step=step)
    failure(flow.run)
    step.mend()
    lines["a"] = [1, 9, 3]
    assert (flow.resume().value, step.calls) == ([[1, 9, 3]], [9, 3])


def test_inner_results_that_used_a_parent_are_redone_when_the_user_edits_it():
    def price(n, ctx: flownb.Context):
        return check(n) * ctx.parent["rate"]

    orders, check = [{"rate": 1, "lines": [1, 2]}], Spy(bad=[2])
    text = 'each(orders):\n    each("{{$.lines}}"):\n        price\n    collect\ncollect'
    flow = parse(text, locals())
    failure(flow.run)
    check.mend()
    orders[0]["rate"] = 10
    assert flow.resume().value == [[10, 20]]


def test_options_may_differ_under_edited_text():
    step = Spy(bad=[2])
    old = failure(parse("each([1, 2]):\n    step\ncollect", step=step).run).run
    step.mend()
    edited = parse("each([1, 2], parallel=2):  # now\n    step with retry=1\ncollect", step=step)
    assert (edited.resume(old).value, step.calls) == ([1, 2], [2])


@pytest.mark.parametrize(
    ("body", "says"),
    [("round(1)\n    abs", "abs"), ("round(2)", "round"), ("round = abs", "round")],
)
def test_steps_may_not_differ_under_edited_text(body, says):
    old = failure(parse("each([1, None]):\n    round(1)").run).run
    assert says in str(failure(parse(f"each([1, None]):\n    {body}").resume, old))


def test_a_generators_parts_come_once_each_after_a_resume(workers):
    def parts(numbers):
        yield from numbers

    step = Spy(bad=[2])
    text = LOOP.replace("step", "parts\n    step with keep=True")
    done = run(text, rows=[[1, 2, 3], [4]], parts=parts, step=step, workers=workers)
    step.mend()
    done = done.resume()
    assert done.value == done.outputs("step").value.tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize(
    "source",
    [
        "table.itertuples()",
        "table.iterrows()",
        "groups",
        "table.b",
        "gaps",
        "locks",
        "queue",
        "later()",
    ],
)
def test_an_unchanged_source_of_any_kind_repeats_no_finished_item(source, workers):
    async def later():
        for n in range(3):
            yield {"n": n}

    def step(_, ctx: flownb.Context):
        calls.append(ctx.index)
        if ctx.index == 1 and calls.count(1) < 3:
            raise OSError
        return ctx.index

    calls, table = [], pd.DataFrame({"a": [1, 2, 3], "b": [np.nan] * 3})
    flow = parse(
        f"each({source}, parallel=workers):\n    step\ncollect",
        locals(),
        groups=table.groupby("a"),
        gaps=np.full((3, 2), np.nan),
        locks=[threading.Lock() for _ in range(3)],
        queue=collections.deque([{}, {}, {}]),
    )
    failure(flow.run)
    failure(flow.resume)
    assert (flow.resume().value, sorted(calls)) == ([0, 1, 2], [0, 1, 1, 1, 2])


def test_one_run_can_be_resumed_twice(workers):
    step = Spy(bad=[2])
    flow = parse("each(iter(range(40)), parallel=workers):\n    step\ncollect", locals())
    old = failure(flow.run).run
    step.mend()
    assert old.resume().value == old.resume().value == list(range(40))


def test_the_finished_parts_of_a_generator_outside_any_loop_are_not_repeated():
    def parts(_):
        yield from (1, 2, 3)

    step = Spy(bad=[2])
    flow = parse("parts\nstep", parts=parts, step=step)
    failure(flow.run)
    step.mend()
    assert (flow.resume().value, step.calls) == ([1, 2, 3], [2, 3])


def test_data_that_a_call_gave_is_not_fetched_again():
    load, step = Spy(lambda _: [1, 2]), Spy(bad=[2])
    flow = parse("each(load(None)):\n    step\ncollect", load=load, step=step)
    failure(flow.run)
    step.mend()
    assert (flow.resume().value, len(load.calls)) == ([1, 2], 1)


def test_a_lambda_and_a_batchs_size_may_differ_under_edited_text():
    text = "each([1, 0, 2]):\n    map(lambda n: {})\n    batch({})\ncollect"
    old = failure(parse(text.format("2 // n", 1)).run).run
    assert parse(text.format("n and 2 // n", 2)).resume(old).value == [[2], [0, 1]]
