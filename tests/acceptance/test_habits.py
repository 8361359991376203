"""A resume after the data was sorted, edited or loaded again: in memory, and from a journal."""

import copy
import json
import random

import numpy as np
import pandas as pd
import pytest

import flownb
from tests.acceptance.support import Spy, failure, parse

LOOP = 'each({}, on_error="continue"):\n    {}\ncollect'


@pytest.fixture(params=[False, True], ids=["in memory", "durable"])
def durable(request):
    return request.param


@pytest.fixture
def any_work_is_costly(monkeypatch):
    for module in ("flownb.engine.sources.matching", "flownb.engine.run.making", "flownb.history"):
        monkeypatch.setattr(f"{module}.COSTLY_SECONDS", 1e-12)


def started(durable, source="rows", body="step", **names):
    flow = parse(LOOP.format(source, body), names)
    flow.run(durable=durable)
    return flow, names


def numbers(count):
    return [{"n": n} for n in range(count)]


KINDS = {
    "dicts": numbers,
    "nested": lambda count: [{"n": n, "more": {"tags": [n]}} for n in range(count)],
    "arrays": lambda count: [{"n": n, "pixels": np.full(3, n)} for n in range(count)],
    "long": lambda count: [{"n": n, "text": "x" * 270_000} for n in range(min(count, 4))],
}


@pytest.mark.parametrize("kind", KINDS)
def test_sorting_dropping_adding_and_editing_run_only_what_is_new(durable, kind):
    calls, bad, rows = [], [2], KINDS[kind](201)

    def step(row):
        calls.append(row["n"])
        return -row["n"] // (row["n"] not in bad)

    flow, names = started(durable, rows=rows, step=step)
    calls.clear(), bad.clear()
    rows[0]["n"] = 500
    names["rows"] = [{"n": 600}, *reversed(copy.deepcopy(rows[:1] + rows[2:]))]
    assert flow.resume().value == [-row["n"] for row in names["rows"]]
    assert calls == [600, 500, 2]


def test_a_run_that_ended_well_takes_what_is_new(durable, tmp_path):
    step, rows, path = Spy(str), [1, 2], tmp_path / "out.json"
    flow = parse("each(rows):\n    step\n    write(path)", locals())
    flow.run(durable=durable)
    rows[:] = [50, 2, 3, 1]
    assert flow.resume().has_done_work
    assert not flow.resume().has_done_work
    assert (json.loads(path.read_text()), step.calls) == (["50", "2", "3", "1"], [1, 2, 50, 3])


@pytest.mark.parametrize(
    "source", ['df["n"]', "df[df.n > 0].n", "rows[:3]", "df.dropna().n.tolist()", "sorted(rows)"]
)
def test_a_source_that_picks_from_data_is_evaluated_again(durable, source):
    df, rows, step = pd.DataFrame({"n": [1, 2, 3]}), [1, 2, 3], Spy(bad=[3])
    flow, _ = started(durable, source, df=df, rows=rows, step=step)
    df.loc[0, "n"] = rows[0] = 2
    step.mend()
    assert (flow.resume().value, step.calls) == ([2, 2, 3], [2, 3])


@pytest.mark.parametrize("source", ["load()", "df.sample(3).n", "list(once)"])
def test_any_other_source_goes_on_with_its_data_and_says_so(source, capsys):
    df, once, step = pd.DataFrame({"n": [1, 2, 3]}), iter([1, 2, 3]), Spy(bad=[3])
    flow, _ = started(False, source, df=df, once=once, load=df.n.tolist, step=step)
    df["n"] = 7
    step.mend()
    assert sorted(flow.resume().value) == [1, 2, 3]
    assert f"going on with the data that {source} gave before" in capsys.readouterr().err


@pytest.mark.parametrize("body", ["step", 'step with into="label"\n    read_label'])
def test_a_new_column_and_a_dropped_row_repeat_nothing(durable, body, capsys):
    df, step = pd.DataFrame(numbers(4), index=[*"abcd"]), Spy(len, bad=[{"n": 2}])
    flow, names = started(durable, "df", body, df=df, step=step, read_label=lambda r: r["label"])
    for label in ("first", "again"):
        names["df"] = df.assign(label=label).iloc[1:]
        step.calls.clear()
        run = flow.resume()
        assert step.calls == [{"n": 2}]
    assert run.outputs().value.to_dict() == {"b": 1, "d": 1}
    assert "going on without the new column label" in capsys.readouterr().err


@pytest.mark.parametrize("reads", ["row.get('rate', 1)", "row.get(FIELD, 1)"])
def test_a_new_column_that_the_code_names_makes_the_rows_new(durable, reads):
    names = {"df": pd.DataFrame({"n": [1, 2]}), "FIELD": "rate"}
    exec(f"def step(row): return row['n'] * {reads}", names)
    flow = parse(LOOP.format("df", "step"), names)
    flow.run(durable=durable)
    names["df"]["rate"] = 10
    assert flow.resume().value == [10, 20]


def test_a_resume_that_would_repeat_costly_work_says_why_and_loses_nothing(
    durable, any_work_is_costly
):
    df, step = (
        pd.DataFrame({"n": [1, 2, 3], "text": [*"abc"]}),
        Spy(len, bad=[{"n": 3, "text": "c"}]),
    )
    flow, names = started(durable, "df", df=df, step=step)
    first = flow.last
    step.mend()
    names["df"] = df.assign(text=df.text.str.upper())
    assert "2 finished items differ (text changed)" in str(failure(flow.resume))
    assert (flow.last, step.calls) == (first, [])
    names["df"] = df.iloc[1:]
    assert (flow.resume().value, len(step.calls)) == ([2, 2], 1)
    names["df"] = df[["n"]]
    assert "the rows no longer have text" in str(failure(flow.resume))
    assert flow.resume(force=True).value == [1, 1, 1]


@pytest.mark.parametrize("again", ["same", "loaded again", "copied"])
@pytest.mark.parametrize("kind", ["dicts", "nested", "arrays"])
def test_items_are_known_before_and_after_their_own_edits(durable, kind, again):
    calls, bad, rows = [], [200], KINDS[kind](201)

    def step(row):
        calls.append(row["n"])
        row["n"] = row["n"] * 2 + 1000
        1 / (calls[-1] not in bad)
        return row

    flow, names = started(durable, rows=rows, step=step)
    calls.clear(), bad.clear()
    rows = {"same": rows, "loaded again": KINDS[kind](201), "copied": copy.deepcopy(rows)}[again]
    names["rows"] = rows[::-1]
    assert [row["n"] for row in flow.resume().value] == [*range(1400, 999, -2)]
    assert ([row["n"] for row in rows], calls) == ([*range(1000, 1401, 2)], [200])


def test_a_key_follows_its_item_and_differs_between_equal_ones(durable):
    keys = []

    def step(word, ctx: flownb.Context):
        keys.append((word, ctx.key))
        raise OSError

    flow, names = started(durable, rows=["a", "b", "a"], step=step)
    before, keys[:] = keys[:], []
    names["rows"] = ["c", "a", "a", "b"]
    flow.resume()
    assert keys[1:] == [before[0], before[2], before[1]]
    assert len({key for _, key in keys}) == 4


@pytest.mark.parametrize(
    ("body", "value"),
    [
        ("by_index", ["b0", "a1", "c2"]),
        ('map("{{$}}{{$meta.currentIndex}}")', ["b0", "a1", "c2"]),
        ("by_total", ["b3", "a3", "c3"]),
    ],
)
def test_a_position_that_the_body_reads_is_part_of_the_item(durable, body, value):
    def by_index(word, ctx: flownb.Context):
        return f"{word}{ctx.index}"

    def by_total(word, ctx: flownb.Context):
        return f"{word}{ctx.total}"

    flow, names = started(durable, body=body, rows=["a", "b"], by_index=by_index, by_total=by_total)
    names["rows"] = ["b", "a", "c"]
    assert flow.resume().value == value


def test_a_batch_is_made_again_only_if_a_member_has_gone(durable):
    step = Spy(sum)
    flow, names = started(durable, body="batch(2)\n    step", rows=[1, 2, 3, 4, 5, 6], step=step)
    step.mend()
    names["rows"] = [6, 5, 4, 2, 1]
    assert (flow.resume().value, step.calls) == ([11, 4, 3], [[4]])


def test_a_stream_that_is_made_again_is_matched_however_far_its_items_have_moved(durable):
    step, rows = Spy(bad=[5]), [*range(100)]
    flow = parse("each((n for n in rows)):\n    step\ncollect", locals())
    failure(lambda: flow.run(durable=durable))
    step.mend()
    random.Random(1).shuffle(rows)
    assert (flow.resume().value, sorted(step.calls)) == (rows, [*range(5, 100)])


@pytest.mark.parametrize("name", ["rate", "token", "lambda_"])
@pytest.mark.parametrize("text", ["each([1, 2]):\n    {}\n    check\ncollect", "map(2)\n{}\ncheck"])
def test_a_step_whose_argument_differs_is_run_again(durable, name, text):
    text, check = text.format(f"step({name}=factor)"), Spy(bad=[20])
    names = {"step": lambda n, **given: n * given[name], "check": check}
    old = failure(lambda: parse(text, names, factor=10).run(durable=durable)).run
    assert parse(text, names, factor=100).resume(old).value in ([100, 200], 200)


def test_an_argument_differs_only_from_how_the_run_left_it(durable):
    seen, rates, check = [], {"rate": 10}, Spy(bad=[20])
    body = "note(seen)\n    scale(rates)\n    check"
    steps = {"note": lambda n, seen: seen.append(n) or n, "scale": lambda n, of: n * of["rate"]}
    flow, _ = started(durable, "[1, 2]", body, seen=seen, rates=rates, check=check, **steps)
    flow.resume()
    assert seen.count(1) == 1
    rates["rate"] = 100
    assert flow.resume().value == [100, 200]


def test_other_arguments_for_costly_work_are_refused(durable, any_work_is_costly):
    text = LOOP.format("[1, 2]", "pow(power)")
    old = parse(text, power=2).run(durable=durable)
    assert "the arguments of pow differ" in str(failure(parse(text, power=3).resume, old))
    assert parse(text, power=3).resume(old, force=True).value == [1, 8]


def test_a_word_in_an_argument_does_not_make_it_a_function():
    names = {"step": lambda n, lambda_: lambda_ / n}
    old = parse(LOOP.format("[1, 0]", "step(lambda_=1)"), names).run()
    changed = parse(LOOP.format("[1, 0]", "step(lambda_=2)"), names)
    assert "the step step has changed" in str(failure(changed.resume, old))


@pytest.mark.parametrize("body", ["classify", "map(classify)"])
def test_results_from_before_a_change_are_kept_and_named(durable, body, capsys):
    names = {"rows": [1, 2, 0]}
    exec("PROMPT = 4\ndef classify(n): return PROMPT // n", names)
    flow = parse(LOOP.format("rows", body), names)
    flow.run(durable=durable)
    exec("PROMPT = 8\ndef classify(n): return PROMPT + n", names)
    assert flow.resume().value == [4, 2, 8]
    assert capsys.readouterr().err == "2 kept from before classify and PROMPT changed\n"


@pytest.mark.parametrize("parallel", [1, 3])
def test_an_item_that_fails_again_keeps_no_other_from_its_turn(durable, parallel):
    flow = parse(f"each(range(50), parallel={parallel}):\n    step", step=Spy(bad=[5]))
    failure(lambda: flow.run(durable=durable))
    assert repr(failure(flow.resume).run) == "<Run of job: failed, 49 ok, 1 failed>"


def test_neither_a_trial_nor_a_sent_message_hides_the_run(durable):
    step = Spy(bad=[3])
    flow, _ = started(durable, "range(5)", step=step)
    flow.run(limit=1, durable=durable)
    flow.send("step", 9)
    step.mend()
    assert (flow.resume().value, step.calls) == ([0, 1, 2, 3, 4], [3])


def test_a_fresh_start_keeps_the_costly_run_that_it_replaces(durable, any_work_is_costly, capsys):
    step = Spy(bad=[400])
    flow = parse("each(range(500)):\n    step\ncollect", step=step)
    first = failure(lambda: flow.run(durable=durable)).run
    assert flow.previous is None
    step.bad[:] = [1]
    for _ in range(2):
        failure(flow.run)
        assert flow.previous is first
    assert capsys.readouterr().err.count("with 400 of 500 items done") == 1
    step.mend()
    finished = flow.previous.resume()
    assert (len(finished.value), len(step.calls)) == (500, 100)
    flow.run()
    assert flow.previous is finished


def test_quick_or_cached_work_is_not_kept_as_previous(monkeypatch, request):
    quick, cached = (parse(f"each([1]):\n    str{more}") for more in ("", " with cache=True"))
    assert [quick.run(), quick.run(), quick.previous][-1] is None
    request.getfixturevalue("any_work_is_costly")
    assert [cached.run(), cached.run(), cached.previous][-1] is None
