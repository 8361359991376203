"""Slips that habits from plain Python lead to, each with the line that was meant."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterable

from flownb.engine import OPTIONS
from flownb.graph.model import Step, Wire
from flownb.graph.scopes import GraphFault
from flownb.text.mending import tree_of
from flownb.text.namespace import Namespace
from flownb.text.syntax import Argument, Outline, StepLine

_PATH = re.compile(r"\$(?:item|parent|meta)?(?:\.[^\W\d]\w*+|\['[^']*+'\])++")
_LOOP_SETTINGS = ("parallel", "on_error")
# After a loop, these are meant for its results. Most would take its counts without an error.
_TAKE_RESULTS = frozenset(
    {"write", "len", "sum", "min", "max", "sorted", "list", "set", "DataFrame", "Series"}
)


def misplaced(line: StepLine, item: Argument, settings: Collection[str]) -> str | None:
    """Where *item* belongs, if it is an option in the brackets or a setting after with."""
    name, written = item.keyword, f"{item.keyword}={item.text}"
    is_option = name in OPTIONS
    if item in line.options.items:
        if is_option:
            return None
        if name in settings:
            return f"{name} goes in the brackets. Write: {line.callee}(..., {written})"
    elif name in settings:
        return None
    elif is_option:
        step = "STEP" if "on_error" in settings else line.callee
        return f"{name} is an option of a step, and goes after with. Write: {step} with {written}"
    if name in _LOOP_SETTINGS:
        return f"{name} is a setting of the loop. Write: each(..., {written})"
    return None


def passed_message(line: StepLine, namespace: Namespace) -> Argument | None:
    """The first argument of a function, if it is an unknown name, as in ``look_up(row)``."""
    first = next(iter(line.arguments.items), None)
    is_name = first and not (first.keyword or first.stars) and first.text.isidentifier()
    return first if first and is_name and not namespace.knows(first.text) else None


def bare_path(template: Argument) -> str | None:
    """A string of *template* that is only a path, such as ``"$.id"``, and so would stay text."""
    if "$" not in template.text:
        return None
    waiting = [tree_of(template.text)]
    while waiting:
        match waiting.pop():
            case ast.Dict(values=parts) | ast.List(elts=parts) | ast.Tuple(elts=parts):
                waiting += parts
            case ast.Constant(value=str(text)) if _PATH.fullmatch(text):
                return text
    return None


def check_collects(outline: Outline, steps: dict[str, Step], wires: Iterable[Wire]) -> None:
    """Refuse a step that needs a loop's results, where a forgotten collect gives it the counts."""
    for wire in wires:
        if wire.line or wire.source_port != "done" or steps[wire.source].role != "loop":
            continue
        loop, line = outline.steps[wire.source], outline.steps.get(wire.target)
        if line is None or loop.block("done") or "map" in line.options.texts:
            continue
        if line.stem in _TAKE_RESULTS:
            raise GraphFault(
                f"{line.name} would get the counts of {loop.name}, not its results. Put collect "
                "before it, or indent it into the loop. For the counts, put it in a .done: block.",
                line.name,
            )
