"""The tutorials' service misbehaves as they say. nbval cannot tell, as it ignores the refusals."""

from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import httpx
import pytest

from flownb import stand_in


@pytest.fixture
def clock(monkeypatch):
    """Stands still until it is moved."""
    clock = SimpleNamespace(now=0.0, sleep=lambda _: None, monotonic=lambda: clock.now)
    monkeypatch.setattr(stand_in, "time", clock)
    return clock


@pytest.fixture
def client(clock, monkeypatch):
    monkeypatch.setattr(stand_in, "_USUAL_PORT", 0)
    with httpx.Client(base_url=stand_in.start.__wrapped__(), trust_env=False) as client:
        yield client


def ask(client, name):
    return client.post("chat/completions", json={"messages": [{"content": name}]})


def test_it_refuses_what_is_over_its_rate(client, clock):
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda _: ask(client, "vw rabbit"), range(30)))
    statuses = [reply.status_code for reply in replies]
    assert statuses.count(200) == pytest.approx(stand_in.BURST, abs=1)
    assert set(statuses) == {200, 429}
    clock.now += 1
    message = ask(client, "vw rabbit").json()["choices"][0]["message"]
    assert message["content"] == '{"maker": "Volkswagen"}'


def test_some_names_fail_but_only_once(client, clock):
    def statuses():
        for number in range(100):
            clock.now += 1
            yield ask(client, f"ford {number}").status_code

    assert set(statuses()) == {200, 500}
    assert set(statuses()) == {200}


def test_a_wrong_request_is_told_so(client):
    assert client.post("embeddings", json={"input": ["Oslo", None]}).status_code == 400
    assert client.post("chat/completions", content=b"[").status_code == 400
    assert client.post("responses", json={}).status_code == 404
