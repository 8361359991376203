"""What to say about the slips that are often behind a step's error."""

from __future__ import annotations

from flownb.engine.calls.answers import answer_in
from flownb.engine.record.failure import Failure
from flownb.expressions.errors import known_keys
from flownb.graph.model import Graph


def advice_to_retry(failure: Failure, graph: Graph) -> str | None:
    step = graph.steps[failure.step]
    if "retry" in step.binding.options or answer_in(failure.error).meaning != "slow down":
        return None
    return (
        f"The service says to slow down. For the step to do so, write: {step.callee} with retry=3"
    )


def advice_on(failure: Failure, graph: Graph) -> str | None:
    error, message = failure.error, failure.input
    if advice := advice_to_retry(failure, graph):
        return advice
    feeders = [wire for wire in graph.wires if wire.target == failure.step]
    if feeders and all(
        wire.source_port == "done" and graph.steps[wire.source].role == "loop" for wire in feeders
    ):
        if isinstance(error, TypeError | LookupError | AttributeError):
            return f"{failure.step} got the loop's counts. For its results, put collect before it."
        return None
    if not isinstance(message, dict):
        return None
    if isinstance(error, KeyError) and error.args and isinstance(key := error.args[0], str):
        return None if key in message else f"Its message has no {key!r}.{known_keys(key, message)}"
    if isinstance(error, AttributeError) and error.obj is message and error.name in message:
        return f"Its message is a dict: write [{error.name!r}] for .{error.name}."
    return None
