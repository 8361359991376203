import threading

import pytest

from flownb import Flow
from flownb.engine import Follower


def parts(number):
    yield from [number] * (number % 3)


def each_of(messages):
    yield from messages


def fails_at_sevens(message):
    if 7 in (message if isinstance(message, list) else [message % 10]):
        raise ValueError
    return message


@pytest.mark.parametrize("source", ["range(60)", "iter(range(60))", "read(lines)"])
@pytest.mark.parametrize(
    "body",
    [
        "where(lambda n: n % 4)\nfails_at_sevens",
        "parts",
        "batch(7)\nsum",
        "batch(4)\neach_of",
        "parts\nbatch(3)\neach_of\nbatch(5)",
        "parts\nbatch(2)\nfails_at_sevens",
        "map(range)\neach:\n  str\ncollect",
    ],
)
@pytest.mark.parametrize("parallel", [1, 4])
def test_what_is_followed_is_what_is_collected(source, body, parallel):
    indented = "".join(f"  {line}\n" for line in body.splitlines())
    text = f'each({source}, {parallel=}, on_error="continue"):\n{indented}collect'
    lines = str(list(range(60))).encode()
    flow = Flow.parse(text, globals() | {"lines": lines})
    early, lock = [], threading.Lock()

    def look(_):
        with lock:
            early.extend(follower.settled())

    flow.on("hop", look)
    run = flow.prepare()
    follower = Follower(run.record, "each")
    flow.execute(run)
    assert early
    assert early + follower.rest() == run.value
