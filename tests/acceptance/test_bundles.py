"""Short calls go to a process in bundles, and each item is still its own."""

import os
import threading
import time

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
    run,
    until,
)

MANY = 3000
FAULTY = 2500  # far enough in for bundles to have grown
OTHERS = [n for n in range(MANY) if n != FAULTY]


def looped(*steps, source=f"range({MANY})", on_error="continue", parallel=2):
    body = "".join(f"    {step}\n" for step in steps)
    return f"each({source}, parallel={parallel}, on_error={on_error!r}):\n{body}collect"


def in_process(options=""):
    return f'step with executor="process"{options}'


@pytest.fixture
def logged(tmp_path):
    """Makes a step that notes each of its calls in a file, and a function that reads those."""
    path = str(tmp_path / "calls")

    def make(at_fault):
        def step(n):
            file = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
            os.write(file, b"%d\n" % n)
            os.close(file)
            return at_fault() if n == FAULTY else n

        return step, lambda: sorted(map(int, (tmp_path / "calls").read_text().split()))

    return make


def test_short_calls_are_made_ahead_of_the_steps_after_them():
    order = []
    text = looped("before", in_process(), "after")
    run(text, before=lambda n: order.append("b") or n, step=abs, after=lambda _: order.append("a"))
    assert "b" * 20 in "".join(order)


def test_a_loop_in_order_finishes_each_item_before_the_next():
    order = []
    text = looped("before", in_process(), "after", source="range(200)", parallel=1)
    run(text, before=lambda n: order.append("b") or n, step=abs, after=lambda _: order.append("a"))
    assert "".join(order) == "ba" * 200


@pytest.mark.parametrize(
    ("at_fault", "options", "kind"),
    [
        (lambda: os._exit(9), "", "RuntimeError"),
        (lambda: time.sleep(60), ", timeout=2", "TimeoutError"),
        (lambda: 1 / 0, "", "ZeroDivisionError"),
        (threading.Lock, "", "Permanent"),
    ],
    ids=["crash", "timeout", "error", "unpicklable"],
)
def test_only_the_item_at_fault_fails_and_no_call_is_made_twice(logged, at_fault, options, kind):
    step, calls = logged(at_fault)
    done = run(looped(in_process(options)), step=step)
    assert (done.value, calls()) == (OTHERS, list(range(MANY)))
    assert done.errors[["index", "type"]].values.tolist() == [[FAULTY, kind]]
    assert (node(done, "step")["received"], node(done, "each")["sent"]) == (MANY, MANY)


def test_a_stuck_call_holds_up_no_other_item_and_an_interrupt_leaves_only_it(logged):
    step, calls = logged(lambda: time.sleep(60))
    names = {"step": step}
    flow = parse(looped(in_process(), "abs"), names)
    done = interrupted(flow, lambda: flow.last and flow.last.done.ok.sum() == MANY - 1)
    assert (counts(done), calls()) == ((MANY - 1, 0, 0, 1), list(range(MANY)))
    names["step"] = abs
    assert flow.resume().value == list(range(MANY))


def test_a_loop_that_stops_keeps_what_was_done_and_resumes(logged):
    step, calls = logged(lambda: 1 / 0)
    names = {"step": step}
    flow = parse(looped(in_process(), on_error="stop"), names)
    error = failure(flow.run)
    assert (error.index, counts(error.run)[0]) == (FAULTY, len(calls()) - 1)
    names["step"], _ = logged(lambda: FAULTY)
    assert flow.resume().value == list(range(MANY))
    assert calls() == sorted([*range(MANY), FAULTY])


def test_a_failed_call_is_retried_alone(logged, tmp_path):
    mark = tmp_path / "tried"
    step, calls = logged(lambda: FAULTY if mark.exists() else mark.touch() or os._exit(1))
    done = run(looped(in_process(", retry=QUICK")), step=step)
    assert (done.value, node(done, "step")["retries"]) == (list(range(MANY)), 1)
    assert calls() == sorted([*range(MANY), FAULTY])


def test_options_and_signals_work_for_each_item():
    class Row(BaseModel):
        n: int

    @flownb.step(ports=["odd"])
    def step(row: Row):
        if row.n % 10 == 0:
            return flownb.DROP
        return flownb.Emit("odd", -row.n) if row.n % 2 else 1 / (row.n - 2)

    rows = [{"id": n} for n in range(300)] + [{"id": "x"}, 7]
    step_text = in_process(', map={"n": "{{$.id}}"}, into="m", retry=QUICK')
    bundled = run(looped(step_text, source="rows"), rows=rows, step=step)
    alone = run(looped(step_text, source="rows", parallel=1), rows=rows, step=step)
    assert (bundled.value, counts(bundled)) == (alone.value, (269, 30, 3, 0))
    assert bundled.value[:2] == [{"id": 1, "m": -1}, {"id": 3, "m": -3}]
    assert bundled.nodes.equals(alone.nodes)
    assert bundled.errors.iloc[:, :8].equals(alone.errors.iloc[:, :8])


def test_no_call_sees_anothers_edits_and_no_result_is_anothers():
    shared, reused = [], {}

    def step(row):
        row["seen"].append(row["n"])
        reused["seen"] = row["seen"]
        return reused

    rows = [{"n": n, "seen": shared} for n in range(MANY)]
    done = run(looped(in_process(), source="rows"), rows=rows, step=step)
    assert done.value == [{"seen": [n]} for n in range(MANY)]


def test_a_message_that_cannot_be_sent_fails_alone():
    items = [[n] if n != FAULTY else threading.Lock() for n in range(MANY)]
    done = run(looped(in_process(), source="items"), items=items, step=sum)
    assert (done.value, done.errors["index"].tolist()) == (OTHERS, [FAULTY])


def test_a_function_that_cannot_be_sent_fails_each_item():
    lock = threading.Lock()
    done = run(looped(in_process(), source="range(20)"), step=lambda _: lock)
    assert counts(done) == (0, 0, 20, 0)
    assert "cannot be sent to another process" in done.errors.message[0]


def test_large_messages_and_results_among_small_ones():
    items = ["x" * (700_000 if n % 500 == 499 else 1) for n in range(MANY)]
    done = run(looped(in_process(), source="items"), items=items, step=str.upper)
    assert done.value == [text.upper() for text in items]


def test_what_each_call_prints_shows_once(capsys):
    run(looped(in_process()), step=print)
    assert sorted(map(int, capsys.readouterr().out.split())) == list(range(MANY))


@pytest.mark.parametrize(
    "source", ["range(9000)", "iter(range(9000))", "read(lines, format='jsonl')"]
)
def test_two_such_steps_and_a_batch_keep_input_order(source):
    def step(n):
        if n % 4000 == 100:
            time.sleep(0.1)
        return n

    lines = "\n".join(map(str, range(9000))).encode()
    text = looped(in_process(), "abs", in_process(), "batch(1000)", source=source, parallel=3)
    done = run(text, step=step, lines=lines)
    assert done.value == [list(range(start, start + 1000)) for start in range(0, 9000, 1000)]


def test_steps_that_turn_slow_after_it_are_shared_among_the_workers():
    together = threading.Barrier(4, timeout=CEILING)

    def after(n):
        return together.wait() if n in range(MANY - 4, MANY) else n

    assert run(looped(in_process(), "after", parallel=4), step=abs, after=after).status == "ok"


def test_an_item_does_not_wait_for_a_source_that_waits_for_it():
    seen = Spy()

    def source():
        for n in range(300):
            yield n
            until(lambda n=n: n < 290 or n in seen.calls)

    text = looped(in_process(), "seen", source="source()")
    assert run(text, source=source, step=abs, seen=seen).value == list(range(300))


def test_all_steps_share_one_process_for_each_core():
    def step(pids):
        return {*pids, os.getpid()}

    text = looped(in_process(), in_process(), source="[()] * 200", parallel=16)
    assert len(set().union(*run(text, step=step).value)) <= os.cpu_count()
