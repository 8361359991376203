"""What any release has stored, each later one opens and resumes.

Each folder in journals/ is a FLOWNB_HOME of that format. It is never made again: when one of these
tests fails, undo the change, or raise the format and go on reading the old one.
"""

import datetime
import decimal
import shutil
import uuid
from pathlib import Path, PurePosixPath

import numpy as np
import pandas as pd
import pytest
from pydantic import BaseModel

import flownb
from flownb.durable import stored_runs
from flownb.durable.files import JOURNAL
from flownb.engine import digest_of_settings
from flownb.identity.values import digest, digest_of_format_1
from flownb.steps import registry
from flownb.stored import open_run

SAMPLES = Path(__file__).with_name("journals")


def parse(text, name, **names):
    flow = flownb.Flow.parse(text, names, name)
    flow.folder = Path("/a/project")
    return flow


@pytest.fixture(params=range(1, JOURNAL.format + 1))
def stored_format(request):
    return request.param


@pytest.fixture
def runs(stored_format, tmp_path):
    """The id of each flow's run."""
    home = tmp_path / "flownb-home"
    shutil.copytree(SAMPLES / str(stored_format), home, copy_function=shutil.copyfile)
    return {row["flow"]: row["id"] for row in stored_runs()}


def sample_flow(calls, bad):
    """It was run over the ids 1 to 5, with ``bad=[3]``."""
    text = """
each(on_error="continue"):
    check(10) with once="id"
    batch(2)
    split
collect
total
"""

    def check(row, factor):
        calls.append(row["id"])
        if row["id"] in bad:
            raise ValueError("bad row")
        row["tags"] = {"a", "b"}
        return row["id"] * factor

    def split(numbers):
        calls.append(numbers)
        yield from numbers

    return parse(text, "sample", check=check, split=split, total=sum)


def test_batches_edits_and_once_keys(runs):
    run, calls = open_run(runs["sample"]), []
    assert (run.status, run.value, run.errors["message"].tolist()) == ("partial", 120, ["bad row"])
    assert run.outputs()["value"].to_dict() == {0: 10, 1: 20, 3: 40, 4: 50}
    assert (sample_flow(calls, bad=[]).resume().value, calls) == (150, [3, [30]])
    assert sample_flow(calls, bad=[1]).run([{"id": 1}], durable=True).value == 10


class Order(BaseModel):
    id: int
    day: datetime.date
    parts: list[int]


ORDERS = b"".join(b'{"id": %d, "day": "2024-02-29", "parts": [1, 2]}\n' % n for n in (1, 2, 3))
TOUR = """
each(on_error="continue"):
    accept
    fork:
        .parts:
            each("{{$.parts}}", parallel=2):
                price with keep=True:
                    .large:
                        delay(0)
            collect
        .note:
            look_up:
                .error:
                    map(lambda failure: failure["error"])
    merge
    count
    where(lambda row: row["count"] != 2)
    ship
collect
---
left = each([1, 2]):
    a = same
---
right = each([2, 3]):
    b = same
---
join(on="{{$}}", ports=["a", "b"])
same
a -> join.a
b -> join.b
"""


KEY_OF_THE_FAILED_CALL = {
    1: "e7ff237c9c63c0c1b87f5cadc0264604",
    2: "d41815b4016843e9bc3cfbe82dd2b6b1",
}


def tour(calls, bad):
    """It was run over ``read(ORDERS, format="jsonl")``, with ``bad=[3]``."""

    def accept(order: Order):
        calls.append("accept")
        return order

    @flownb.step(ports=["large"])
    def price(part, ctx: flownb.Context):
        calls.append("price")
        return flownb.Emit("large", decimal.Decimal(part)) if part > 1 else ctx.parent["id"]

    def look_up(order):
        calls.append("look_up")
        raise LookupError("no note")

    class Count(flownb.Component):
        seen = 0

        def handle(self, ctx, port, message):
            calls.append("count")
            self.seen += 1
            return {**message, "count": self.seen}

    def ship(row, ctx: flownb.Context):
        calls.append(("ship", ctx.key))
        if row["count"] in bad:
            raise OSError("no van")
        return row

    def same(message):
        calls.append("same")
        return message

    steps = {step.__name__: step for step in (accept, price, look_up, ship, same)}
    return parse(TOUR, "tour", count=Count, **steps)


def test_inner_loops_ports_handled_errors_components_and_joins(runs, stored_format):
    run, calls = open_run(runs["tour"]), []
    assert (run.status, run.errors["message"].tolist()) == ("partial", ["no van"])
    assert run.outputs("price.out")["value"].tolist() == [1, 2, 3]
    assert run.done.iloc[0][["total", "ok", "dropped", "failed"]].tolist() == [3, 1, 1, 1]
    resumed = tour(calls, bad=[]).resume()
    assert (resumed.status, resumed.value) == ("ok", {"a": 2, "b": 2})
    assert calls == ["look_up", ("ship", KEY_OF_THE_FAILED_CALL[stored_format])]


@pytest.mark.parametrize(
    ("value", "start"),
    [
        ([None, True, 1, 10**30, 0.5, "é", b"b", (), (1,), [], [1], {}, {"a": 1}], "58688592baf4"),
        ({"a": {"b", "c"}, "d": frozenset({1})}, "a5bf055839f8"),
        (list(range(1001)), "85245d9e9e34"),
        (dict.fromkeys(range(1000)), "a5b5ad98453f"),
        (dict.fromkeys(range(1001)), "e2d186a6a39d"),
        (datetime.datetime(2024, 2, 29, tzinfo=datetime.UTC), "1d14fc2b5eb0"),
        ([decimal.Decimal("1.10"), uuid.UUID(int=1), PurePosixPath("a") / "b"], "86aecf9717de"),
        ([np.int64(1), np.float32(0.5), np.arange(3.0)], "feb1e27557d7"),
        (pd.Timestamp("2024-02-29", tz="UTC"), "80bb2c1fbd12"),
        (pd.DataFrame([[1, 0.5]]), "4bbf808058ec"),
    ],
)
def test_a_digest_is_the_same_in_each_release_and_each_python(value, start):
    assert digest_of_format_1(value).hex()[:12] == start


@pytest.mark.parametrize(
    ("value", "start"),
    [
        ([None, True, 1, 10**30, 0.5, "é", (), (1,), [], {"a": 1}], "d2fe27d5bfbb"),
        ({"a": {"b", "c"}, "d": b"e"}, "13bff042484d"),
        ([datetime.date(2024, 2, 29), np.arange(3.0)], "be7baaf97dee"),
        (pd.Series([1], dtype="category"), "6943c808e329"),
    ],
)
def test_so_is_that_of_the_cache_and_of_later_journals(value, start):
    assert digest(value).hex()[:12] == start


def test_a_new_setting_of_a_built_in_changes_no_key(monkeypatch):
    def digest(text):
        return digest_of_settings(parse(text, "job").graph.steps["delay"].binding)

    before, kind = digest("delay(1)"), registry.find("delay")

    class Settings(kind.Settings):
        jitter: float = 0.0

    monkeypatch.setattr(kind, "Settings", Settings)
    assert digest("delay(1)") == before != digest("delay(1, jitter=0.5)")
