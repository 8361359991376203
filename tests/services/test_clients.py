"""What each real client's errors mean, here and from other processes."""

import socket

import pytest

import flownb
from flownb.engine import answer_in
from tests.acceptance.support import failure, flaky, parse, run
from tests.services import stand_in
from tests.services.stand_in import CHAT, CLIENTS, serving


def error_of(client, status, headers=(), body=None, options="", **names):
    with serving(lambda _: (status, dict(headers), body or {"error": {"code": status}})) as url:
        return failure(parse(f"client{options}", client=client, **names).run, url).__cause__


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize(
    ("status", "after", "meaning"),
    [
        *((status, None, "slow down") for status in (429, 529)),
        *((status, 7, "slow down") for status in (429, 503, 403)),
        *((status, None, "try later") for status in (408, 409, 500, 503)),
        *((status, None, "wrong") for status in (400, 403, 404)),
        *((status, None, "may not") for status in (401, 402)),
    ],
)
def test_each_status(client, status, after, meaning):
    error = error_of(client, status, {"Retry-After": str(after)} if after else {})
    assert answer_in(error)[:3] == (meaning, status, after)


def googles(detail):
    return {"error": {"code": 429, "status": "RESOURCE_EXHAUSTED", "details": [detail]}}


DAILY = {"@type": "google.rpc.QuotaFailure", "violations": [{"quotaId": "RequestsPerDayPerModel"}]}
AWS = "x-amzn-ErrorType"


@pytest.mark.parametrize(
    ("client", "status", "headers", "body", "meaning", "after"),
    [
        ("openai", 429, {}, {"error": {"code": "insufficient_quota"}}, "may not", None),
        ("openai", 429, {"retry-after-ms": "250", "Retry-After": "1"}, None, "slow down", 0.25),
        (
            "anthropic",
            400,
            {},
            {"error": {"message": "Your credit balance is too low"}},
            "may not",
            None,
        ),
        (
            "botocore",
            400,
            {AWS: "ThrottlingException", "x-amz-retry-after": "500"},
            None,
            "slow down",
            0.5,
        ),
        ("botocore", 400, {AWS: "ServiceQuotaExceededException"}, None, "may not", None),
        (
            "google",
            429,
            {},
            googles({"@type": "google.rpc.RetryInfo", "retryDelay": "7s"}),
            "slow down",
            7,
        ),
        ("google", 429, {}, googles(DAILY), "may not", None),
    ],
)
def test_what_only_one_service_says(client, status, headers, body, meaning, after):
    error = error_of(getattr(stand_in, f"by_{client}"), status, headers, body)
    assert answer_in(error)[:3] == (meaning, status, after)


@pytest.mark.parametrize("client", CLIENTS)
def test_a_network_error_outweighs_what_it_was_raised_while_handling(client):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        error = failure(
            parse("client", client=client).run, f"http://127.0.0.1:{unused.getsockname()[1]}"
        ).__cause__
    last = error
    while last.__context__ is not None:
        last = last.__context__
    last.__context__ = flownb.Permanent()
    assert answer_in(error).meaning == "try later"


@pytest.fixture(scope="module")
def dask():
    from distributed import Client

    with Client(
        n_workers=1, threads_per_worker=4, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as client:
        yield client


@pytest.mark.parametrize("executor", ["process", "dask"])
@pytest.mark.parametrize("client", CLIENTS)
def test_an_error_keeps_its_meaning_from_another_process(client, executor, request):
    executor = request.getfixturevalue("dask") if executor == "dask" else executor
    here = error_of(client, 429, {"Retry-After": "7"})
    far = error_of(client, 429, {"Retry-After": "7"}, options=" with executor=far", far=executor)
    assert [kind.__name__ for kind in type(far).__mro__][-len(type(here).__mro__) :] == [
        kind.__name__ for kind in type(here).__mro__
    ]
    assert (
        isinstance(far, type(here)) or client is stand_in.by_botocore
    )  # each client makes its own
    assert answer_in(far)[:3] == ("slow down", 429, 7)
    assert str(far)[:12] == str(here)[:12]


@pytest.mark.parametrize(
    ("status", "retry", "calls"),
    [
        (400, "3", 1),
        (400, "Retry(2, on=Exception, wait=0)", 3),
        (401, "Retry(on=Exception)", 1),
        (500, "QUICK", 4),
    ],
)
def test_what_is_tried_again(status, retry, calls):
    def wrapping(url):
        try:
            stand_in.by_urllib(url)
        except OSError:
            raise ValueError("it went wrong")  # noqa: B904

    seen = []
    with serving(lambda body: seen.append(body) or (status, {}, {})) as url:
        failure(parse(f"wrapping with retry={retry}", wrapping=wrapping).run, url)
    assert len(seen) == calls


def test_a_step_in_an_error_block_does_not_inherit_the_error_before_it():
    text = "each([url]):\n    ask:\n        .error:\n            other with retry=QUICK"
    with serving(lambda _: (400, {}, {})) as url:
        assert run(text, url=url, ask=stand_in.by_urllib, other=flaky(1)).status == "ok"


def test_a_refusal_with_no_retry_says_to_add_it():
    with serving(lambda _: (429, {}, {})) as url:
        assert "by_httpx with retry=3" in str(
            failure(parse("by_httpx", vars(stand_in).copy()).run, url)
        )


@pytest.mark.parametrize("first", [(408, {}), (403, {"Retry-After": "0"}), (429, {})])
def test_http_request_follows_the_table(first):
    replies = [(200, {}, CHAT), (*first, {})]
    with serving(lambda _: replies.pop()) as url:
        assert run("http_request(url) with retry=QUICK", url=url).value == CHAT
