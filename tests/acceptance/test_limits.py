"""The limits of a run, at the numbers that docs/reference/limits.md gives."""

import threading
import time

import pytest

from flownb import DefinitionError, Retry, Retryable
from tests.acceptance.support import (
    CEILING,
    counts,
    failure,
    flaky,
    interrupted,
    parse,
    press_stop,
    run,
)


def test_parallel_goes_up_to_100_000():
    text = "each([1, 2, 3], parallel=parallel):\n    str\ncollect"
    assert run(text, parallel=100_000).value == ["1", "2", "3"]
    with pytest.raises(DefinitionError, match="100,000"):
        parse(text, parallel=100_001)


@pytest.mark.parametrize(("size", "most"), [(10, 2_000), (600, 2_400)])
def test_a_worker_waits_once_it_is_too_far_ahead_of_a_slow_item(size, most):
    is_past, went_on = threading.Event(), threading.Event()

    def first_is_slow(number):
        if number == 0:
            assert is_past.wait(CEILING)
            assert not went_on.wait(0.1)  # no event tells that a worker is waiting
        elif number > most:
            (is_past if number == most + 1 else went_on).set()
        return number

    text = "each(range(3_000), parallel=2):\n    first_is_slow\n    batch(size)\ncollect"
    batches = run(text, first_is_slow=first_is_slow, size=size).value
    assert [number for batch in batches for number in batch] == list(range(3_000))


def test_a_wait_of_over_an_hour_that_is_asked_for_fails_the_step_at_once():
    assert Retry().wait_after(Retryable(after=3_600), 1) == 3_600
    step = flaky(1, lambda text: Retryable(text, after=3_601))
    error = failure(parse("step with retry=QUICK", step=step).run)
    assert (error.__cause__.after, len(step.calls)) == (3_601, 1)


def test_calls_in_flight_have_half_a_second_after_an_interrupt(release):
    pressed = []
    both = threading.Barrier(2, action=lambda: (pressed.append(time.monotonic()), press_stop()))

    def stuck(number):
        both.wait(CEILING)
        release.wait()

    done = interrupted(parse("each([1, 2], parallel=2):\n    stuck", stuck=stuck))
    assert time.monotonic() - pressed[0] >= 0.5
    assert counts(done) == (0, 0, 0, 2)


def test_reading_gets_8_items_ahead_of_the_workers():
    taken, started, ahead, enough = [], [], [], threading.Event()

    def numbers():
        for number in range(50):
            taken.append(number)
            if len(taken) == 2 + 8:
                enough.set()
            yield number

    def work(number):
        if number < 2:
            assert enough.wait(10)
            threading.Event().wait(0.1)  # no event says that nothing more is read
            ahead.append(len(taken) - 2)
            both.wait(10)

    both = threading.Barrier(2)
    run("each(numbers(), parallel=2):\n    work", **locals())
    assert ahead == [8, 8]
