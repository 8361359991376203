"""What a step's result depends on besides its message: its arguments, and a component's state."""

from __future__ import annotations

import collections
import contextlib
import numbers
from typing import Any

from flownb.engine import (
    Binding,
    Component,
    ComponentBinding,
    FunctionBinding,
    RemoteBinding,
    Switch,
    Transform,
)
from flownb.identity.arguments import digest_of_arguments
from flownb.identity.values import is_ours, is_same
from flownb.stores.database import Database, sealed
from flownb.stores.pickling import Pickles, Unstorable

_STATE = (
    numbers.Number,
    str,
    bytes,
    list,
    tuple,
    dict,
    set,
    frozenset,
    collections.deque,
    type(None),
)


def digest_of_settings(binding: Binding, *, format_1: bool = False) -> bytes:
    """A test, a template or a lambda is a function, which may be fixed, so it does not count."""
    if isinstance(binding, ComponentBinding):
        component = binding.component
        is_function = isinstance(component, Transform | Switch)
        return digest_of_arguments(
            {} if is_function else _settings_of(component), format_1=format_1
        )
    assert isinstance(binding, FunctionBinding | RemoteBinding)
    # Mending a function may rename its parameters, so their names only say what to leave out.
    names = {str(place): name for place, name in enumerate(_parameter_names(binding))}
    positional = {str(place): value for place, value in enumerate(binding.args)}
    return digest_of_arguments({**positional, **binding.kwargs}, names, format_1=format_1)


def _settings_of(component: Component) -> dict[str, Any]:
    """A built-in's defaults are left out, so that a release may add one and change no key."""
    settings = dict(component.settings)
    if not is_ours(type(component)):
        return settings
    return {
        name: settings[name]
        for name, field in type(component.settings).model_fields.items()
        if not is_same(field.get_default(call_default_factory=True), settings[name])
    }


def _parameter_names(binding: FunctionBinding | RemoteBinding) -> list[str]:
    shape = binding.shape if isinstance(binding, FunctionBinding) else None
    if shape is None or shape.signature is None:
        return []
    return [name for name in shape.signature.parameters if name != shape.context_parameter][1:]


class State:
    """The data in the attributes of a user's component, as its last finished call left it."""

    def __init__(
        self, step: str, component: Component, database: Database, pickles: Pickles
    ) -> None:
        self._step, self._component = step, component
        self._database, self._pickles = database, pickles
        self._first = self._now()
        self._stored: dict[str, bytes] = {}
        for (data,) in database.rows("SELECT data FROM states WHERE step = ?", step):
            self._stored = pickles.loads(database.unsealed(data))
            vars(component).update({k: pickles.loads(v) for k, v in self._stored.items()})

    @classmethod
    def of(cls, step: str, binding: Binding, database: Database, pickles: Pickles) -> State | None:
        if isinstance(binding, ComponentBinding) and not is_ours(type(binding.component)):
            return cls(step, binding.component, database, pickles)
        return None

    def _now(self) -> dict[str, bytes]:
        found: dict[str, Any] = {}
        for name, value in list(vars(self._component).items()):
            if isinstance(value, _STATE):
                with contextlib.suppress(Unstorable):  # such as a list of connections
                    found[name] = self._pickles.dumps(value)
        return found

    def save(self) -> None:
        """Call it in a transaction. What no call has changed is left to the component to set up."""
        changed = {
            name: data
            for name, data in self._now().items()
            if name in self._stored or data != self._first.get(name)
        }
        if changed != self._stored:
            data = sealed(self._pickles.dumps(changed))
            self._database.write("REPLACE INTO states VALUES (?, ?)", self._step, data)
            self._stored = changed
