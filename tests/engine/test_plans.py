"""A flow is compiled once. Its runs share that, and nothing else."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import flownb
from tests.acceptance.support import CEILING, Spy, counts, node, parse


def test_runs_do_not_compile_the_flow_again():
    looks = []

    class Counted(flownb.Component):
        @property
        def ports(self):
            looks.append(1)
            return flownb.Port.input(), flownb.Port.output()

        def handle(self, ctx, port, message):
            return message

    names = {"counted": Counted, "seen": [], "step": abs}
    flow = parse("each:\n    counted\n    step\n    seen.append\ncollect", names)
    flow.run([1])
    looks.clear()
    flow.run([2])
    assert not looks
    names["step"] = str
    flow.run([3])
    assert (bool(looks), names["seen"]) == (True, [1, 2, "3"])


def test_overlapping_runs_keep_their_own_results_counts_batches_and_keys():
    together = threading.Barrier(4, timeout=CEILING)

    def meet(n):
        together.wait()
        return n

    work = Spy()
    text = "each:\n    meet\n    work with once=lambda n: n % 10\n    batch(2)\ncollect"
    flow = parse(text, meet=meet, work=work)
    inputs = [[tens + 1, tens + 2, tens + 1] for tens in (10, 20, 30, 40)]
    with ThreadPoolExecutor(4) as pool:
        runs = list(pool.map(flow.run, inputs))
    assert [run.value for run in runs] == [[items[:2], items[2:]] for items in inputs]
    assert len(work.calls) == 8
    assert {(counts(run), node(run, "work")["received"]) for run in runs} == {((3, 0, 0, 0), 3)}


def test_a_run_under_way_keeps_the_function_that_it_began_with():
    def redefine(n):
        if n == 1:
            names["step"] = str
            assert flow.run([0]).value == ["0"]
        return n

    names = {"redefine": redefine, "step": float}
    flow = parse("each:\n    redefine\n    step\ncollect", names)
    assert list(map(type, flow.run([1, 2]).value)) == [float, float]


def test_new_code_in_the_same_function_is_taken_up():
    def step(n):
        return n

    def reloaded(n):
        yield from (n, n)

    flow = parse("each([1]):\n    step\ncollect", step=step)
    assert flow.run().value == [1]
    step.__code__ = reloaded.__code__  # as autoreload does
    assert flow.run().value == [1, 1]


def test_new_settings_and_new_text_are_taken_up():
    flow = parse("each(range(5)):\n    where(lambda n: n > 2)\n    batch(9)\ncollect")
    assert flow.run().value == [[3, 4]]
    flow.send("where._settings", {"test": lambda n: n < 3})
    flow.send("batch._settings", {"size": 2})
    assert flow.run().value == [[0, 1], [2]]
    flow.add_step("sum", after="batch")
    assert flow.run().value == [1, 2]
    flow.undo()
    assert flow.run().value == [[0, 1], [2]]


def test_each_trial_has_its_own_limit():
    flow = parse("each(range(9)):\n    abs\ncollect")
    assert [len(flow.run(limit=limit).value) for limit in (2, 2, None, 3)] == [2, 2, 9, 3]


@pytest.mark.parametrize("is_watched", [False, True])
@pytest.mark.parametrize("step", ["pick", "pick with retry=1", 'map("{{$parent[$]}}")'])
def test_a_coroutine_from_a_step_that_calls_nothing_is_awaited(step, is_watched):
    async def square(n):
        return n * n

    def pick(n):
        return calls[n]

    calls = [square(n) for n in range(80)]
    flow = parse(f"each(range(80)):\n    {step}\ncollect", pick=pick)
    flow.watchers += [lambda: None] * is_watched
    assert flow.run(calls).value == [n * n for n in range(80)]


def test_a_resumed_item_that_takes_another_way_leaves_no_old_failure_behind():
    text = """
        each([[1, 0]], on_error="continue"):
            route(inner=lambda item: goes_in(item)):
                .inner:
                    each:
                        map(lambda n: 1 / n)
                    collect
        collect
    """
    names = {"goes_in": bool}
    flow = parse(text, names)
    assert flow.run().status == "partial"
    names["goes_in"] = lambda _: False
    assert (flow.resume().status, flow.last.value, len(flow.last.errors)) == ("ok", [[1, 0]], 0)


def test_a_retry_before_a_loop_takes_back_what_had_left_the_loop():
    text = """
        begin = list
        each:
            step
        ---
        other = each([0])
        ---
        after = str
        begin -> each with retry=QUICK
        step -> after
        other -> after
    """

    def step(n):
        tries.append(n)
        if tries == [1, 2]:
            raise flownb.Retryable
        return n

    tries = []
    assert parse(text, step=step).run([1, 2]).value == ["1", "2", "0"]
