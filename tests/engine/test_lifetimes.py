import gc
import weakref

import pytest

import flownb
from flownb import DefinitionError, Flow, FlowError


class Result:
    pass


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


@pytest.mark.parametrize(
    "body",
    [
        "make",
        "make with retry=1\n    batch(2)",
        "make with timeout=9",
        'abs with executor="process"\n    make',
    ],
)
@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.usefixtures("no_collector")
def test_results_are_freed_with_the_last_name_for_their_run(body, workers):
    made = weakref.WeakSet()

    def make(_):
        made.add(result := Result())
        return result

    flow = Flow.parse(f"each(range(3), parallel={workers}):\n    {body}\ncollect", {"make": make})
    flow.run()
    flow.run()
    assert len(made) == 3
    del flow
    assert not made


def test_a_run_outlives_its_flow():
    names = {"invert": lambda n: 1 / n}
    run = Flow.parse('each([1, 0], on_error="continue"):\n    invert\ncollect', names).run()
    names["invert"] = str
    again = run.resume().resume()
    gc.collect()
    assert (run.value, again.value, len(again.items)) == ([1.0], [1.0, "0"], 2)


def test_a_function_redefined_with_a_new_port_is_refused_rather_than_losing_its_messages():
    names = {"pick": lambda n: 1 / n}
    flow = Flow.parse("each([0]):\n    pick\ncollect", names)
    with pytest.raises(FlowError):
        flow.run()
    names["pick"] = flownb.step(ports=["odd"])(lambda n: flownb.Emit("odd", n))
    with pytest.raises(DefinitionError, match="new port, odd"):
        flow.resume()
