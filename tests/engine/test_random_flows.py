"""Random flows must agree with a plain interpreter, through failures, interrupts and resumes."""

import contextlib
import functools
import itertools
import json
import os
import signal
import threading
from random import Random

import pytest

from flownb import Flow, FlowError
from tests.engine.model import (
    BrokenError,
    JoinedProgram,
    Program,
    interpret,
    random_loop,
    roll,
    walk,
)

SEEDS = range(int(os.environ.get("FLOWNB_SEEDS", "150")))
TOP = 12
LONG_TOP = 70  # a watched run looks at the first items one by one, and not at the rest
WAYS = ("plain", "watched", "durable")


def never(name, message):
    return False


@pytest.fixture(autouse=True)
def no_thread_left_behind():
    before = set(threading.enumerate())
    yield
    for thread in set(threading.enumerate()) - before:
        thread.join(5)
        assert not thread.is_alive()


def starter(program, way, text=None, **names):
    """A flow, and what starts it in that way."""
    flow = Flow.parse(text or program.text, {**program.names, **names})
    if way == "watched":  # as a canvas does
        flow.watchers.append(lambda: flow.last.snapshot())
    return flow, functools.partial(flow.run, durable=way == "durable")


def check_tables(run):
    done, items = run.done, run.items
    assert (done.total == done.ok + done.dropped + done.failed + done.pending).all()
    for status in ("ok", "dropped", "failed", "pending"):
        assert (items.status == status).sum() == done[status].sum()
        states = run.snapshot().loops.values()
        assert sum(getattr(state, status) for state in states) == done[status].sum()
    if run.status in ("ok", "partial"):
        assert done.pending[done.parent == ()].sum() == 0
        assert (done.failed.sum() > 0) == (run.status == "partial") == (len(run.errors) > 0)


def loops_in(loop):
    for stage in itertools.chain(*loop.blocks):
        yield from [stage] if stage.kind == "loop" else []
        yield from loops_in(stage)


def settled_work(run):
    settled = run.items.query("status in ['ok', 'dropped']")
    return set(zip(settled.loop, settled.input, strict=True))


@pytest.mark.parametrize("seed", SEEDS)
def test_failures_cost_only_their_own_items(seed):
    loop = random_loop(Random(seed), itertools.count(), batches=False)

    def breaks(name, message):
        return roll(name, message, "breaks") % 7 == 0

    def hook(name, message):
        if breaks(name, message):
            raise BrokenError

    program = Program(loop, TOP, hook)
    for way in WAYS:
        flow, start = starter(program, way)
        try:
            expected = interpret(loop, "m", breaks, TOP)
        except BrokenError:
            with pytest.raises(FlowError):
                start()
        else:
            assert start().value == expected, way
        check_tables(flow.last)


def tables_of(run):
    return run.nodes.to_dict(), run.items.status.tolist(), run.outputs().to_dict("split")


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 3])
def test_watching_or_storing_a_run_changes_nothing(seed):
    loop = random_loop(Random(seed + 20_000), itertools.count(), depth=1)
    program = Program(loop, LONG_TOP, never)
    plain, *others = runs = [starter(program, way)[1]() for way in WAYS]
    assert [run.value for run in runs] == [interpret(loop, "m", never, LONG_TOP)] * 3
    assert [tables_of(run) for run in others] == [tables_of(plain)] * 2


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 3])
def test_a_join_gives_the_same_in_each_way(seed):
    program = JoinedProgram(Random(seed), LONG_TOP, never)
    plain, *others = runs = [starter(program, way)[1]() for way in WAYS]
    assert [results_of(run) for run in runs] == [program.expected(never)] * 3
    assert [tables_of(run) for run in others] == [tables_of(plain)] * 2


def results_of(run):
    return list(run.outputs().get("value", ()))


class Trouble:
    """Fails some pieces of work once, and interrupts at random calls."""

    def __init__(self, random, failing):
        self.failing = failing
        self.failed = set()
        self.calls = []
        self.count = itertools.count()
        self.interrupts = {random.randrange(40) for _ in range(2)}

    def __call__(self, name, message):
        self.calls.append((name, message))
        if next(self.count) in self.interrupts:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        if self.failing and roll(name, message) % 9 == 0 and (name, message) not in self.failed:
            self.failed.add((name, message))
            raise BrokenError


def run_to_the_end(flow, go, after_each=lambda run: None):
    for _ in range(300):
        with contextlib.suppress(FlowError, KeyboardInterrupt):
            go()
        check_tables(flow.last)
        after_each(flow.last)
        if flow.last.status == "ok":
            return flow.last
        go = flow.resume
    raise AssertionError("the run never finished")


@pytest.mark.parametrize("seed", SEEDS)
def test_resuming_gives_the_undisturbed_result(seed):
    random = Random(seed)
    loop = random_loop(random, itertools.count())
    # What follows an inner loop that skipped an item gets other messages in a resume, so it is
    # rightly done again. The next test has those.
    for inner in loops_in(loop):
        inner.on_error = "stop"
    trouble = Trouble(random, failing=True)
    program = Program(loop, TOP, trouble)
    flow, start = starter(program, WAYS[seed % 2])
    finished = set()

    def nothing_finished_ran_again(run):
        for name, message in trouble.calls:
            inside = set(flow.graph.enclosing(program.step_of[name]))
            assert not any(at in inside and message.startswith(item) for at, item in finished)
        trouble.calls.clear()
        finished.update(settled_work(run))

    run = run_to_the_end(flow, start, nothing_finished_ran_again)
    assert run.value == interpret(loop, "m", never, TOP)


@pytest.mark.parametrize("seed", SEEDS)
def test_resuming_goes_back_into_partial_loops_and_completes_the_file(seed, tmp_path):
    random = Random(-seed - 1)
    loop = random_loop(random, itertools.count())
    program = Program(loop, TOP, Trouble(random, failing=True))
    path = tmp_path / "out.json"
    text = program.text.removesuffix("collect") + "    write(path)" if seed % 2 else program.text
    run = run_to_the_end(*starter(program, WAYS[seed // 2 % 2], text, path=path))
    results = json.loads(path.read_text()) if seed % 2 else run.value
    assert results == interpret(loop, "m", never, TOP)


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 4])
def test_a_durable_run_gives_the_undisturbed_result(seed):
    random = Random(seed + 10_000)
    loop = random_loop(random, itertools.count())
    program = Program(loop, TOP, Trouble(random, failing=True))
    run = run_to_the_end(*starter(program, "durable"))
    assert run.value == interpret(loop, "m", never, TOP)


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 2])
def test_a_resumed_join_uses_each_message_once(seed):
    random = Random(seed + 30_000)
    program = JoinedProgram(random, TOP, Trouble(random, failing=True), has_own_keys=True)
    run = run_to_the_end(*starter(program, WAYS[seed % 3]))
    assert results_of(run) == program.expected(never)


def rearranged(items, random, new):
    """Shuffled, with some dropped, some edited and some added."""
    kept = [item for item in items if random.random() > 0.15]
    kept = [f"m[{next(new)}]" if random.random() < 0.1 else item for item in kept]
    kept += [f"m[{next(new)}]" for _ in range(random.randrange(3))]
    return random.sample(kept, len(kept)) if random.random() < 0.8 else kept


@pytest.mark.parametrize("seed", SEEDS)
def test_items_and_arguments_may_change_between_a_stop_and_its_resume(seed, tmp_path):
    random, new = Random(seed + 40_000), itertools.count(100)
    has_batches, writes, way = seed % 2, seed % 5 == 0, WAYS[seed % 3]
    loop = random_loop(random, itertools.count(), batches=has_batches)
    for inner in loops_in(loop):
        inner.on_error = "stop"
    trouble, path = Trouble(random, failing=True), tmp_path / "out.json"
    program = Program(loop, TOP, trouble)
    rows, style = [{"text": f"m[{n}]"} for n in range(TOP)], {"end": "."}

    def mark(row, style):
        row["marks"] = row.get("marks", "") + style["end"]
        return row["text"] + row["marks"]

    head, body = program.text.replace("top()", "rows").split("\n", 1)
    body = body.removesuffix("collect") + "    write(path)" if writes else body
    names = {"rows": rows, "mark": mark, "style": style, "path": path}
    flow, start = starter(program, way, f"{head}\n    mark(style)\n{body}", **names)
    finished, changes = set(), itertools.count()

    def change_things(run):
        if not has_batches:
            assert not [
                call for call in trouble.calls if call[1].partition("]")[0] + "]" in finished
            ]
        trouble.calls.clear()
        own = run.items.query(f"loop == '{loop.name}'")
        finished.update(rows[n]["text"] for n in own["index"][own.status.isin(["ok", "dropped"])])
        if next(changes) < 4:
            old = {row["text"]: row for row in rows}
            texts = rearranged(old, random, new)
            rows[:] = [old[t] if t in old and random.random() < 0.7 else {"text": t} for t in texts]
            if random.random() < 0.15:
                style["end"] += "."
                finished.clear()

    run_to_the_end(flow, start, change_things)
    for _ in range(4):
        run = run_to_the_end(flow, flow.resume, change_things)
    run = run_to_the_end(flow, flow.resume)
    expected = [
        each for row in rows for each in walk(loop.blocks[0], row["text"] + style["end"], never)
    ]
    results = json.loads(path.read_text()) if writes else run.value
    # A batch that is kept keeps its members, wherever they now stand.
    assert sorted(results) == sorted(expected) if has_batches else results == expected
    assert {row["marks"] for row in rows} <= {style["end"]}
