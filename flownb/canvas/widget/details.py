"""What the inspectors say of a step, a wire, an item or a failure, as HTML."""

from __future__ import annotations

import json
import traceback
from collections.abc import Callable, Iterable, Mapping
from html import escape
from typing import Any

from flownb.canvas.widget.frames import VALUE_CHARACTERS, Excerpt, brief, clip, in_full
from flownb.canvas.widget.protocols import RunLike
from flownb.canvas.widget.status import duration
from flownb.engine import Sample, StepState, map_of
from flownb.graph.model import Graph, Port, Step, Wire
from flownb.masking import mask, mask_text

TRACEBACK_CHARACTERS = 20_000


def code(text: str) -> str:
    return f"<code>{escape(clip(mask_text(text), VALUE_CHARACTERS))}</code>"


def muted(text: str) -> str:
    return f'<span class="flow-muted">{escape(text)}</span>'


def facts(rows: Mapping[str, str]) -> str:
    """A list of labels, each with its HTML. An empty one is left out."""
    listed = "".join(f"<dt>{label}</dt><dd>{html}</dd>" for label, html in rows.items() if html)
    return f"<dl>{listed}</dl>"


def describe_step(step: Step, run: RunLike | None) -> str:
    state = run.snapshot().steps.get(step.name) if run else None
    rows = {
        "About": escape(clip(step.description.replace("`", ""), VALUE_CHARACTERS)),
        "Calls": code(f"{step.callee}({step.arguments})") if step.arguments else "",
        "Options": _options(step.option_texts),
        "In": _ports(step.inputs),
        "Out": _ports(step.outputs),
    }
    if run and state:
        rows["Counts"] = _counts(state)
        rows["Time"] = _time(state)
        rows["State"] = "" if state.control is None else in_full(state.control)
        rows["Samples"] = _samples(run.samples(step.name), "in", "out", with_ports=True)
    return facts(rows)


def describe_wire(wire: Wire, graph: Graph, run: RunLike | None) -> str:
    """A ``map=`` on the step that it leads to is as good as one of its own."""
    options, target = dict(wire.option_texts), graph.steps[wire.target]
    own, of_target = options.pop("map", None), target.option_texts.get("map")
    template = own or of_target
    rows = {
        "Template": code(template) if template else muted("None: the message passes on whole."),
        "Options": _options(options),
    }
    if run:
        samples = run.samples(map_of(target.name) if of_target and not own else wire.id)
        rows["Samples"] = _samples(samples, "before", "after")
    return facts(rows)


def describe_failure(failure: Mapping[Any, Any], with_cells_named: Callable[[str], str]) -> str:
    """*failure* is a row of ``run.errors``."""
    error = failure["exception"]
    if isinstance(error, BaseException):
        trace = "".join(traceback.format_exception(error))
    else:
        trace = f"{failure['type']}: {failure['message']}"
    trace = mask_text(with_cells_named(trace))
    if len(trace) > TRACEBACK_CHARACTERS:
        trace = f"{trace[: TRACEBACK_CHARACTERS // 2]}\n…\n{trace[-TRACEBACK_CHARACTERS // 2 :]}"
    handled = ", and handled by its error block" * bool(failure.get("handled"))
    tries = "" if failure["attempts"] == 1 else f", after {failure['attempts']} tries"
    return facts(
        {
            "Failed in": code(failure["step"]) + tries + handled,
            "Input": in_full(failure["input"]),
            "Error": f'<pre class="flow-trace">{escape(clip(trace, len(trace)))}</pre>',
        }
    )


def describe_latest(run: RunLike) -> str:
    from flownb.tables.latest import latest_failures, latest_results

    tables = {"results": latest_results(run.record), "failures": latest_failures(run.record)}
    return "".join(
        muted(f"Latest {name}") + Excerpt.of(table, index=name == "results").html()
        for name, table in tables.items()
        if len(table)
    )


def _options(texts: Mapping[str, str]) -> str:
    return " ".join(code(f"{name}={text}") for name, text in texts.items())


def _ports(ports: Iterable[Port]) -> str:
    return " ".join(_port(port) for port in ports if not port.is_system)


def _port(port: Port) -> str:
    if port.schema is None:
        return code(port.name)
    kind = port.schema.__name__ if isinstance(port.schema, type) else str(port.schema)
    schema = escape(clip(json.dumps(mask(port.json_schema()), indent=2), VALUE_CHARACTERS))
    return (
        f"<details><summary>{code(f'{port.name}: {kind}')}</summary><pre>{schema}</pre></details>"
    )


def _counts(state: StepState) -> str:
    others = {word: getattr(state, word) for word in ("reused", "dropped", "failed", "retries")}
    counts = {"received": state.received, "sent": state.sent}
    counts |= {word: count for word, count in others.items() if count}
    return " · ".join(f"{count:,} {word}" for word, count in counts.items())


def _time(state: StepState) -> str:
    if not state.seconds or not state.received:
        return ""
    return (
        f"{duration(state.seconds)} in all · {duration(state.seconds / state.received)} a message"
    )


def _samples(samples: list[Sample], before: str, after: str, with_ports: bool = False) -> str:
    from flownb.tables.messages import table_of

    if not samples:
        return ""
    columns: dict[str, list[Any]] = {before: [sample.input for sample in samples]}
    if with_ports and any(sample.port != "out" for sample in samples):
        columns["port"] = [sample.port or "" for sample in samples]
    columns[after] = [sample.output if sample.port else "" for sample in samples]
    first = facts({before: in_full(columns[before][0]), after: in_full(columns[after][0])})
    rows = [
        dict(zip(columns, map(brief, row), strict=True))
        for row in zip(*columns.values(), strict=True)
    ]
    table = Excerpt.of(table_of(rows), index=False).html()
    return f"{table}<details><summary>{muted('The first in full')}</summary>{first}</details>"
