"""A span for the run and one for each hop. Messages themselves are never recorded."""

from __future__ import annotations

import contextlib
import traceback
from collections.abc import Iterator, Mapping
from typing import Any

from opentelemetry import context, propagate, trace

from flownb.engine import (
    Cancelled,
    ComponentBinding,
    Failed,
    Failure,
    GroupRun,
    ItemRun,
    RunRecord,
    Send,
    Stop,
    describe,
)
from flownb.graph.model import Step
from flownb.masking import mask_text
from flownb.tracing.observer import Observer, place_of

_KINDS = {"http_request": trace.SpanKind.CLIENT, "http_server": trace.SpanKind.SERVER}


class Spans(Observer):
    """A hop lasts until all downstream has finished, so it is the parent of the hops it causes."""

    def __init__(self, flow_name: str) -> None:
        super().__init__(flow_name)
        self._tracer = trace.get_tracer("flownb")

    @contextlib.contextmanager
    def around_run(self, record: RunRecord, stop: Stop) -> Iterator[None]:
        self._run_id = record.id
        attributes = {"flownb.flow": self.flow_name, "flownb.run.id": record.id}
        span = self._tracer.start_span(f"flow {self.flow_name}", attributes=attributes)
        self.watches_hops = span.is_recording()  # a run that is sampled out keeps its speed
        token = context.attach(trace.set_span_in_context(span))
        try:
            yield
        finally:
            context.detach(token)
            span.set_attribute("flownb.run.status", record.status)
            if record.failure is not None:
                _mark_failed(span, record.failure)
            span.end()

    def wrap_hop(self, step: Step, receive: Send) -> Send:
        if not self.watches_hops:
            return receive
        start_span, name, kind = self._tracer.start_span, step.name, _kind_of(step)
        of_step = {"flownb.step": name, "flownb.run.id": self._run_id}

        def traced(message: Any, at: ItemRun) -> Any:
            span = start_span(name, kind=kind, attributes=of_step | _of_item(at))
            token = context.attach(trace.set_span_in_context(span))
            try:
                return receive(message, at)
            except Failed as failed:
                self.hop_failed(step.name, at, failed.failure)
                _mark_failed(span, failed.failure)
                raise
            except (Cancelled, KeyboardInterrupt):
                span.set_attribute("flownb.cancelled", True)
                raise
            finally:
                context.detach(token)
                span.end()

        return traced

    def group_formed(self, group: GroupRun) -> None:
        step, size = group.group.table.step, len(group.members)
        attributes: dict[str, Any] = {"flownb.step": step, "flownb.size": size}
        trace.get_current_span().add_event("group", attributes)

    def tell(self, name: str, step: str, at: ItemRun | None, details: dict[str, Any]) -> None:
        span = trace.get_current_span()
        if not span.is_recording():
            return
        attributes = {"flownb.step": step} | _of_item(at)
        for detail in details.keys() & {"attempt", "attempts", "wait"}:
            attributes[f"flownb.{detail}"] = details[detail]
        if (error := details.get("error")) is not None:
            attributes["exception.type"] = type(error).__name__
            attributes["exception.message"] = mask_text(describe(error))
            if name == "error":
                # Frames alone: a validation error's own text would show the message's values.
                frames = "".join(traceback.format_tb(error.__traceback__))
                attributes["exception.stacktrace"] = mask_text(frames)
        span.add_event("exception" if name == "error" else name, attributes)


def _kind_of(step: Step) -> trace.SpanKind:
    built_in = step.binding.component.name if isinstance(step.binding, ComponentBinding) else ""
    return _KINDS.get(built_in, trace.SpanKind.INTERNAL)


def _of_item(at: ItemRun | None) -> dict[str, Any]:
    index, parent = place_of(at)
    if index is None:
        return {}
    return {"flownb.index": index, "flownb.parent": parent} if parent else {"flownb.index": index}


def _mark_failed(span: trace.Span, failure: Failure) -> None:
    kind = type(failure.error).__name__
    span.set_attribute("error.type", kind)
    span.set_status(trace.StatusCode.ERROR, f"{failure.step} raised {kind}")


@contextlib.contextmanager
def inside_trace_of(headers: Mapping[str, str]) -> Iterator[None]:
    token = context.attach(propagate.extract(headers))
    try:
        yield
    finally:
        context.detach(token)
