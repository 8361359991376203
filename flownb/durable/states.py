"""The state of a user's component, which a durable resume gives back to it."""

from __future__ import annotations

import collections
import contextlib
import numbers
from typing import Any

from flownb.engine import (
    Binding,
    Component,
    ComponentBinding,
)
from flownb.identity.values import is_ours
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
