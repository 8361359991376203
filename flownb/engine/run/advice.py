"""What to say about the slips that are often behind a step's error."""

from __future__ import annotations

import re
from collections.abc import Iterator

from flownb.engine.calls.answers import answer_in
from flownb.engine.define.binding import FunctionBinding
from flownb.engine.define.component import Switch
from flownb.engine.record.failure import Failure
from flownb.errors import DefinitionError, suggest
from flownb.expressions.errors import known_keys
from flownb.graph.model import Graph, Step


def _about_a_limit(failure: Failure, graph: Graph) -> str | None:
    step = graph.steps.get(failure.step)
    if step is None or "retry" in step.binding.options:
        return None
    if answer_in(failure.error).meaning != "slow down":
        return None
    return (
        f"The service says to slow down. For the step to do so, write: {step.callee} with retry=3"
    )


def advice_on(failure: Failure, graph: Graph, text: str) -> str | None:
    """*text* is the flow's, to point into."""
    error, message = failure.error, failure.input
    if advice := _about_a_limit(failure, graph) or _about_none(failure, graph, text):
        return advice
    feeders = [wire for wire in graph.wires if wire.target == failure.step]
    if feeders and all(
        wire.source_port == "done" and graph.steps[wire.source].role == "loop" for wire in feeders
    ):
        if isinstance(error, TypeError | LookupError | AttributeError):
            return f"{failure.step} got the loop's counts. For its results, put collect before it."
        return None
    if isinstance(message, tuple):
        return _about_tuple(failure, graph, text)
    if not isinstance(message, dict):
        return None
    if isinstance(error, KeyError) and error.args and isinstance(key := error.args[0], str):
        if key in message:
            return None
        advice = f"Its message has no {key!r}.{known_keys(key, message)}"
        mended = _about_argument(graph.steps.get(failure.step), key, message, text)
        return f"{advice}\n{mended}" if mended else advice
    if isinstance(error, AttributeError) and error.obj is message and error.name in message:
        return f"Its message is a dict: write [{error.name!r}] for .{error.name}."
    return None


def _about_none(failure: Failure, graph: Graph, text: str) -> str | None:
    message = failure.input
    is_all_none = type(message) is list and message and all(each is None for each in message)
    if not (message is None or is_all_none) or not re.search("None|null", str(failure.error)):
        return None
    pointers = []
    for step in _makers(failure.step, graph, through_collect=message is not None):
        function, signature = step.binding.function, step.binding.shape.signature
        reason = f"{step.name} gave None, as a function does that ends with no return."
        if function is print:
            reason = f"{step.name} gave None. To show a message and pass it on, write: debug"
        elif hasattr(function, "__code__") and signature:
            own = [n for n in signature.parameters if n != step.binding.shape.context_parameter]
            reason += f" To pass its message on, end it with: return {''.join(own[:1])}"
        pointers.append(_pointer(reason, step, step.callee, text))
    return "\n".join(pointers) or None


def _makers(failed: str, graph: Graph, *, through_collect: bool) -> Iterator[Step]:
    """The functions whose result may be what reached the step or wire that *failed*."""
    waiting, seen = [failed], {failed}
    while waiting:
        at = waiting.pop()
        for wire in graph.wires:
            if at not in (wire.target, wire.id) or wire.source in seen:
                continue
            seen.add(wire.source)
            step = graph.steps[wire.source]
            passes_on = isinstance(getattr(step.binding, "component", None), Switch)
            if passes_on or (through_collect and step.role == "collect"):
                waiting.append(step.name)
            elif isinstance(step.binding, FunctionBinding) and wire.source_port == "out":
                yield step


def _about_tuple(failure: Failure, graph: Graph, text: str) -> str | None:
    """A step has taken one of a table's tuples for a dict."""
    loop = graph.steps.get(graph.scopes.get(failure.step) or "")
    if loop is None or not re.search("tuple|'Pandas'", str(failure.error)):
        return None
    found = re.search(r"\.(iterrows|itertuples)\([^()]*\)", loop.arguments)
    if found is None:
        return None
    reason = f"{found[1]}() gives tuples. A loop over the table itself gives each row as a dict."
    return _pointer(reason, loop, found[0], text, "")


def _about_argument(
    step: Step | None, key: str, row: dict[object, object], text: str
) -> str | None:
    """The missing *key* is written among the step's arguments, and is nearly one of *row*."""
    nearest = suggest(key, (each for each in row if isinstance(each, str)))
    found = step and re.search(rf"""(["']){re.escape(key)}\1""", step.arguments)
    if not (step and found and nearest):
        return None
    meant = next(each for each in row if nearest == suggest(key, [str(each)]))
    return _pointer(
        f"{key!r} is written here.", step, found[0], text, f"{found[1]}{meant}{found[1]}"
    )


def _pointer(reason: str, step: Step, at: str, text: str, meant: str | None = None) -> str:
    """*reason* over the step's line, with a caret under *at*, and the line with *meant* for it."""
    line = "".join(text.splitlines()[step.line - 1 : step.line])
    if at not in line:
        return reason
    if meant is not None:
        reason += f" Write: {line.replace(at, meant, 1).strip()}"
    return str(DefinitionError(reason, step.line, line.index(at), line))
