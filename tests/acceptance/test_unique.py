"""``unique``."""

import random
import threading

import numpy as np
import pytest
from pydantic import BaseModel

from tests.acceptance.support import CEILING, Spy, counts, parse, run


class Point(BaseModel):
    x: int


@pytest.mark.parametrize(
    ("items", "kept"),
    [
        ([3, 1, 3, True, 1.0, "1"], [0, 1, 3, 5]),
        ([{"a": 1, "b": [2]}, {"b": [2], "a": 1}, {"a": 1}], [0, 2]),
        ([Point(x=1), Point(x=2), Point(x=1)], [0, 1]),
        ([np.arange(3), np.arange(3), {1, 2}, {2, 1}], [0, 2]),
        ([None, float("nan"), 0], [0, 2]),
    ],
)
def test_whole_messages_are_compared_by_content(items, kept, workers):
    result = run(f"each(parallel={workers}):\n    unique", items)
    assert result.outputs().index.tolist() == kept
    assert counts(result) == (len(kept), len(items) - len(kept), 0, 0)


@pytest.mark.parametrize("key", ['"k"', '["k"]', 'lambda row: row["k"]', '"{{$.k}}"'])
def test_a_key_is_written_as_any_other(key):
    rows = [{"k": k, "n": n} for n, k in enumerate("abab")]
    assert run(f"each:\n    unique({key})\ncollect", rows).value == rows[:2]


def test_a_message_without_the_key_fails():
    result = run('each(on_error="continue"):\n    unique("id")', [{"id": 1}, {"Id": 2}])
    assert "no field 'id'" in result.errors.message[0]


def test_the_first_is_kept_though_it_comes_last():
    overtaken = threading.Event()

    def slow(word):
        assert word != "a1" or overtaken.wait(CEILING)
        if word == "b1":
            overtaken.set()
        return word

    text = "each(parallel=2):\n    slow\n    unique(lambda word: word[0])\ncollect"
    assert run(text, ["a1", "a2", "b1"], slow=slow).value == ["a1", "b1"]


def letters(word):
    yield from word.split()


BODIES = {
    "plain": "    before\n    unique(first)\n    after\ncollect",
    "split": "    letters\n    before\n    unique(first)\n    after\ncollect",
    "batched": "    before\n    unique(first)\n    after\n    list with batch=3\ncollect",
    "grouped": "    before\n    unique(first)\n    after\n    batch(2)\n    spread\ncollect",
}


def spread(batch):
    yield from batch


def job(body, words, workers, before, after):
    text = f'each(words, parallel={workers}, on_error="continue"):\n{BODIES[body]}'
    names = {"letters": letters, "spread": spread, "first": lambda word: word[0]}
    return parse(text, names, words=words, before=before, after=after)


def test_a_resume_knows_the_keys_and_repeats_no_work(workers):
    words, before, after = ["a1", "b1", "a2", "b2"], Spy(), Spy(bad=["b1"])
    flow = job("plain", words, workers, before, after)
    assert flow.run().value == ["a1"]
    before.mend(), after.mend()
    words += ["a3", "c1"]
    assert flow.resume().value == ["a1", "b1", "c1"]
    assert (sorted(before.calls), sorted(after.calls)) == (["a3", "b1", "c1"], ["b1", "c1"])


def test_a_changed_key_is_applied_to_every_item():
    rows = [{"a": 1, "b": 1}, {"a": 1, "b": 2}]
    first = parse('each(rows):\n    unique("a")\ncollect', rows=rows).run()
    assert parse('each(rows):\n    unique("b")\ncollect', rows=rows).resume(first).value == rows


@pytest.mark.parametrize("durable", [False, True])
@pytest.mark.parametrize("body", BODIES)
def test_after_any_changes_a_resume_gives_what_a_new_run_would(body, workers, durable):
    for seed in range(3 if durable else 25):
        pick = random.Random(seed)
        pool = [f"{pick.choice('abcde')}{n}" for n in range(24)]
        if body == "split":
            pool = [f"{a} {b}" for a, b in zip(pool[::2], pool[1::2], strict=True)]
        words, parts = pool[:8], " ".join(pool).split()
        before, after = Spy(bad=pick.sample(parts, 4)), Spy(bad=pick.sample(parts, 4))
        flow = job(body, words, workers, before, after)
        flow.run(durable=durable)
        before.mend(), after.mend()
        for _ in range(3):
            firsts = {}
            for word in " ".join(words).split():
                firsts.setdefault(word[0], word)
            assert flow.resume().value == list(firsts.values()), seed
            words[:] = pick.sample(pool, 8)
