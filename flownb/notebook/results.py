"""The tables under a cell. Nothing in them differs from run to run but the column of seconds."""

from __future__ import annotations

import re
from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flownb.canvas.widget.frames import MOST_ROWS, Excerpt, brief, has_a_label
from flownb.engine import advice_on
from flownb.errors import counted
from flownb.estimates import trial_line
from flownb.graph.model import Graph
from flownb.masking import mask_text

if TYPE_CHECKING:
    from pandas import DataFrame

    from flownb.run import Run

_COUNTS = ["total", "ok", "dropped", "failed", "pending"]
_VALUE = re.compile(
    r"""(?<=.)(?:'[^']*'|"[^"]*")"""
    r"|(?<!code: )(?<!Error )(?<!answered )(?<!status )\b[\w-]*\d[\w.-]*"
)
_CAPTION = (
    '<div style="margin:8px 0 2px;font-size:12px"><b>{}</b>&ensp;'
    '<span class="tex2jax_ignore mathjax_ignore"'
    ' style="opacity:.65;white-space:pre-wrap">{}</span></div>'
)

Section = tuple[str, str, Excerpt | None]  # a title, a remark, and the table


def results_of(run: Run, name: str) -> dict[str, str]:
    """*run*'s outputs, done summary and errors, as HTML and as text. *name* is its flow's."""
    html, text = [], []
    for title, remark, table in _sections(run, f"{name}.last"):
        if run.record.limit is not None and title in ("Outputs", "Value", "Done", "Errors"):
            title += " of a trial"
        html += [_CAPTION.format(title, escape(remark)), table.html() if table else ""]
        heading = f"{title}: {remark}" if remark else title
        text.append(f"{heading}\n{table.text()}" if table else heading)
    return {"text/html": "".join(html), "text/plain": "\n\n".join(text)}


def _sections(run: Run, path: str) -> Iterator[Section]:
    value: Any = run.value if _ends_in_plain_step(run.graph) else None
    is_table = type(value).__name__ == "DataFrame"
    if run.has_outputs and (run.graph.loops or not is_table):
        yield _section("Outputs", run.outputs(), f"{path}.outputs()", index=True)
    if is_table:
        yield _section("Value", value, f"{path}.value", index=True)
    elif value is not None and run.graph.loops:
        yield "Value", brief(value), None
    for file, count in run.written.items():
        yield "Written", f"{counted(count, 'record')} in {mask_text(_from_here(file))}", None
    if any(each.reused or each.refused or each.counted for each in run.record.usage().values()):
        usage = run.usage.reset_index()
        usage = usage.assign(seconds=usage["seconds"].map("{:.2f} s".format))
        yield "Usage", "", Excerpt.of(usage, index=False)
    if len(done := run.done):
        yield _done(done, f"{path}.done")
    if (run.status != "ok" or run.record.failed_steps) and len(errors := run.errors):
        yield from _failures("Errors", errors, f"{path}.errors")
        failures = (
            failure for loop in run.record.root.walk() for failure, _ in loop.failures.values()
        )
        first = next(failures, None) if run.status == "partial" else None
        if first and (advice := advice_on(first, run.graph, run.flow.to_text())):
            yield "Advice", mask_text(advice), None
    if run.record.handled:
        yield from _failures("Handled errors", run.handled, f"{path}.handled")
    if line := trial_line(run.record):
        yield "Trial", line.removeprefix("Trial: "), None


def _failures(title: str, errors: DataFrame, path: str) -> Iterator[Section]:
    places = errors[["loop", "parent", "index", "label"]]
    unneeded = ["exception", *([] if errors["parent"].any() else ["parent"])]
    unneeded += ["loop", "index"] if errors["loop"].isna().all() else []
    some = [*places.head(MOST_ROWS).to_dict("records"), *places.tail(MOST_ROWS).to_dict("records")]
    unneeded += [] if any(map(has_a_label, some)) else ["label"]
    yield _section(title, errors.drop(columns=unneeded), path, index=False, whole="message")
    if len(errors) > MOST_ROWS:  # a rare kind may be in the rows left out
        messages = errors["message"]
        patterns = messages.map({each: _pattern_of(each) for each in set(messages)})
        kinds = messages.groupby([errors["step"], errors["type"], patterns], sort=False)
        if kinds.ngroups > 1:
            summary = kinds.agg(failures="size", first_message="first").droplevel(-1).reset_index()
            yield _section("Kinds of error", summary, path, index=False, whole="first_message")


def _pattern_of(message: str) -> str:
    """Without the values and ids that differ from item to item, but with a status."""
    return _VALUE.sub("…", message[:300])


def _ends_in_plain_step(graph: Graph) -> bool:
    """Whether the run's value may say more than a loop's outputs and its done summary do."""
    outermost = [step for name, step in graph.steps.items() if graph.scopes[name] is None]
    return bool(outermost) and outermost[-1].role not in ("loop", "collect")


def _from_here(file: str) -> str:
    path, here = Path(file), Path.cwd()
    return str(path.relative_to(here) if path.is_relative_to(here) else path)


def _section(title: str, frame: DataFrame, path: str, *, index: bool, whole: str = "") -> Section:
    if not len(frame):
        return title, "no rows", None
    table = Excerpt.of(frame, index=index, whole=whole)
    remark = counted(len(frame), "row")
    if table.left_out:
        remark += f"; {table.left_out} not shown here. See {path}"
    return title, remark, table


def _done(done: DataFrame, path: str) -> Section:
    remark = ""
    if len(done) > MOST_ROWS // 2 and done["loop"].duplicated().any():
        remark = f"{len(done):,} runs of loops, added up. See {path}"
        loops = done.groupby("loop", sort=False, observed=True)
        done = loops[[*_COUNTS, "seconds"]].sum().assign(runs=loops.size()).reset_index()
        done = done[["loop", "runs", *_COUNTS, "seconds"]]
    elif not any(done["parent"].tolist()):
        del done["parent"]
    done["seconds"] = [f"{seconds:.2f} s" for seconds in done["seconds"].tolist()]
    table = Excerpt.of(done, index=False)
    return "Done", remark or (table.left_out and f"{table.left_out} not shown. See {path}"), table
