"""``flow.start()``: a run on a thread of its own."""

import queue
import subprocess
import sys
import threading

import pytest

import flownb


class Gate:
    """A step that says which item it has, and holds that until it is let through."""

    def __init__(self):
        self.arrivals, self.passes, self.broken = queue.Queue(), threading.Semaphore(0), set()

    def step(self, number):
        self.arrivals.put(number)
        self.passes.acquire()
        if number in self.broken:
            raise ValueError(number)
        return number * 10

    def let_through_until(self, number):
        while self.arrivals.get(timeout=60) != number:
            self.passes.release()


@pytest.fixture
def gate():
    yield (gate := Gate())
    gate.passes.release(100)


def flow_of(gate, loop="each"):
    return flownb.Flow.parse(f"{loop}:\n    step\ncollect", {"step": gate.step})


def test_it_returns_at_once_and_wait_gives_what_run_would(gate):
    flow = flow_of(gate)
    run = flow.start([0, 1, 2, 3], limit=3)
    gate.let_through_until(2)
    assert (run.status, flow.last) == ("running", run)
    assert run.outputs().value.tolist() == [0, 10]
    with pytest.raises(TimeoutError, match="still running"):
        run.wait(0)
    gate.passes.release()
    assert run.wait() is run
    assert (run.status, run.value) == ("ok", [0, 10, 20])


def test_wait_raises_the_failure_and_a_resume_does_the_rest(gate):
    gate.broken.add(1)
    gate.passes.release(100)
    flow = flow_of(gate)
    run = flow.start([0, 1, 2])
    with pytest.raises(flownb.FlowError, match="step failed at index 1") as raised:
        run.wait()
    assert isinstance(raised.value.__cause__, ValueError)
    gate.broken.clear()
    assert flow.resume().value == [0, 10, 20]
    assert sorted(gate.arrivals.queue) == [0, 1, 1, 2]


@pytest.mark.parametrize("durable", [False, True])
@pytest.mark.parametrize("loop", ["each", "each(parallel=2)"])
def test_stop_ends_it_though_a_call_is_stuck_and_keeps_what_has_finished(gate, loop, durable):
    flow = flow_of(gate, loop)
    run = flow.start(range(9), durable=durable)
    gate.let_through_until(4)
    run.stop()
    [done] = run.done.to_dict("records")
    assert (run.status, done["ok"] + done["pending"]) == ("cancelled", 9)
    assert done["ok"] >= 2
    assert done["seconds"] > 0
    with pytest.raises(KeyboardInterrupt):
        run.wait()

    finished = set(run.outputs().index)
    gate.arrivals.queue.clear()
    gate.passes.release(100)
    assert flow.resume().value == [number * 10 for number in range(9)]
    assert not finished & set(gate.arrivals.queue)


def test_a_resume_is_refused_while_it_runs(gate):
    flow = flow_of(gate)
    run = flow.start([0, 1])
    gate.let_through_until(1)
    with pytest.raises(flownb.FlowError, match="has not ended"):
        flow.resume()
    gate.passes.release()
    assert run.wait().value == [0, 10]


OUTLIVING = """
import threading, flownb

def late(number):
    threading.main_thread().join()
    import pandas
    print(pandas.Series([number]).sum())

flownb.Flow.parse("late", globals()).start(7)
"""


def test_a_script_does_not_end_before_its_run():
    ended = subprocess.run([sys.executable, "-c", OUTLIVING], capture_output=True, text=True)
    assert (ended.stdout, ended.stderr) == ("7\n", "")
