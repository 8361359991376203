import collections
import dataclasses
import datetime
import decimal
import enum
import pickle
import threading
import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pydantic import BaseModel, Field

import flownb
from flownb.identity.values import digest as digest_of
from tests.durable.support import Calls, fails, parse


class Colour(enum.Enum):
    RED = 1


class Model(BaseModel):
    n: int
    tags: set[str] = set()


@dataclasses.dataclass(slots=True)
class Slotted:
    n: int


class Plain:
    def __init__(self, n):
        self.n = n


def frame():
    table = pd.DataFrame({"a": [1, 2, 3], "s": ["x", None, "z"], "b": [4, 5, 6]})
    table["when"] = pd.date_range("2020", periods=3, tz="UTC")
    table["kind"] = pd.Categorical(["p", "q", "p"])
    table["maybe"] = pd.array([1, None, 3], dtype="Int64")
    return table.iloc[1:]


def cycle():
    loop = [1]
    loop.append(loop)
    return loop


VALUES = [
    *(None, 0, 0.0, False, "", b"", bytearray(), [], (), {}, set(), frozenset(), 10**30),
    *(float("nan"), "\ud800", [1, 2], (1, 2), {1, 2}, {"a": {"b", "c"}}, cycle()),
    *([b"a"], [bytearray(b"a")], [np.bytes_(b"a")], [1.0], [np.float64(1)], ["a"], [np.str_("a")]),
    *(datetime.date(2020, 1, 1), decimal.Decimal("1.10"), uuid.UUID(int=1), Path("a")),
    *(Colour.RED, Model(n=1, tags={"a", "b"}), Model(n=2), Slotted(1), Plain(1), Plain(2)),
    *(collections.Counter("ab"), collections.defaultdict(list), collections.deque([1])),
    *(np.int64(0), np.float64(0), np.zeros(4), np.zeros((2, 2)), np.arange(6).reshape(2, 3).T),
    *(np.array(["a", None]), frame(), frame()["a"], frame().set_index(["a", "b"])),
    *(pd.Timestamp("2020"), pd.NA, pd.NaT),
]


def test_different_values_have_different_digests():
    assert len(set(map(digest_of, VALUES))) == len(VALUES)


def test_each_value_comes_back_with_its_type_and_is_still_the_same_input():
    text = "each(range(count)):\n    make\n    use\ncollect\nlast"
    made, used = Calls(VALUES.__getitem__), []
    names = {"count": len(VALUES), "make": made.step, "use": lambda v: used.append(v) or [v]}
    fails(parse(text, **names, last=lambda _: 1 / 0).run, "ZeroDivision", durable=True)
    values = [value for (value,) in parse(text, **names, last=list).resume().value]
    assert len(made) == len(used) == len(VALUES)
    assert list(map(type, values)) == list(map(type, VALUES))
    assert list(map(digest_of, values)) == list(map(digest_of, VALUES))


def set_n(item):
    item.n += 1


@pytest.mark.parametrize(
    ("make", "edit"),
    [
        (lambda: Model(n=1), set_n),
        (lambda: Slotted(1), set_n),
        (lambda: Plain(1), set_n),
        (lambda: [[1], 2], lambda item: item[0].append(item.pop())),
        (lambda: ([1], 2), lambda item: item[0].append(1)),
        (lambda: {1}, lambda item: item.add(max(item) + 1)),
        (lambda: np.ones(2), lambda item: np.add(item, 1, out=item)),
        (lambda: frame().copy(), lambda item: item.insert(0, "new", 1)),
    ],
)
def test_any_item_can_be_edited_in_place(make, edit):
    expected, calls = make(), []
    edit(expected)
    text = "each(rows):\n    step\n    last"
    names = {"rows": [make()], "step": lambda item: calls.append(edit(item))}
    fails(parse(text, **names, last=lambda _: 1 / 0).run, "ZeroDivision", durable=True)
    fails(parse(text, **names, last=lambda _: 1 / 0).resume, "ZeroDivision")
    assert digest_of(names["rows"]) == digest_of([make()])
    names["rows"] = [make()]
    parse(text, **names, last=str).resume()
    assert (digest_of(names["rows"]), len(calls)) == (digest_of([expected]), 1)


CELL = """
from pydantic import BaseModel, Field
class Quake(BaseModel):
    mag: float
"""


def test_a_value_comes_back_as_the_class_that_now_has_its_name():
    notebook = {"__name__": "__main__", "last": lambda _: 1 / 0}
    exec(CELL, notebook)
    stale = notebook["Quake"](mag=2)
    exec(CELL, notebook)
    notebook["make"] = lambda _: stale
    fails(flownb.Flow.parse("make\nlast", notebook).run, "ZeroDivision", durable=True)

    later = {"__name__": "__main__", "make": lambda _: 1 / 0, "last": lambda quake: quake}
    fails(flownb.Flow.parse("make\nlast", later).resume, "make cannot be loaded.*named Quake")
    exec(CELL, later)
    assert flownb.Flow.parse("make\nlast", later).resume().value == later["Quake"](mag=2)


@pytest.mark.parametrize(
    "value", [threading.Lock(), lambda: 0, (n for n in ()), [flownb.Emit("out", 1)]]
)
def test_a_result_that_cannot_be_stored_fails_its_item_and_loses_no_other(value):
    text, step = "each(range(3)):\n    step\ncollect", Calls(lambda n: value if n == 1 else n)
    error = fails(parse(text, step=step.step).run, "cannot store what this step", durable=True)
    assert (error.step, error.index) == ("step", 1)
    assert parse(text, step=str).resume().value == [0, "1", "2"]


def test_inputs_that_cannot_be_told_apart_are_refused_before_the_call():
    step = Calls()
    flow = parse("each(locks):\n    step", locks=[threading.Lock()], step=step.step)
    fails(flow.run, "cannot tell this input from another", durable=True)
    fails(
        flow.run, "its input, a generator, cannot be stored", message=(n for n in ()), durable=True
    )
    assert step == []


def test_a_journal_names_none_of_the_packages_classes(tmp_path):
    (source := tmp_path / "in.jsonl").write_text("1\n2\n{\n3\n")
    text = """
each(on_error="continue"):
    split with once="{{$}}":
        .error:
            map("{{$.missing}}")
    batch(2)
    len with keep=True
"""

    def split(n):
        if n == 2:
            raise flownb.Retryable("later")
        yield flownb.Emit("out", n)

    assert parse(text, split=split).run(flownb.read(source), durable=True).status == "partial"
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("flownb-home/**/*.sqlite"))
    assert pickle.PROTO + b"\x05" in stored
    assert b"flownb." not in stored


class Order(BaseModel):
    n: int
    id: uuid.UUID = Field(default_factory=uuid.uuid4)


@pytest.mark.parametrize("steps", ["Order\n    save", "save"])
def test_an_id_that_validation_made_up_is_kept(steps):
    saved, text = [], f"each([{{'n': 1}}, {{'n': 2}}]):\n    {steps}\ncollect\nlast"

    def save(order: Order):
        saved.append(order)
        return order

    fails(parse(text, Order=Order, save=save, last=abs).run, "TypeError", durable=True)
    assert parse(text, Order=Order, save=save, last=list).resume().value == saved
    assert len(saved) == 2
