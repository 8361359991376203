import threading
import time

import pytest

from flownb import Flow, FlowError
from flownb.canvas.scene import badges
from flownb.engine.record.counts import LoopTotals


@pytest.mark.parametrize("on_error", ["stop", "continue"])
def test_a_resumed_run_counts_each_item_once_at_each_step(on_error):
    names = {"invert": lambda n: 1 / (n % 10)}
    body = '    where("{{$ < 40}}")\n    abs\n    invert'
    text = f'each(range(100), on_error="{on_error}"):\n{body}'
    flow = Flow.parse(text, names)
    try:
        flow.run()
    except FlowError:
        assert on_error == "stop"
    names["invert"] = str
    snapshot = flow.resume().snapshot()
    assert badges(flow.graph, snapshot) == {"where": "100/100", "abs": "40/40", "invert": "40/40"}
    assert snapshot.steps["where"].dropped == 60


class Crash(BaseException):
    pass


def test_batches_formed_again_by_a_durable_resume_keep_their_order():
    text = "each(range(4), parallel=4):\n    batch(2) with map=lag\n    work\n    batch(2)\ncollect"
    both, others = threading.Barrier(2), threading.Semaphore(0)

    def crash(batch):
        both.wait(5)
        raise Crash

    def first_comes_last(n):
        if n:
            others.release()
        else:
            assert all(others.acquire(timeout=5) for _ in range(3))
        return n

    with pytest.raises(Crash):
        Flow.parse(text, {"lag": first_comes_last, "work": crash}).run(durable=True)
    run = Flow.parse(text, {"lag": first_comes_last, "work": list}).resume()
    assert run.value == [[[0, 1], [2, 3]]]


def test_threads_that_start_a_loop_together_lose_none_of_its_failures(monkeypatch):
    make, together = LoopTotals.__init__, threading.Barrier(2)

    def slowly(totals):
        make(totals)
        time.sleep(0.001)  # lets another thread in

    def meet(n):
        together.wait(5)
        return [n]

    monkeypatch.setattr(LoopTotals, "__init__", slowly)
    text = (
        'each([0, 0], parallel=2):\n    meet\n    inner = each(on_error="continue"):\n        fail'
    )
    run = Flow.parse(text, {"meet": meet, "fail": lambda n: 1 / n}).run()
    assert (run.status, run.snapshot().loops["inner"].failed) == ("partial", 2)
