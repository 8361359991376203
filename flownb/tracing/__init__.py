"""Tells listeners and OpenTelemetry what a run does. With neither, a run has no observer."""

from __future__ import annotations

import contextlib
import inspect
import sys
from collections.abc import Callable, Mapping, Sequence

from flownb.engine import Plugin
from flownb.errors import suggest
from flownb.tracing.events import EVENTS, Event, Listener, Listeners

__all__ = ["Event", "continuing", "listener", "observers"]


def listener(event: str, callback: Callable[[Event], object]) -> Listener:
    """Raises ValueError for an event that runs do not have, and TypeError for a bad callback."""
    if event not in EVENTS:
        hint = suggest(str(event), EVENTS) or f" There are {', '.join(EVENTS)}."
        raise ValueError(f"there is no event {event!r}.{hint}")
    if not callable(callback):
        raise TypeError(f"a callback is a function, not a {type(callback).__name__}")
    if inspect.iscoroutinefunction(callback):
        raise TypeError("a callback is not awaited, so write it with def, not async def")
    return event, callback


def observers(flow_name: str, listeners: Sequence[Listener]) -> list[Plugin]:
    """The plugins for one run. Spans come last, so a callback runs inside its step's span."""
    plugins: list[Plugin] = [Listeners(flow_name, listeners)] if listeners else []
    if _has_tracer_provider():
        from flownb.tracing.spans import Spans

        plugins.append(Spans(flow_name))
    return plugins


def continuing(headers: Mapping[str, str]) -> contextlib.AbstractContextManager[None]:
    """Runs that start in the block join the trace of the ``traceparent`` header, or begin one."""
    if not _has_tracer_provider():
        return contextlib.nullcontext()
    from flownb.tracing.spans import inside_trace_of

    return inside_trace_of(headers)


def _has_tracer_provider() -> bool:
    trace = sys.modules.get("opentelemetry.trace")
    # Another thread may be part of the way through importing it.
    if trace is None or not hasattr(trace, "get_tracer_provider"):
        return False
    stand_ins = (trace.ProxyTracerProvider, trace.NoOpTracerProvider)
    return not isinstance(trace.get_tracer_provider(), stand_ins)
