import dataclasses
import json
import subprocess
import sys
from collections import namedtuple
from urllib.parse import quote

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from flownb.canvas.widget.frames import brief
from flownb.masking import mask, mask_text, remember_secret

CREDENTIALS = """password Password PGPASSWORD db_pass password2 password_hash token accessToken
    X-Auth-Token api_key apiKey APIKey X-API-Key apikey Authorization Proxy-Authorization cookie
    Set-Cookie client_secret AWS_SECRET_ACCESS_KEY private_key auth credentials jwt"""
INNOCENT = """tokens token_count max_tokens tokenizer token_type eos_token nextPageToken author
    cost_per_token authority key keyword primary_key monkey secretary passenger pass compass
    cookie_policy signature"""


@pytest.mark.parametrize("name", CREDENTIALS.split())
def test_a_credential_field_is_hidden_in_a_copy(name):
    message = {"rows": [{name: "hunter2", "id": 1}]}
    assert mask(message) == {"rows": [{name: "***", "id": 1}]}
    assert message["rows"][0][name] == "hunter2"
    assert mask_text(repr(message)) == repr(mask(message))
    assert mask_text(json.dumps(message)) == json.dumps(mask(message))


@pytest.mark.parametrize("name", INNOCENT.split())
def test_an_innocent_field_is_left(name):
    message = {"rows": [{name: "plain"}]}
    assert mask(message) is message
    assert mask_text(repr(message)) == repr(message)


@pytest.mark.parametrize("name", ["token", "auth", "cookie", "secret", "Authorization"])
@pytest.mark.parametrize(
    "value",
    ["the", "##ing", "Oatmeal raisin", "state-of-the-art", "COVID-19", "2026", 42, "größer", ["a"]],
)
def test_ordinary_data_under_an_ambiguous_name_is_left(name, value):
    message = {name: value}
    assert mask(message) is message
    assert mask_text(repr(message)) == repr(message)
    assert mask(pd.DataFrame([message])).to_dict("records") == [message]


@pytest.mark.parametrize(
    "message",
    [
        {"auth": ("me", "word")},
        {"cookie": "a=1"},
        {"Authorization": "Token abc"},
        {"credentials": {"id": "x7Gk29aQ"}},
        {"token": "aBcDeFgHiJ"},
        {"access_token": "word"},
        {"password": "word"},
    ],
)
def test_what_looks_or_is_named_like_a_credential_is_hidden(message):
    assert list(mask(message).values()) == ["***"]


def test_real_records_come_back_as_they_are(data):
    for quake in json.loads((data / "earthquakes.json").read_text())["features"][:300]:
        assert mask(quake) is quake


def test_a_copy_does_not_follow_later_edits():
    message = {"rows": [1]}
    shown = mask(message, copy=True)
    message["rows"].append(2)
    assert shown == {"rows": [1]}


def test_an_absent_credential_shows_as_absent():
    message = {"token": None, "password": "", "has_secret": True}
    assert mask(message) is message


def test_models_rows_and_other_objects():
    class Login(BaseModel):
        user: str
        password: str

    @dataclasses.dataclass
    class Record:
        user: str
        password: str

    class Client:
        def __repr__(self):
            return "Client(api_key='hunter2')"

    class Broken:
        def __repr__(self):
            raise RuntimeError

    fields = {"user": "u", "password": "hunter2"}
    for kind in Login, Record, namedtuple("Row", fields):
        assert mask(kind(**fields)) == {"user": "u", "password": "***"}
    assert mask(pd.Series(fields)) == {"user": "u", "password": "***"}
    assert mask(pd.DataFrame([fields])).to_dict("records") == [{"user": "u", "password": "***"}]
    assert mask(Client()) == "Client(api_key='***')"
    assert mask(Broken()) == "<Broken>"
    assert mask(b"a=1&token=hunter2") == b"a=1&token=***"
    assert mask([("Cookie", "a=1")]) == [("Cookie", "***")]
    assert mask({"key": "Cookie", "value": "a=1"}) == {"key": "Cookie", "value": "***"}


def test_what_is_too_big_to_check_is_cut_not_shown():
    secret = {"password": "hunter2"}
    cyclic = dict(secret)
    cyclic["self"] = cyclic
    assert mask(cyclic) == {"password": "***", "self": "… (not shown)"}
    deep = wide = secret
    for _ in range(5000):
        deep = [deep]
    for _ in range(40):
        wide = [wide, wide]
    for value in deep, wide, [*range(200_000), secret], "x" * 3_000_000 + " password=hunter2":
        shown = repr(mask(value))
        assert "… (not shown)" in shown
        assert "hunter2" not in shown


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("postgres://me:p@ss@db.test/x?a=b@c", "postgres://***@db.test/x?a=b@c"),
        ("http://a.test/?q=1&key=abc&sig=a%2F,b#top", "http://a.test/?q=1&key=***&sig=***#top"),
        ("for url 'http://a.test/?api_key=abc'", "for url 'http://a.test/?api_key=***'"),
        ("sent Bearer abc.123-x twice", "sent Bearer *** twice"),
        ("sent Basic dXNlcjpwYXNz", "sent Basic ***"),
        ('login(password="a \\" b", n=1)', 'login(password="***", n=1)'),
        ('headers={"Authorization": f"Key {k}"}', 'headers={"Authorization": f"***"}'),
        ('env["API_KEY"] = "abc"', 'env["API_KEY"] = "***"'),
        ('get(auth=("me", "pw"), n=1)', "get(auth=(***), n=1)"),
        ('password="""a\nb""" + c', 'password="""***""" + c'),
        ('"{\\"token\\": \\"abc123x\\"}"', '"{\\"token\\": \\"***\\"}"'),
        ("host=db password=abc user=me", "host=db password=*** user=me"),
        ("Cookie: a=1; b=2\nAccept: */*", "Cookie: ***\nAccept: */*"),
        ("X-Api-Key: abc123 was refused", "X-Api-Key: *** was refused"),
        ('connect("sk-Zq81mmPa0x7Lw2")', 'connect("***")'),
        ("Incorrect API key provided: 9f8e7d6c5b4a39281706.", "Incorrect API key provided: ***."),
        ("AKIA" + "A1B2" * 4 + " and ghp_" + "a1B2" * 9, "*** and ***"),
        ("sent eyJhbGciOiJub25lIn0.eyJzdWIiOiIxIn0.c2ln", "sent ***"),
        ("https://hooks.slack.com/services/T01/B02/abc", "https://hooks.slack.com/services/***"),
        ("BEGIN PRIVATE KEY-----\nMIIEvQIBADANBgkq\n-----", "BEGIN PRIVATE KEY-----***-----"),
        ("token: my-secret-word", "token: ***"),
        ("{'password': 'cut sho", "{'password': '***"),
    ],
)
def test_text(text, masked):
    assert mask_text(text) == masked
    assert mask_text(masked) == masked


@pytest.mark.parametrize(
    "text",
    [
        "Basic usage of a Bearer token.",
        "write to me@a.test or see http://a.test/@me",
        'sorted(rows, key="name")',
        'connect(token=os.environ["TOKEN"], password=None)',
        "password: Field required",
        "Top secret: 3 tips for a Basic HTML5 course",
        "Unexpected token: 42",
        "Unexpected token: '}' in a task-queue-of-the-day for sk-learn-pipelines",
        "{'token': 'the', 'auth': 'approved', 'cookie': 'Chocolate chip'}",
        "A new password: 8 characters or more",
        "no order 550e8400-e29b-41d4-a716-446655440000",
        "{{$.token == 'the'}}",
    ],
)
def test_innocent_text(text):
    assert mask_text(text) is text


@pytest.mark.parametrize(
    "unit",
    [
        "a",
        "a=",
        "://",
        "://a",
        "token=",
        'token="\\',
        "token=a(",
        "Bearer ",
        " ",
        "?a",
        "A",
        "sk-",
        "eyJ",
        "a" * 16 + " ",
    ],
)
def test_long_repetitive_text_finishes(unit):
    assert mask_text(unit * 100_000 + "\n\" '@ password=hunter2").count("hunter2") == 0


def test_a_remembered_secret_is_hidden_however_it_is_spelt():
    secret = 'k/9+ü"x y'
    remember_secret(secret)
    remember_secret("abc")
    for spelling in secret, quote(secret, safe=""), json.dumps(secret)[1:-1]:
        assert mask({"said": f"abc: {spelling}!"}) == {"said": "abc: ***!"}


def test_secrets_in_use_outlast_the_rest():
    code = """
from flownb.canvas.widget.frames import brief
from flownb.masking import mask_text, remember_secret
for number in range(5000):
    remember_secret("the-steady-one")
    remember_secret(f"passing-{number:05}")
print(mask_text("the-steady-one passing-04999 passing-00000"))
"""
    # In a process of its own, as every later test would have to search for so many.
    said = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert said == "*** *** passing-00000\n"


@settings(derandomize=True, database=None, deadline=None)
@given(st.text(min_size=1), st.text())
def test_any_password_is_hidden_in_a_repr(password, note):
    for show in repr, json.dumps:
        shown = mask_text(show({"password": password, "note": note}))
        assert shown[13:18] in ("'***'", '"***"')


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        (list(range(200_000)), "[0, 1, 2, 3, 4, 5, ...]"),
        ([[[[1], []]], ()], "[[[[...], []]], ()]"),
        ({"a": {"b": {"password": "hunter2"}}}, "{'a': {'b': {'password': '***'}}}"),
        (
            {"value": "hunter2", **dict.fromkeys(range(9), 0), "name": "password"},
            "{'value': '***', 0: 0, 1: 0, 2: 0, 3: 0, 4: 0, ...}",
        ),
    ],
)
def test_a_brief_value_is_masked_as_far_as_it_shows(value, shown):
    assert brief(value) == shown
