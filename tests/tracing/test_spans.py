import asyncio
import threading
from collections import defaultdict

import httpx
import pytest
from opentelemetry import baggage, context, trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import Decision, StaticSampler
from pydantic import BaseModel

from flownb import Flow, FlowError, Response


@pytest.fixture
def spans(monkeypatch):
    """The finished spans. A provider that is set in earnest can never be taken away again."""
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    return exporter.get_finished_spans


def tree(spans):
    children = defaultdict(list)
    for span in spans:
        children[span.parent and span.parent.span_id].append(span)

    def branches(parent):
        return sorted(
            (span.name, span.attributes.get("flownb.index", -1), branches(span.context.span_id))
            for span in children[parent]
        )

    return branches(None)


def blocking(number):
    with trace.get_tracer("user").start_as_current_span("query"):
        return number


async def awaiting(number):
    with trace.get_tracer("user").start_as_current_span("query"):
        await asyncio.sleep(0)
        return number


@pytest.mark.parametrize("work", [blocking, awaiting])
@pytest.mark.parametrize("options", ["", "with timeout=30"])
def test_the_tree_of_a_nested_parallel_flow(spans, work, options):
    text = f"""
outer = each([[1, 2], [3, 4, 5]], parallel=2):
    inner = each(parallel=3):
        work {options}
        str
    collect
    len
collect"""
    assert Flow.parse(text, {"work": work}, name="job").run().value == [2, 3]

    def inner(index, count):
        items = [("work", n, [("query", -1, []), ("str", n, [])]) for n in range(count)]
        return "inner", index, [("collect", index, [("len", index, [])]), *items]

    outer = ("outer", -1, [("collect_2", -1, []), inner(0, 2), inner(1, 3)])
    assert tree(spans()) == [("flow job", -1, [outer])]
    assert len({span.context.trace_id for span in spans()}) == 1
    assert {span.attributes["flownb.parent"] for span in spans() if span.name == "str"} == {
        (0,),
        (1,),
    }


def test_retries_drops_duplicates_and_errors_are_events_of_their_hop(spans):
    text = """
each([1, None, 1, 0], on_error="continue"):
    where(lambda n: n is not None)
    divide = map(lambda n: 1 / n) with retry=Retry(1, wait=0), once=lambda n: n
collect"""
    Flow.parse(text).run()
    events = [
        (span.name, span.attributes["flownb.index"], event.name)
        for span in spans()
        for event in span.events
    ]
    assert events == [
        ("where", 1, "drop"),
        ("divide", 2, "duplicate"),
        ("divide", 3, "retry"),
        ("divide", 3, "exception"),
    ]
    failed = [span.name for span in spans() if not span.status.is_ok]
    assert failed == ["divide", "where"]
    assert spans()[-1].attributes["flownb.run.status"] == "partial"


class Login(BaseModel):
    count: int


def leak(_):
    raise OSError("https://ann:hunter2secret@example.org/?api_key=sk-1234567890")


@pytest.mark.parametrize("step", ["leak", "Login"])
def test_no_credential_or_message_reaches_a_span(spans, step):
    with pytest.raises(FlowError):
        Flow.parse(step, globals()).run({"count": "private words"})
    exported = "".join(span.to_json() for span in spans())
    assert "exception.message" in exported
    assert not spans()[-1].status.is_ok
    for secret in ("hunter2secret", "sk-1234567890", "private words"):
        assert secret not in exported


def test_a_run_is_a_child_of_the_callers_span(spans):
    with trace.get_tracer("user").start_as_current_span("nightly"):
        Flow.parse("str", name="job").run(1)
    assert tree(spans()) == [("nightly", -1, [("flow job", -1, [("str", -1, [])])])]


def test_a_request_continues_its_traceparent_and_the_next_does_not(spans):
    trace_id, span_id = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
    with (
        Flow.parse("http_server\nlen", name="job").serve() as server,
        httpx.Client(trust_env=False) as client,
    ):
        client.get(server.url, headers={"traceparent": f"00-{trace_id}-{span_id}-01"})
        client.get(server.url, headers={"traceparent": "nonsense"})
    first, second = [span for span in spans() if span.name == "flow job"]
    assert (first.context.trace_id, first.parent.span_id) == (int(trace_id, 16), int(span_id, 16))
    assert second.parent is None


def test_a_run_that_is_sampled_out_starts_no_span_for_its_hops(monkeypatch):
    asked = []

    class Never(StaticSampler):
        def should_sample(self, context, trace_id, name, *args, **kwargs):
            asked.append(name)
            return super().should_sample(context, trace_id, name, *args, **kwargs)

    monkeypatch.setattr(trace, "get_tracer_provider", lambda: TracerProvider(Never(Decision.DROP)))
    assert Flow.parse("each(range(3)):\n str\ncollect").run().value == ["0", "1", "2"]
    assert asked == ["flow flow"]


def test_a_timers_firing_begins_a_trace_even_if_serving_began_in_a_span(spans):
    fired = threading.Event()
    flow = Flow.parse("ticker(3600)\nnote", {"note": lambda _: fired.set()}, name="job")
    with trace.get_tracer("user").start_as_current_span("start-up"):
        server = flow.serve()
    assert fired.wait(30)
    server.stop(30)
    assert [span.parent for span in spans() if span.name == "flow job"] == [None]


@pytest.fixture
def echoes_headers(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with Flow.parse('http_server\nmap("{{$.headers}}")').serve() as server:
        yield server


@pytest.mark.parametrize("options", ["", "with timeout=30"])
def test_a_trace_goes_on_from_http_request_to_http_server(spans, echoes_headers, options):
    token = context.attach(baggage.set_baggage("customer", "ann"))
    try:
        sent = Flow.parse(f"http_request({echoes_headers.url!r}) {options}").run().value
    finally:
        context.detach(token)
    named = {span.name: span for span in spans()}
    client, server = named.pop("http_request"), named.pop("http_server")
    assert (client.kind, server.kind) == (trace.SpanKind.CLIENT, trace.SpanKind.SERVER)
    assert {span.kind for span in named.values()} == {trace.SpanKind.INTERNAL}
    assert sent["traceparent"].split("-")[2] == f"{client.context.span_id:016x}"
    assert server.context.trace_id == client.context.trace_id
    assert "baggage" not in sent


@pytest.mark.usefixtures("spans")
@pytest.mark.parametrize("own", ["mine", None])
def test_a_steps_own_traceparent_wins(echoes_headers, own):
    text = f"http_request({echoes_headers.url!r}, headers={{'TraceParent': {own!r}}})"
    assert Flow.parse(text).run().value.get("traceparent") == own


@pytest.mark.usefixtures("spans")
def test_the_trace_does_not_follow_a_redirect_to_another_origin(echoes_headers):
    moved = Response(None, 307, {"Location": echoes_headers.url})
    with Flow.parse("http_server\nmap(lambda _: moved)", {"moved": moved}).serve() as first:
        assert "traceparent" not in Flow.parse(f"http_request({first.url!r})").run().value


def test_with_no_provider_no_trace_is_sent(echoes_headers):
    assert "traceparent" not in Flow.parse(f"http_request({echoes_headers.url!r})").run().value
