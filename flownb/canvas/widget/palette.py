"""The steps that can be added, and the panels that add or wrap one."""

from __future__ import annotations

import builtins
import functools
import inspect
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import ipywidgets
from ipywidgets import Widget

from flownb.canvas.targets import Target
from flownb.canvas.widget.frames import clip
from flownb.canvas.widget.parts import Parts, on_change
from flownb.canvas.widget.protocols import Desk
from flownb.engine import Component, is_model, summary_of
from flownb.errors import counted
from flownb.graph.model import Graph, Step
from flownb.steps import registry
from flownb.text.binder import setting_names
from flownb.text.syntax import Namer

_SHELL_NAMES = frozenset({"In", "Out", "get_ipython", "open"})  # IPython puts these there
_TOOLKITS = ("flownb.", "pydantic.")  # what is imported from these is for making steps
_CODE_WIDTH = 24


@dataclass(frozen=True)
class Entry:
    code: str
    description: str
    tags: str = ""
    arguments: str = ""

    @property
    def signature(self) -> str:
        return f"{self.code}({self.arguments})" if self.arguments else self.code

    @property
    def label(self) -> str:
        return f"{self.code:{_CODE_WIDTH}} {clip(self.description, 200)}"


def components() -> Iterator[Entry]:
    for name in registry.names():
        try:
            kind = registry.find(name)
        except ImportError as error:
            yield Entry(name, str(error))
        else:
            assert kind
            yield Entry(
                name,
                kind.description.replace("`", ""),
                " ".join(kind.tags),
                ", ".join(setting_names(kind)),
            )


def _own(names: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """The user's variables, the newest first."""
    for name, value in reversed(list(names.items())):
        if isinstance(name, str) and not name.startswith("_") and name not in _SHELL_NAMES:
            yield name, value


def functions(names: Mapping[str, Any]) -> Iterator[Entry]:
    built_in = set(registry.names())
    for name, value in _own(names):
        is_component = isinstance(value, type) and issubclass(value, Component)
        is_function = inspect.isroutine(value) or isinstance(value, functools.partial)
        is_step = is_function or is_component or is_model(value)
        if is_step and not str(getattr(value, "__module__", "")).startswith(_TOOLKITS):
            code = f"map({name})" if name in built_in else name
            fallback = f"Validates the message as {name}." if is_model(value) else ""
            yield Entry(code, summary_of(value.__doc__) or fallback, "function")


def loops(names: Mapping[str, Any]) -> Iterator[Entry]:
    for name, value in _own(names):
        is_table = type(value).__name__ in ("DataFrame", "Series")
        if is_table or isinstance(value, list | tuple | set | range):
            size = counted(len(value), "item") if not isinstance(value, range) else str(value)
            yield Entry(f"each({name})", f"Loops over {name}: {size}.", "loop")


def search(entries: list[Entry], query: str) -> list[Entry]:
    """The entries that have every word of *query*, those that have it in their name first."""
    query = query.casefold().strip()
    texts = {entry: f"{entry.code} {entry.description} {entry.tags}" for entry in entries}
    found = [e for e in entries if all(word in texts[e].casefold() for word in query.split())]
    return sorted(found, key=lambda e: (e.code.casefold() != query, query not in e.code.casefold()))


def _is_a_step(text: str, names: Mapping[str, Any]) -> bool:
    """A function's whole name, as of Python's own; or text that is no search."""
    first, dot, _ = text.partition(".")
    known = names[first] if first in names else getattr(builtins, first, None)
    is_callable = callable(known) or (bool(dot) and first in names)
    return is_callable or "(" in text or " with " in text


def _places(graph: Graph, near: Target | None) -> dict[str, dict[str, str]]:
    """Where a step can go, each as arguments of ``add_step``. The likeliest is first."""
    places: dict[str, dict[str, str]] = {}
    outermost = [name for name in graph.steps if graph.scopes[name] is None]
    if near and near.name in graph.steps:
        places = _places_at(graph, graph.steps[near.name], near.port)
    elif outermost:
        places = _places_at(graph, graph.steps[graph.closes.get(outermost[-1], outermost[-1])])
    return {**places, "as a new chain": {}}


def _places_at(graph: Graph, step: Step, port: str | None = None) -> dict[str, dict[str, str]]:
    name = step.name
    ports = [each.name for each in step.outputs if not each.is_system]
    places = {}
    if port in ports:
        places[f"on {name}.{port}"] = {"after": name, "port": port}
    if step.role == "loop":
        places[f"inside {name}"] = {"inside": name}
    places[f"after {graph.closers.get(name, name)}"] = {"after": name}
    for other in ports:
        if other != "out":
            places[f"on {name}.{other}"] = {"after": name, "port": other}
    if step.role == "fork":
        branch = Namer(ports).take("branch")
        places[f"on a new branch of {name}"] = {"after": name, "port": branch}
    return places


def palette(parts: Parts, desk: Desk, near: Target | None) -> Widget:
    flow = desk.flow
    entries = [*functions(flow.names), *loops(flow.names), *components()]
    query = parts.make(
        ipywidgets.Text, "flow-search flow-gap", placeholder="Search, or type a step's text"
    )
    found = parts.make(ipywidgets.Select, "flow-entries", rows=8)
    place = parts.choice(list(_places(flow.graph, near).items()))

    def narrow(text: str) -> None:
        matches, typed = search(entries, text), Entry(text.strip(), "As typed.")
        if not matches or (matches[0].code != typed.code and _is_a_step(typed.code, flow.names)):
            matches.insert(0, typed)
        found.options = [(entry.label, entry.code) for entry in matches]
        found.index = 0

    def add() -> None:
        name = desk.flow.add_step(found.value, **place.value)
        desk.select(Target("step", name), "edit")

    narrow("")
    on_change(query, narrow)
    query.on_msg(lambda _, content, __: content.get("event") == "submit" and desk.edit(add))
    confirm = parts.button("confirm", lambda: desk.edit(add), description="Add")
    return parts.box([parts.box([query, place, confirm], "flow-row"), found], "flow-column")


def wrapper(parts: Parts, desk: Desk, first: Step) -> Widget:
    flow, graph = desk.flow, desk.flow.graph
    scope = graph.scopes[first.name]
    later = [
        name
        for name, step in graph.steps.items()
        if step.line >= first.line and graph.scopes[name] == scope
    ]
    last = parts.choice(later, description="through")
    sources = [("what arrives", "each")]
    sources += [(entry.code[len("each(") : -1], entry.code) for entry in loops(flow.names)]
    loop = parts.choice(sources, description="over")

    def wrap() -> None:
        desk.select(
            Target("step", desk.flow.wrap_in_loop(first.name, last.value, loop.value)), "edit"
        )

    confirm = parts.button("confirm", lambda: desk.edit(wrap), description="Wrap")
    return parts.box([last, loop, confirm], "flow-row")
