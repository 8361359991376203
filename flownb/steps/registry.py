"""The components that a flow can name without defining them."""

from __future__ import annotations

import functools
import importlib
from typing import TYPE_CHECKING, TypeVar

from flownb.engine import Component

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

Kind = TypeVar("Kind", bound=type[Component])

# The module of each built-in. It registers them when it is imported, on first use.
BUILT_IN_MODULES = {
    "each": "flownb.steps.loops",
    "array_iterator": "flownb.steps.loops",
    "array_split": "flownb.steps.loops",
    "collect": "flownb.steps.loops",
    "where": "flownb.steps.choosing",
    "drop": "flownb.steps.choosing",
    "route": "flownb.steps.choosing",
    "fork": "flownb.steps.forking",
    "merge": "flownb.steps.forking",
    "batch": "flownb.steps.batch",
    "unique": "flownb.steps.unique",
    "join": "flownb.steps.join",
    "map": "flownb.steps.mapping",
    "http_request": "flownb.steps.http_request",
    "delay": "flownb.steps.delay",
    "debug": "flownb.steps.debug",
    "read": "flownb.steps.files",
    "write": "flownb.steps.files",
    "http_server": "flownb.steps.triggers",
    "ticker": "flownb.steps.triggers",
    "cron": "flownb.steps.triggers",
    "signal": "flownb.steps.triggers",
}

_registered: dict[str, type[Component]] = {}


def register(kind: Kind) -> Kind:
    """Make a Component subclass a built-in step under its name, in place of an earlier one."""
    if not (isinstance(kind, type) and issubclass(kind, Component)):
        raise TypeError(f"register takes a subclass of flownb.Component, not {kind!r}")
    if not kind.name.isidentifier():
        raise ValueError(f"a component's name must be a Python name, and {kind.name!r} is not")
    if BUILT_IN_MODULES.get(kind.name, kind.__module__) != kind.__module__:
        raise ValueError(f"{kind.name!r} is one of flownb's own steps. Give yours another name.")
    _registered[kind.name] = kind
    return kind


def find(name: str) -> type[Component] | None:
    """The component of that name. Raises ImportError if an installed one cannot be loaded."""
    if name in _registered:
        return _registered[name]
    if name in BUILT_IN_MODULES:
        importlib.import_module(BUILT_IN_MODULES[name])
        return _registered[name]
    entry = _entry_points().get(name)
    if entry is None:
        return None
    try:
        _registered[name] = register(entry.load())
    except Exception as error:
        raise ImportError(
            f"the component {name} ({entry.value}) cannot be loaded: {error}"
        ) from error
    return _registered[name]


def names() -> list[str]:
    """The name of every component, flownb's own first."""
    return list({**BUILT_IN_MODULES, **_entry_points(), **_registered})


@functools.cache
def _entry_points() -> dict[str, EntryPoint]:
    from importlib.metadata import entry_points

    return {entry.name: entry for entry in entry_points(group="flownb.components")}
