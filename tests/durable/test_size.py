"""Large sources, long splits and full disks."""

import sqlite3

import pytest

import flownb
from flownb.durable import attempt, notes, stored_runs
from flownb.stored import open_run
from flownb.stores import database
from tests.cache.support import script
from tests.durable.support import Calls, fails, parse


@pytest.mark.parametrize("head", ["each(rows)", "each", "list\neach"])
def test_the_limit_on_a_value_is_for_one_item(monkeypatch, head):
    def connect(*arguments, real=database.connect):
        connection = real(*arguments)
        connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 100_000)
        return connection

    monkeypatch.setattr(database, "connect", connect)
    monkeypatch.setattr(notes, "PIECE_BYTES", 50_000)
    rows = [str(n) * 30_000 for n in range(10)]
    step, text = Calls(str.upper, bad=rows[-1:]), f"{head}:\n    step\ncollect\nsorted"
    fails(parse(text, rows=rows, step=step.step).run, "bad 99", message=rows, durable=True)
    step.mend()
    run = parse(text, rows=rows, step=step.step).resume()
    assert run.value == open_run(run.id).value == open_run(run.id).items["input"].tolist() == rows
    assert step == rows[-1:]
    fails(
        parse("each([1]):\n    step", step=lambda _: "x" * 200_000).run, "too large", durable=True
    )


def by_index(part, ctx: flownb.Context):
    return print(end="") or ctx.index


def by_field(part, ctx: flownb.Context):
    return "{}".format(ctx.item["id"])


def by_length(part, ctx: flownb.Context):
    return len(ctx.item)


@pytest.mark.parametrize("step", [by_index, by_field, by_length])
def test_a_step_after_a_generator_does_not_read_the_whole_item_for_each_part(monkeypatch, step):
    def parts(item):
        yield from item["parts"]

    sizes, digest = [], attempt.digest
    monkeypatch.setattr(
        attempt, "digest", lambda value: sizes.append(len(repr(value))) or digest(value)
    )
    item = {"id": 1, "parts": [*range(2000)]}
    parse("each:\n    parts\n    step", parts=parts, step=step).run([item], durable=True)
    assert 2000 < sum(sizes) < 20 * len(repr(item))


@pytest.mark.parametrize("room", [0, 5000, 40_000])
def test_a_run_that_starts_on_a_full_disk_is_not_called_damaged(tmp_path, room):
    code = f"""
        import resource, signal, flownb
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))
        flownb.Flow.parse("each(range(999)):\\n str", name="job").run(durable=True)
    """
    assert "If its disk is full" in script(tmp_path, code).stderr
    assert [row for row in stored_runs() if row["status"] == "unreadable"] == []
    flow = parse("each(range(999)):\n str")
    flow.folder = tmp_path
    if stored_runs():
        assert flow.resume().status == "ok"
    else:
        fails(flow.resume, "there is no run to resume")
