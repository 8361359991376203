import dataclasses
import datetime
import decimal
import enum
import json
import pickle
import urllib.error

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field, SecretStr

import flownb
from flownb.remote import wire
from flownb.remote.environment import wire_name
from flownb.remote.reports import error_of
from flownb.remote.values import NotJson, to_json

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


class Visit(BaseModel):
    day: datetime.date = Field(alias="Day")


@dataclasses.dataclass
class Point:
    x: int


@seeded
@given(JSON, st.booleans())
def test_a_message_arrives_as_it_was_sent(value, with_arguments):
    arguments = b"[[1],{}]" if with_arguments else b""
    packet = wire.pack_hop({wire.TO: "a.b.c:in"}, to_json(value), arguments, None)
    hop = wire.unpack_hop("b", packet)
    assert (repr(hop.message), hop.arguments) == (repr(value), arguments)


@pytest.mark.parametrize(
    ("value", "arrives"),
    [
        ((1, (2,)), [1, [2]]),
        (
            {"a": np.int64(1), "b": np.float32(0.5), "c": np.True_},
            {"a": 1, "b": 0.5, "c": True},
        ),
        ([float("nan"), pd.NA, pd.NaT], [None, None, None]),
        (Point(1), {"x": 1}),
        (enum.IntEnum("Size", "S M").M, 2),
        (Visit(Day="2024-02-29"), {"day": "2024-02-29"}),
    ],
)
def test_near_relatives_of_json(value, arrives):
    assert json.loads(to_json(value)) == arrives


def test_a_model_to_be_validated_again_goes_under_its_aliases():
    visit = Visit(Day="2024-02-29")
    assert Visit.model_validate_json(to_json(visit, to_validate=True)) == visit


@pytest.mark.parametrize(
    "value",
    [
        object(),
        {1},
        b"bytes",
        {1: "a"},
        float("inf"),
        datetime.date(2024, 1, 1),
        pd.Timestamp("2024-01-01"),
        pd.Timestamp("2024-01-01 00:00:00.000000001"),
        np.datetime64("2024-01-01"),
        decimal.Decimal("1.10"),
        "\ud800",
        {"\ud800": 1},
        print,
        iter([]),
        np.arange(2),
        pd.DataFrame({"a": [1]}),
        1j,
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_would_arrive_as_something_else_is_refused_by_its_path(value):
    with pytest.raises(NotJson, match=r"\$\.rows\[1\] is "):
        to_json({"rows": [0, value]})


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"password": "sesame"}, r"\$\[0\]\.password is a SecretStr, which would arrive as stars"),
        ({"limits": [1, float("inf")]}, r"\$\[0\]\.limits\[1\] is infinity"),
    ],
)
def test_a_field_that_pydantic_would_write_as_something_else_is_refused(fields, reason):
    class Account(BaseModel):
        password: SecretStr | None = None
        limits: list[float] = []

    with pytest.raises(NotJson, match=reason):
        to_json([Account(**fields)])


def test_a_value_that_holds_itself_is_refused():
    loop = []
    loop.append(loop)
    with pytest.raises(NotJson, match="contains itself"):
        to_json(loop)


def crossed(error, awaited=()):
    return error_of(wire.unpack_reply("m", wire.pack_failure(error)).failure, None, awaited)


def too_many_requests():
    return urllib.error.HTTPError("/", 429, "slow down", {"Retry-After": "7"}, None)


def mark_seen_by_a_flow(error):
    def fail(_):
        raise error

    with pytest.raises(flownb.FlowError) as raised:
        flownb.Flow.parse("fail", {"fail": fail}).run()
    if raised.value.retryable:
        return "retryable"
    return "permanent" if flownb.Retry(1).wait_after(error, 1) is None else None


@pytest.mark.parametrize(
    ("error", "mark"),
    [
        (ValueError(), None),
        (KeyError("a"), None),
        (FileNotFoundError(2, "gone", "a.txt"), None),
        (UnicodeDecodeError("utf-8", b"\xff", 0, 1, "bad"), None),
        (json.JSONDecodeError("bad", "{", 0), None),
        (ExceptionGroup("several", [ValueError(1)]), None),
        (SystemExit(3), None),
        (too_many_requests(), None),
        (flownb.Permanent("a\r\nb: c"), "permanent"),
        (flownb.Retryable("later"), "retryable"),
    ],
    ids=lambda value: type(value).__name__ if isinstance(value, BaseException) else value,
)
def test_any_error_crosses_and_can_be_stored(error, mark):
    for arrived in crossed(error), pickle.loads(pickle.dumps(crossed(error))):
        assert isinstance(arrived, Exception)
        assert (type(arrived).__name__, str(arrived)) == (type(error).__name__, str(error))
        assert mark_seen_by_a_flow(arrived) == mark


def test_a_retry_knows_its_classes_and_the_wait_asked_for():
    arrived = crossed(too_many_requests(), [urllib.error.URLError])
    assert flownb.Retry(1, on=urllib.error.URLError).wait_after(arrived, 1) == 7
    assert flownb.Retry(1, on=KeyError).wait_after(arrived, 1) is None


@pytest.mark.parametrize("letter", ["a", "é", "😀", "\0"])
def test_a_long_error_fits_the_headers_of_a_stream(letter):
    assert wire.pack_failure(ValueError(letter * 1_000_000)).size < 60_000


def test_credentials_in_an_error_do_not_cross():
    failure = wire.pack_failure(OSError("GET https://ann:hunter2hunter2@shop.example/"))
    assert "hunter2" not in repr(failure)


def test_module_names_are_spelt_for_subjects():
    assert wire_name("My_Geo.v2 *") == "my-geo-v2"
    assert wire_name("a" * 60) == "a" * 48
    with pytest.raises(ValueError, match="cannot name a module"):
        wire_name(">")
