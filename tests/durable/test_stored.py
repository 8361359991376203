import contextlib
import os
import sqlite3

import pandas as pd
import pytest

import flownb
from flownb.durable import delete_runs, stored_runs
from flownb.stored import open_run
from tests.durable.support import Calls, fails, parse

LOOP = "each(range(4)):\n    step\ncollect"


def not_three(n):
    if n == 3:
        raise KeyError(n)
    return n


def twice(n):
    yield from (n, -n)


NAMES = {
    "not_three": not_three,
    "twice": twice,
    "table": pd.DataFrame({"n": [1, 2, 3]}, index=list("abc")),
    "lines": b"1\n{\n3\n4\n",
}
FLOWS = [
    "map(lambda _: {'a': 1}) with keep=True",
    "map(lambda _: 3)\nnot_three",
    "each([]):\n not_three\ncollect",
    "each(range(6)):\n not_three",
    "each(table):\n where('{{$.n > 1}}')\ncollect",
    "each(iter(range(5)), on_error='continue'):\n not_three\n twice",
    "each(read(lines, format='jsonl'), on_error='continue'):\n not_three",
    "each([[1, 2], [], [3, 4]], parallel=2, on_error='continue'):\n each:\n  not_three\n collect",
    "each(range(7), on_error='continue'):\n batch(2)\n max\n not_three with keep=True\ncollect",
    "each(range(5)):\n twice\n batch(3)\n each:\n  abs\n collect\n batch(2)\n len\ncollect",
    "map(lambda _: {'array': [1, 2], 'context': 'c'})\narray_iterator:\n map('{{$.item}}')",
    "a = each([1, 2]):\n abs\n---\nb = each([2, 3]):\n int\n---\n"
    "join(on='{{$}}', ports=['l', 'r'])\nstr\nabs -> join.l\nint -> join.r",
]


@pytest.mark.parametrize("text", FLOWS)
def test_an_opened_run_has_the_tables_of_the_live_one(text):
    flow = parse(text, **NAMES)
    with contextlib.suppress(flownb.FlowError):
        flow.run(durable=True)
    live, opened = flow.last, open_run(flow.last.id, names={})
    assert (opened.id, repr(opened), opened.value) == (live.id, repr(live), live.value)
    assert opened.flow.to_text() == text
    assert "<svg" in opened.flow.to_svg()
    for table in ("items", "done", "nodes"):
        pd.testing.assert_frame_equal(getattr(opened, table), getattr(live, table))
    errors = [run.errors.drop(columns="exception") for run in (opened, live)]
    pd.testing.assert_frame_equal(*errors)
    kept = [name for name, step in flow.graph.steps.items() if "keep" in step.option_texts]
    for name in (None, *kept, *(f"{loop}.done" for loop in flow.graph.loops)):
        pd.testing.assert_frame_equal(opened.outputs(name), live.outputs(name))


def failed_run(step):
    return fails(parse(LOOP, step=step.step).run, durable=True).run


def test_an_opened_run_resumes_with_the_flow_or_just_its_functions():
    step = Calls(bad=[1, 2])
    run_id = failed_run(step).id
    step.bad.remove(1)
    flow = parse(LOOP, step=step.step)
    assert fails(open_run(run_id, {"job": flow}).resume, "bad 2").run is flow.last
    step.mend()
    assert open_run(run_id, {"step": step.step}).resume().value == [0, 1, 2, 3]
    assert sorted(step) == [1, 2, 3]
    assert open_run(run_id, {}).resume().errors.empty


def test_a_resume_that_stops_early_hides_no_stored_item():
    step, text = Calls(bad=[1]), LOOP.replace("4)", "4), on_error=mode")
    run = parse(text, step=step.step, mode="continue").run(durable=True)
    fails(parse(text, step=step.step, mode="stop").resume)
    assert open_run(run.id).outputs()["value"].tolist() == [0, 2, 3]
    assert [(row["status"], row["ok"]) for row in stored_runs()] == [("failed", 3)]


def test_runs_are_listed_and_deleted(tmp_path):
    ids = [failed_run(Calls(bad=[2])).id, parse(LOOP, "b", step=str).run(durable=True).id]
    columns = ("id", "flow", "status", "total", "ok", "failed", "pending")
    assert [tuple(row[name] for name in columns) for row in stored_runs()] == [
        (ids[1], "b", "ok", 4, 4, 0, 0),
        (ids[0], "job", "failed", 4, 2, 1, 1),
    ]
    fails(delete_runs, "no stored run", run_id="")
    fails(open_run, "no stored run", run_id="nothing")
    with pytest.raises(ValueError, match="give a run's id"):
        delete_runs()
    assert (delete_runs(older_than_days=1), delete_runs(ids[0][:8])) == (0, 1)
    assert delete_runs(older_than_days=0) == 1
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_only_the_user_can_read_a_journal(tmp_path):
    home, modes = tmp_path / "flownb-home", {}

    def look(_):
        modes.update({path: path.stat().st_mode & 0o077 for path in (home, *home.rglob("*"))})

    mask = os.umask(0)
    try:
        parse("look with once='{{$}}'", look=look).run(1, durable=True)
    finally:
        os.umask(mask)
    assert any(path.name.endswith("-wal") for path in modes)
    assert set(modes.values()) == {0}


def test_a_home_that_cannot_be_made_is_named(tmp_path):
    (tmp_path / "flownb-home").write_text("")
    fails(parse("print").run, "flownb-home.*cannot be used.*FLOWNB_HOME", durable=True)


@pytest.mark.parametrize(
    "harm",
    [
        lambda data: b"junk" * 100 + data[400:],
        lambda data: data[: len(data) // 2],
        lambda data: data.replace(b"result 1", b"result 7"),
    ],
)
def test_a_damaged_journal_is_reported_and_repeats_no_call(harm, tmp_path):
    step = Calls("result {}".format, bad=[2])
    run_id = failed_run(step).id
    (path,) = tmp_path.rglob("*.sqlite")
    good = path.read_bytes()
    path.write_bytes(harm(good))
    step.mend()
    fails(open_run, "is damaged", run_id=run_id)
    fails(parse(LOOP, step=step.step).resume, f"{path.name} is damaged")
    assert (step, stored_runs()[0]["id"]) == ([], run_id)
    path.write_bytes(good)
    assert parse(LOOP, step=step.step).resume().status == "ok"


def test_a_newer_format_is_left_alone(tmp_path):
    run_id = failed_run(Calls(bad=[2])).id
    (path,) = tmp_path.rglob("*.sqlite")
    with contextlib.closing(sqlite3.connect(path)) as database:
        (current,) = database.execute("PRAGMA user_version").fetchone()
        database.execute(f"PRAGMA user_version = {current + 1}")
    before = path.read_bytes()
    fails(parse(LOOP, step=str).resume, "Upgrade flownb")
    assert (stored_runs()[0]["status"], path.read_bytes()) == ("unreadable", before)
    assert delete_runs(run_id) == 1
