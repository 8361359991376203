import argparse
import asyncio
import io
import itertools
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

import flownb
from flownb.durable import forget_once, stored_runs
from tests.durable.support import Calls, fails, parse

TWO_STEPS = "each(rows):\n    first\n    second\ncollect"


@pytest.mark.parametrize("parallel", [1, 4])
def test_a_resume_repeats_no_finished_step(parallel):
    first, second = Calls(lambda n: n * 10), Calls(str, bad=[30, 70])
    text = f"each(range(9), parallel={parallel}, on_error='continue'):\n    a\n    b\ncollect"
    started = parse(text, a=first.step, b=second.step).run(durable=True)
    assert started.status == "partial"
    first.mend(), second.mend()
    run = parse(text, a=first.step, b=second.step).resume()
    assert (run.status, run.id) == ("ok", started.id)
    assert run.value == [str(n * 10) for n in range(9)]
    assert (first, sorted(second)) == ([], [30, 70])


def test_with_no_run_to_resume_nothing_is_made(tmp_path):
    fails(parse("print").resume, "there is no run to resume")
    assert stored_runs() == []
    assert not (tmp_path / "flownb-home").exists()


def test_it_takes_the_latest_run_of_that_name_in_this_folder(tmp_path, monkeypatch, capsys):
    step = Calls(bad=["old", "new", "other", "elsewhere"])
    for name, message in [("job", "old"), ("job", "new"), ("else", "other")]:
        fails(parse("step", name, step=step.step).run, message=message, durable=True)
    elsewhere = parse("step", step=step.step)
    elsewhere.folder = tmp_path
    fails(elsewhere.run, message="elsewhere", durable=True)
    parse("step", step=step.step).run("a trial", durable=True, limit=1)
    step.mend()
    runs = [parse("step", step=step.step).resume() for _ in range(2)]
    assert ([run.value for run in runs], step) == (["new", "new"], ["new"])
    assert f"Resuming run {runs[0].id}, started " in capsys.readouterr().err


def test_it_never_goes_behind_a_later_run_that_has_finished(tmp_path):
    step, path, text = (
        Calls(bad=["Monday"]),
        tmp_path / "out.json",
        "each:\n    step\n    write(path)",
    )
    fails(parse(text, step=step.step, path=path).run, message=["Monday"], durable=True)
    parse(text, step=step.step, path=path).run(["Tuesday"], durable=True)
    step.mend()
    parse(text, step=step.step, path=path).resume()
    assert (json.loads(path.read_text()), step) == (["Tuesday"], [])


def test_a_files_records_are_matched_wherever_they_stand(tmp_path):
    step, path, text = Calls(bad=[3]), tmp_path / "in.json", "each(read(path)):\n    step\ncollect"
    path.write_text("[1, 2, 1, 3]")
    fails(parse(text, step=step.step, path=path).run, durable=True)
    path.write_text("[0, 3, 2, 1, 1, 1]")
    step.mend()
    assert parse(text, step=step.step, path=path).resume().value == [0, 3, 2, 1, 1, 1]
    assert step == [0, 1, 3]


def test_a_trial_resumes_as_a_trial():
    step, text = Calls(bad=[1]), "each(range(9)):\n    step\ncollect"
    fails(parse(text, step=step.step).run, limit=3, durable=True)
    step.mend()
    assert parse(text, step=step.step).resume().value == [0, 1, 2]


def test_other_steps_are_refused_and_other_options_are_not():
    step = Calls(bad=[1])
    names = {"rows": [0, 1], "first": str, "second": step.step}
    fails(parse(TWO_STEPS, **{**names, "first": abs}).run, durable=True)
    step.mend()
    fails(parse(TWO_STEPS.replace("    first\n", ""), **names).resume, "steps have changed")
    edited = TWO_STEPS.replace("second", "second with retry=1").replace("rows", "rows, parallel=2")
    assert parse(edited, **names).resume().value == [0, 1]


def test_a_changed_item_runs_again_with_another_key():
    seen = []

    def first(n, ctx: flownb.Context):
        seen.append((n, ctx.key))

    def second(_, ctx: flownb.Context):
        seen.append((-ctx.item, ctx.key))
        return 1 / (ctx.item - 9)

    fails(parse(TWO_STEPS, rows=[1, 2, 9], first=first, second=second).run, durable=True)
    before = dict(seen)
    seen.clear()
    fails(parse(TWO_STEPS, rows=[1, 5, 9], first=first, second=second).resume)
    after = dict(seen)
    assert list(after) == [5, -5, -9]
    assert after[-9] == before[-9]
    assert not {after[5], after[-5]} & set(before.values())


def test_a_changed_outer_item_runs_its_inner_loop_again():
    text = "each(rows):\n    each('{{$.parts}}'):\n        step\n    collect\ncollect\nlast"
    calls, last = [], Calls(bad=[[["a1"], ["b1"]]])

    def step(part, ctx: flownb.Context):
        calls.append(f"{ctx.parent['name']}{part}")
        return calls[-1]

    def flow(*names):
        rows = [{"name": name, "parts": [1]} for name in names]
        return parse(text, rows=rows, step=step, last=last.step)

    fails(flow("a", "b").run, durable=True)
    assert flow("a", "c").resume().value == [["a1"], ["c1"]]
    assert calls == ["a1", "b1", "c1"]


@pytest.mark.parametrize(("reads_parent", "again"), [(True, [1, 2, 3]), (False, [2])])
def test_a_changed_parent_matters_only_to_a_step_that_read_it(reads_parent, again):
    text = "each(rows, on_error='continue'):\n    one\ncollect\neach:\n    two\ncollect"
    one, calls = Calls(bad=[2]), []

    def two(n, ctx: flownb.Context):
        calls.append(n)
        return n / sum(ctx.parent) if reads_parent else n

    parse(text, rows=[1, 2, 3], one=one.step, two=two).run(durable=True)
    one.mend(), calls.clear()
    run = parse(text, rows=[1, 2, 3], one=one.step, two=two).resume()
    assert run.value == ([1 / 6, 2 / 6, 3 / 6] if reads_parent else [1, 2, 3])
    assert calls == again


def test_changed_data_among_the_arguments_runs_the_step_again_but_a_new_credential_does_not():
    text = "each(range(3)):\n    scale(factor, token, client, headers=headers)\n    check\ncollect"
    calls, check = [], Calls(bad=[4, 6])

    def scale(n, factor, api_key, client, headers):
        calls.append(n)
        return n * factor

    def flow(factor, token):
        secrets = {"token": token, "headers": {"Authorization": token}}
        names = {"scale": scale, "check": check.step, "client": threading.Thread(name=token)}
        return parse(text, factor=factor, **secrets, **names)

    fails(flow(2, "old").run, durable=True)
    fails(flow(2, "new").resume)
    assert calls == [0, 1, 2]
    assert flow(5, "new").resume().value == [0, 5, 10]


def test_a_step_that_fills_its_argument_has_not_changed_it():
    seen, check = [], Calls(bad=[2])
    text = "each(range(4)):\n    note(seen)\n    check"
    flow = parse(text, note=lambda n, seen: seen.append(n) or n, seen=seen, check=check.step)
    fails(flow.run, durable=True)
    fails(flow.resume)
    check.mend()
    flow.resume()
    assert seen == [0, 1, 2, 3]


def test_a_step_after_a_loop_runs_again_only_if_the_loop_did_new_work():
    text = "each(range(3), on_error='continue'):\n    work\nmap({'same': 1})\npublish\nlast"
    work, publish, last = Calls(bad=[1]), Calls(len), Calls(bad=[1])

    def flow():
        return parse(text, work=work.step, publish=publish.step, last=last.step)

    fails(flow().run, durable=True)
    fails(flow().resume)
    assert len(publish) == 1
    work.mend()
    fails(flow().resume)
    last.mend()
    assert flow().resume().status == "ok"
    assert len(publish) == 2


def test_a_generator_is_replayed_as_it_yielded_and_a_half_run_one_runs_again():
    made, bad = [], [(1, 1)]

    def first(n):
        made.append(n)
        for part in range(3):
            yield {"at": (n, part), "pad": "x" * 600_000}

    def second(message):
        message.pop("pad")
        if message["at"] in bad:
            raise ValueError
        return done.step(message["at"])

    done = Calls()
    fails(parse(TWO_STEPS, rows=[0, 1], first=first, second=second).run, durable=True)
    bad.clear()
    run = parse(TWO_STEPS, rows=[0, 1], first=first, second=second).resume()
    assert run.value == done == list(itertools.product(range(2), range(3)))
    assert made == [0, 1, 1]


def test_ports_drops_and_emits_are_replayed():
    calls, last = [], Calls(bad=[["odd 1", 2, 2]])

    @flownb.step(ports=["odd"])
    def sort(n, ctx: flownb.Context):
        calls.append(n)
        if n == 2:
            ctx.emit("out", n)
        return flownb.DROP if n == 0 else flownb.Emit("odd", n) if n % 2 else n

    text = "each(range(3)):\n    sort:\n        .odd:\n            map('odd {{$}}')\ncollect\nlast"
    fails(parse(text, sort=sort, last=last.step).run, durable=True)
    last.mend()
    run = parse(text, sort=sort, last=last.step).resume()
    assert (run.value, calls, run.done.dropped[0]) == (["odd 1", 2, 2], [0, 1, 2], 1)


def test_a_failure_that_an_error_block_took_is_finished_unless_the_block_failed():
    text = """
each(range(3)):
    work:
        .error:
            map("{{$.type}}: {{$.error}}")
            rescue
collect
"""
    work, rescue = Calls(bad=[0, 2]), Calls(bad=["ValueError: bad 2"])
    fails(parse(text, work=work.step, rescue=rescue.step).run, durable=True)
    work.mend()
    run = parse(text, work=work.step, rescue=rescue.step).resume()
    assert (run.value, work) == (["ValueError: bad 0", 1, 2], [2])


def test_a_retry_on_a_wire_still_repeats_what_follows():
    text = "start = map('{{$}}')\nlog_in\nuse\nstart -> log_in with retry=Retry(1, wait=0)"
    tokens = itertools.count()

    def use(token):
        if token < 2:
            raise flownb.Retryable
        return token

    names = {"log_in": lambda _: next(tokens), "use": use}
    fails(parse(text, **names).run, message=1, durable=True)
    assert parse(text, **names).resume().value == 2


@pytest.mark.parametrize("same_objects", [True, False])
def test_edits_in_place_happen_once(same_objects):
    text = "each(rows):\n    add\n    check\n    map('{{$item.inner.n}}')\ncollect"
    calls, bad = [], [12]

    def add(row):
        calls.append(row["inner"]["n"])
        row["inner"]["n"] += 10

    def check(_, ctx: flownb.Context):
        ctx.item["checks"] = ctx.item.get("checks", 0) + 1
        if ctx.item["inner"]["n"] in bad:
            raise ValueError

    def data():
        return [{"inner": {"n": n}} for n in range(4)]

    rows = data()
    flow = parse(text, rows=rows, add=add, check=check)
    fails(flow.run, durable=True)
    fails(flow.resume)
    bad.clear()
    rows = rows if same_objects else data()
    assert parse(text, rows=rows, add=add, check=check).resume().value == [10, 11, 12, 13]
    assert calls == [0, 1, 2, 3]
    assert rows == [{"inner": {"n": n + 10}, "checks": 1} for n in range(4)]


def test_the_same_batches_are_formed_again(tmp_path):
    text = (
        "each(range(7), on_error='continue'):\n    check\n    batch(3)\n    send\n    write(path)"
    )
    check, batches, path = Calls(bad=[1]), [], tmp_path / "out.json"

    def send(numbers):
        batches.append(numbers)
        yield from (flownb.DROP if n == 2 else -n for n in numbers)

    parse(text, check=check.step, send=send, path=path).run(durable=True)
    check.mend()
    parse(text, check=check.step, send=send, path=path).resume()
    assert batches == [[0, 2, 3], [4, 5, 6], [1]]
    assert json.loads(path.read_text()) == [0, -1, -3, -4, -5, -6]


def test_a_replayed_split_gives_each_output_to_its_item():
    text = "each(range(4)):\n    batch(4)\n    split\ncollect\nlast"
    last = Calls(bad=[[0, 2, 3]])

    def split(numbers):
        yield from (flownb.DROP if n == 1 else n for n in numbers)

    first = fails(parse(text, split=split, last=last.step).run, durable=True).run
    last.mend()
    run = parse(text, split=split, last=last.step).resume()
    assert run.outputs().index.tolist() == [0, 2, 3]
    pd.testing.assert_frame_equal(run.items, first.items)


def test_batches_by_time_are_not_sent_twice():
    sent, arrived, last = [], threading.Event(), Calls(bad=[[[0], [1, 2]]])
    text = "each(rows()):\n    batch(seconds=wait)\n    send\ncollect\nlast"

    def rows():
        yield 0
        assert arrived.wait(5)
        yield from (1, 2)

    def send(numbers):
        sent.append(numbers)
        arrived.set()
        return numbers

    fails(parse(text, rows=rows, send=send, wait=0.3, last=last.step).run, durable=True)
    last.mend()
    run = parse(text, rows=rows, send=send, wait=60, last=last.step).resume()
    assert run.value == sent == [[0], [1, 2]]


def test_a_batch_that_was_too_large_can_be_cut_smaller():
    send, text = Calls(bad=[[0, 1, 2, 3]]), "each(range(4)):\n    batch(size)\n    send\ncollect"
    fails(parse(text, send=send.step, size=4).run, durable=True)
    assert parse(text, send=send.step, size=2).resume().value == [[0, 1], [2, 3]]


def test_a_join_matches_the_partner_that_a_resume_brings():
    text = """
each(range(3), on_error="continue"):
    left
---
each(range(3), on_error="continue"):
    right
---
pair = join(on="{{$}}", ports=["a", "b"])
save
left -> pair.a
right -> pair.b
"""
    left, save = Calls(bad=[1]), Calls()
    names = {"left": left.step, "right": abs, "save": save.step}
    assert parse(text, **names).run(durable=True).status == "partial"
    left.mend()
    assert parse(text, **names).resume().status == "ok"
    assert save == [{"a": n, "b": n} for n in (0, 2, 1)]


def test_a_component_gets_its_state_back():
    class Unique(flownb.Component):
        def __init__(self):
            self.seen, self.lock = set(), threading.Lock()

        def handle(self, ctx, port, message):
            calls.append(message)
            is_new = message not in self.seen
            self.seen.add(message)
            return message if is_new else None

    calls, check = [], Calls(bad=["c"])
    names = {"rows": list("abcab"), "first": Unique, "second": check.step}
    fails(parse(TWO_STEPS, **names).run, durable=True)
    check.mend()
    assert parse(TWO_STEPS, **names).resume().value == list("abc")
    assert calls == list("abcab")


def test_once_lasts_across_runs_until_it_is_forgotten():
    text, send = "each:\n    send with once='{{$}}'\ncollect", Calls(lambda n: n or flownb.DROP)
    assert parse(text, send=send.step).run([0, 1, 1], durable=True).value == [1, 1]
    assert parse(text, send=send.step).run([1.0, 0, 2], durable=True).value == [1, 2]
    assert send == [0, 1, 2]
    parse(text, "other", send=send.step).run([1], durable=True)
    assert (forget_once("job", "missing"), forget_once("job"), forget_once("none")) == (0, 3, 0)
    parse(text, send=send.step).run([2], durable=True)
    assert send == [0, 1, 2, 1, 2]


@pytest.mark.parametrize(
    ("key", "equal", "other"),
    [
        (Decimal("1.10"), Decimal("1.1"), Decimal("1.11")),
        (Decimal("2.0"), 2, "2"),
        (Decimal(10**30 + 1), 10**30 + 1, 10**30),
        (pd.Timestamp("2024-01-01").as_unit("ns"), datetime(2024, 1, 1), "2024-01-01T00:00:00"),
        (
            pd.Timestamp("2024-01-01 09:00+09:00"),
            pd.Timestamp("2024", tz="UTC"),
            pd.Timestamp("2024"),
        ),
        (Path("a") / "b", Path("a/b"), "a/b"),
    ],
)
def test_equal_keys_are_one_key_in_a_later_run_too(key, equal, other):
    send = Calls()
    for message in key, equal, other:
        parse("send with once=lambda key: key", send=send.step).run(message, durable=True)
    assert send == [key, other]


@pytest.mark.parametrize("kind", [SimpleNamespace, argparse.Namespace])
def test_a_changed_namespace_among_the_arguments_runs_the_step_again(kind):
    text, check = "each([1, 2]):\n    scale(options)\n    check\ncollect", Calls(bad=[4])
    names = {"scale": lambda n, options: n * options.factor, "check": check.step}
    fails(parse(text, options=kind(factor=2), **names).run, durable=True)
    assert parse(text, options=kind(factor=5), **names).resume().value == [5, 10]


def test_async_steps_resume_after_a_cancel():
    calls = []

    async def main():
        entered, release = asyncio.Event(), asyncio.Event()

        async def step(n):
            calls.append(n)
            if n == 3 and calls.count(3) == 1:
                entered.set()
                await release.wait()
            return -n

        flow = parse("each(range(5)):\n    step\ncollect", step=step)
        task = asyncio.create_task(flow.arun(durable=True))
        await entered.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        return flow

    assert asyncio.run(main()).resume().value == [0, -1, -2, -3, -4]
    assert calls == [0, 1, 2, 3, 3, 4]


@pytest.mark.parametrize("source", ["rows", "map(abs, rows)", "(n for n in rows)"])
@pytest.mark.parametrize("make", [iter, lambda numbers: (n for n in numbers)])
def test_a_half_read_iterator_goes_on(source, make):
    step = Calls(bad=[2, 4])
    flow = parse(f"each({source}):\n    step\ncollect", rows=make(range(6)), step=step.step)
    fails(flow.run, durable=True)
    fails(flow.resume, "bad 4")
    step.bad.remove(2)
    fails(flow.resume, "bad 4")
    step.mend()
    assert flow.resume().value == list(range(6))
    assert step == [4]


@pytest.mark.parametrize("source", ["rows", "map(abs, rows)"])
def test_a_half_read_iterator_whose_items_were_not_kept_must_be_made_again(source, tmp_path):
    step, path = Calls(bad=[2]), tmp_path / "out.json"
    text = f"each({source}):\n    step\n    write(path)"
    flow = parse(text, rows=iter(range(5)), step=step.step, path=path)
    fails(flow.run, durable=True)
    step.mend()
    fails(flow.resume, "reads its source from the start again")
    assert not path.exists()
    flow.names["rows"] = iter(range(5))
    flow.resume()
    assert (json.loads(path.read_text()), step) == ([0, 1, 2, 3, 4], [3, 4, 2])


def test_an_open_file_is_read_from_where_it_first_stood():
    step, file = Calls(bad=[2]), io.BytesIO(b"1\n2\n3\n")
    flow = parse("each(read(file, format='jsonl')):\n    step\ncollect", file=file, step=step.step)
    fails(flow.run, durable=True)
    step.mend()
    assert flow.resume().value == [1, 2, 3]


@pytest.mark.parametrize(
    "give", [lambda _: (n for n in range(3)), lambda _: flownb.read(b"[0,1,2]")]
)
def test_a_step_may_hand_a_loop_something_lazy(give):
    step, text = Calls(bad=[1]), "give\neach:\n    step\ncollect"
    fails(parse(text, give=give, step=step.step).run, durable=True)
    step.mend()
    assert (parse(text, give=give, step=step.step).resume().value, step) == ([0, 1, 2], [2, 1])


def test_a_file_as_the_input_is_read_again_and_a_mended_record_is_seen(tmp_path):
    step, text, path = Calls(bad=[{"n": 2}]), "each:\n    step\ncollect", tmp_path / "in.csv"
    path.write_text("n\n1\n2\n")
    fails(parse(text, step=step.step).run, message=flownb.read(path, types=int), durable=True)
    path.write_text("n\n1\n5\n6\n")
    step.clear()
    assert parse(text, step=step.step).resume().value == [{"n": 1}, {"n": 5}, {"n": 6}]
    assert step == [{"n": 5}, {"n": 6}]


def test_a_run_that_began_at_one_step_resumes_there():
    first, second = Calls(), Calls(bad=[1])
    names = {"first": first.step, "second": second.step}
    flow = parse("first\n---\nsecond", **names)
    fails(lambda: flow.execute(flow.prepare(1, durable=True, entry=("second", "in"))))
    second.mend()
    assert parse("first\n---\nsecond", **names).resume().value == 1
    assert (first, second) == ([], [1])


def test_runs_that_start_together_share_their_once_keys():
    flow, together = parse("str with once='{{$}}'"), threading.Barrier(8)

    def run(n):
        together.wait(60)
        return flow.run(n, durable=True).value

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(run, range(8))) == list("01234567")
    assert forget_once("job") == 8
