import pytest

import flownb
from flownb.engine import LoopState, Snapshot
from flownb.progress import Pace, progress_bar

TWO_LOOPS = "first = each(range(3)):\n    str\ncollect\nsecond = each:\n    int"


def measure(pace, seconds, **state):
    loops = {"first": LoopState(runs=1, running=True, **state), "second": LoopState()}
    return pace.measure(Snapshot("running", seconds, {}, loops, frozenset()))


@pytest.fixture
def pace():
    return Pace(flownb.Flow.parse(TWO_LOOPS).graph)


def test_what_a_resume_carried_over_is_no_part_of_the_rate(pace):
    known = {"total": 100, "total_is_known": True, "carried": 80}
    assert measure(pace, 0, ok=80, **known).rate is None
    now = measure(pace, 2, ok=83, failed=1, **known)
    assert (now.finished, now.rate, now.seconds_left) == (84, 2, 8)


def test_the_rate_follows_a_change_of_speed(pace):
    for second in range(60):
        now = measure(pace, second, ok=min(second, 30) * 100 + second)
    assert (now.rate, now.total, now.seconds_left) == (1, None, None)


def test_a_files_time_left_comes_from_the_share_that_is_read(pace):
    measure(pace, 0)
    assert measure(pace, 5, ok=50, total=50, fraction=0.25).seconds_left == 15


def test_the_bar_ends_on_the_last_count(capsys):
    flow = flownb.Flow.parse(TWO_LOOPS)
    with progress_bar(flow.graph, lambda: flow.last):
        flow.run()
    assert capsys.readouterr().err.rpartition("\r")[2].startswith("second: 100%")
