"""Reasons to end a run early, with its calls in flight finished and its other items pending."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from flownb.engine.calls.answers import answer_in
from flownb.engine.calls.context import Tools
from flownb.engine.calls.signals import Deferred, causes
from flownb.engine.run.item import LoopRun
from flownb.engine.sources.contents import Feed
from flownb.errors import Stop, amount, suggest

MOST_DENIED = 20  # in a row
CALLS_TO_COUNT_IN = 20


def after_error(step: str, number: int, error: Exception, loop: LoopRun) -> None:
    """Raises Deferred if the item is to stay pending."""
    run = loop.run
    if (
        error.__cause__ is None
        and error.__context__ is None
        and type(error).__module__ == "builtins"
    ):
        run.denied.pop(number, None)
        return
    stop_if_asked(step, error, run.tools)
    count, seconds = run.denied.pop(number, (0, 0.0))
    run.tally.refused[number] += (meaning := answer_in(error).meaning) == "slow down"
    if meaning == "may not":
        # The time of its calls grows with each that succeeds, and nothing quicker says so.
        succeeded, loop.attention = run.tally.seconds[number], True
        run.denied[number] = count, _ = count * (seconds == succeeded) + 1, succeeded
        if count >= MOST_DENIED:
            why = (
                f"the service has denied {MOST_DENIED} calls in a row. Check the key and the credit"
            )
            run.tools.halt(step, why, error)


def stop_if_asked(step: str, error: Exception, tools: Tools) -> None:
    if stop := next((cause for cause in causes(error) if isinstance(cause, Stop)), None):
        tools.halt(step, str(stop) or "it raised flownb.Stop", error)
        raise Deferred


def within_budget(feed: Feed, budget: Mapping[str, float], loop: LoopRun) -> Feed:
    record, name = loop.run.record, str(loop.record.name)

    def check(entry: tuple[int, Any]) -> tuple[int, Any]:
        if entry[0] in loop.replayed and not record.totals_counted(own=True):
            return entry  # it costs nothing, unless a changed argument has the calls made again
        totals = record.totals_counted()
        for what, most in budget.items():
            if (total := totals.get(what)) is None and most:
                if _real_calls(loop) >= CALLS_TO_COUNT_IN:
                    hint = suggest(what, totals) or f" Call flownb.count({what}=...) in the step."
                    why = f"nothing has counted its budget's {what} in {CALLS_TO_COUNT_IN} calls."
                    loop.run.tools.halt(name, (why + hint).removesuffix("."))
            elif (total or 0) >= most:
                why = f"its budget of {amount(most)} {what} is used up"
                mend = "Raise it in the flow's text, and run that with --resume"
                loop.run.tools.halt(name, f"{why}. {mend}")
        return entry

    return map(check, feed)


def _real_calls(loop: LoopRun) -> int:
    """Of the step that is likeliest to be the paid one, so a filter before it does not count."""
    record = loop.run.record
    graph, usage = record.graph, record.usage()
    body = [name for name in graph.body(str(loop.record.name)) if name in usage]
    own = [name for name in body if graph.steps[name].callee not in ("where", "route")]
    paid = [at for at in own if graph.steps[at].binding.options.keys() & {"retry", "cache", "rate"}]
    return max((usage[name].calls for name in paid or own), default=0)
