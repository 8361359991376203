import threading
import time
import uuid

import pytest

from flownb import Flow, FlowError
from tests.remote.support import until


def test_work_in_flight_is_bounded_and_nothing_is_left_on_the_cluster(dask_client):
    in_flight, most = set(), []

    class Counting:
        scheduler_info = dask_client.scheduler_info

        def submit(self, *args, **kwargs):
            in_flight.difference_update([future for future in list(in_flight) if future.done()])
            in_flight.add(future := dask_client.submit(*args, **kwargs))
            most.append(len(in_flight))
            return future

    class Reading:
        def __init__(self, value):
            self.value = value

    text = "each(numbers, parallel=4):\n    measure with executor=client\ncollect"
    names = {"numbers": iter(range(60)), "client": Counting(), "measure": lambda n: Reading(n * n)}
    readings = Flow.parse(text, names).run().value
    assert [reading.value for reading in readings] == [n * n for n in range(60)]
    assert type(readings[0]) is Reading
    assert len(most) == 60
    assert max(most) <= 4
    in_flight.clear()
    until(lambda: not dask_client.cluster.scheduler.tasks)


def test_what_cannot_be_pickled_fails_once_and_says_why(dask_client):
    flow = Flow.parse("str with executor=client, retry=2", {"client": dask_client})
    with pytest.raises(FlowError, match="cannot be sent to another process") as raised:
        flow.run(threading.Lock())
    assert raised.value.run.errors["attempts"].tolist() == [1]


@pytest.mark.parametrize("as_executor", [False, True])
def test_equal_calls_in_flight_are_each_made(dask_client, as_executor):
    def call(_):
        time.sleep(0.1)
        return uuid.uuid4()

    names = {"call": call, "pool": dask_client.get_executor() if as_executor else dask_client}
    text = "each([0] * 4, parallel=4):\n    call with executor=pool\ncollect"
    assert len(set(Flow.parse(text, names).run().value)) == 4
