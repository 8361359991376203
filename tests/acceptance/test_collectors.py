"""A user's own component that holds messages has all that batch and join have."""

import json

import pytest
from pydantic import BaseModel

import flownb
from tests.acceptance.support import Spy, counts, failure, parse, run, until


class Runs(flownb.Collector):
    """Groups the neighbours that have the same key."""

    class Settings(BaseModel):
        by: object

    def on_settings(self, settings):
        self.key = settings.by

    def start(self):
        self.last = None

    def add(self, port, key, handle):
        if key != self.last:
            self.send(list(self.held)[:-1])
        self.last = key


class Latest(flownb.Collector):
    """Keeps only the last message of each key."""

    key = "id"

    def start(self):
        self.latest = {}

    def add(self, port, key, handle):
        if key in self.latest:
            self.drop([self.latest[key]])
        self.latest[key] = handle

    def flush(self):
        for handle in list(self.held):
            self.send([handle])

    def combine(self, port, messages):
        return messages[0]


WORDS = ["ant", "ape", "bee", "cat", "cow", "cub", "dog"]
GROUPED = """
    each(words, parallel=workers, on_error="continue"):
        Runs(lambda word: word[0])
        store
    collect
"""


@pytest.mark.parametrize("durable", [False, True])
def test_a_failed_group_fails_its_items_and_a_resume_redoes_only_those(workers, durable):
    store = Spy("+".join, bad=[["cat", "cow", "cub"]])
    flow = parse(GROUPED, Runs=Runs, words=WORDS, store=store, workers=workers)
    done = flow.run(durable=durable)
    assert (done.value, counts(done)) == (["ant+ape", "bee", "dog"], (4, 0, 3, 0))
    assert done.errors.input.tolist() == ["cat", "cow", "cub"]
    store.mend()
    assert flow.resume().value == ["ant+ape", "bee", "cat+cow+cub", "dog"]
    assert store.calls == [["cat", "cow", "cub"]]


def test_each_run_of_a_loop_has_its_own_state():
    text = "each:\n    each:\n        Runs(str)\n    collect\ncollect"
    assert run(text, [[1, 1, 2], [2, 2]], Runs=Runs).value == [[[1, 1], [2]], [[2, 2]]]


def test_what_is_dropped_is_counted(workers):
    rows = [{"id": key, "n": n} for n, key in enumerate("abab")]
    done = run("each(rows, parallel=workers):\n    Latest\ncollect", **locals(), Latest=Latest)
    assert (done.value, counts(done)) == (rows[2:], (2, 2, 0, 0))
    assert done.outputs().index.tolist() == [2, 3]


def test_a_message_with_no_key_fails_alone(workers):
    text = 'each([{"id": 1}, {}], parallel=workers, on_error="continue"):\n    Latest\ncollect'
    done = run(text, Latest=Latest, workers=workers)
    assert (done.value, done.errors["index"].tolist()) == ([{"id": 1}], [1])


def test_the_key_may_be_a_method():
    class Initials(Runs):
        Settings = flownb.Component.Settings
        on_settings = flownb.Component.on_settings

        def key(self, word):
            return word[0]

    assert run("each:\n    Initials\n    len\ncollect", WORDS, **locals()).value == [2, 1, 3, 1]


def test_groups_go_to_a_file_as_records(tmp_path):
    path = tmp_path / "words.json"
    run("each:\n    Runs(len)\n    write(path)", WORDS, Runs=Runs, path=path)
    assert json.loads(path.read_text()) == WORDS


def test_held_messages_expire(workers):
    class Patient(flownb.Collector):
        seconds = 0.02

    def trickle():
        yield 1
        until(lambda: seen.calls)
        yield 2

    seen = Spy()
    text = "each(trickle(), parallel=workers):\n    Patient\n    seen\ncollect"
    assert run(text, **locals()).value == [[1], [2]]


def test_an_error_in_add_fails_that_item_alone(workers):
    class Picky(flownb.Collector):
        def add(self, port, key, handle):
            1 / key

    text = 'each([1, 0, 2], parallel=workers, on_error="continue"):\n    Picky\ncollect'
    done = run(text, Picky=Picky, workers=workers)
    assert (done.value, counts(done)) == ([[1, 2]], (2, 0, 1, 0))
    assert done.errors[["step", "type", "input"]].values.tolist() == [
        ["Picky", "ZeroDivisionError", 0]
    ]


def raising(*_):
    raise OSError("no")


@pytest.mark.parametrize(
    ("members", "says"),
    [
        ({"start": raising}, "OSError"),
        ({"flush": raising}, "OSError"),
        ({"combine": raising}, "OSError"),
        ({"combine": raising, "add": lambda self, *_: self.send(self.held)}, "OSError"),
        ({"flush": lambda self: None}, "neither sent nor dropped"),
        ({"flush": lambda self: self.send([*self.held] * 2)}, "only once"),
        ({"flush": lambda self: self.send(self.held, "otu")}, "Did you mean 'out'"),
    ],
)
def test_a_faulty_collector_loses_no_item(members, says, workers):
    names = {"faulty": type("Faulty", (flownb.Collector,), members), "workers": workers}
    text = "each([1, 2], parallel=workers{}):\n    faulty\ncollect"
    assert says in str(failure(parse(text.format(""), names).run))
    assert counts(run(text.format(', on_error="continue"'), **names)) == (0, 0, 2, 0)


def test_the_items_of_a_failed_batch_from_a_file_are_in_the_errors():
    records = flownb.read(b"[1, 2, 3]")
    text = 'each(records, on_error="continue"):\n    batch(2)\n    store'
    assert run(text, records=records, store=Spy(bad=[[1, 2]])).errors.input.tolist() == [1, 2]


def test_a_groups_key_is_the_same_however_the_run_goes(monkeypatch):
    def key_of(_, ctx: flownb.Context):
        return ctx.key

    monkeypatch.setattr("os.urandom", bytes)  # the same run id, and so the same keys
    flow = parse("each(range(90)):\n    batch(4)\n    key_of\ncollect", key_of=key_of)
    plain = flow.run().value
    flow.watchers.append(lambda: None)
    assert (flow.run().value, len(set(plain))) == (plain, 23)
