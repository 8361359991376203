"""The user's names, as a flow's text sees them. They are read live and never written to."""

from __future__ import annotations

import builtins
import importlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from flownb.errors import suggest

# What a flow can name without an import: each one's module, and its name there.
PROVIDED = {
    "read": ("flownb.files.reading", "read"),
    "Retry": ("flownb.engine", "Retry"),
    "flownb": ("flownb", None),
}
_BUILTINS = vars(builtins)


def undefined(name: str, known: Iterable[str]) -> str:
    """What to say of a name that the flow cannot find."""
    return f"{name} is not defined.{suggest(name, known) or ' Run the code that defines it first.'}"


def is_about_undefined(reason: str) -> bool:
    """Whether running another cell may be all that the mistake needs."""
    return reason.partition(" ")[2].startswith("is not defined.")


class Namespace(dict[str, Any]):
    """Globals that pass each look-up on to *names*, then to flownb's own, then to Python's."""

    def __init__(self, names: Mapping[str, Any]) -> None:
        super().__init__(__builtins__=builtins, __name__="__main__")
        self.names = names

    def __missing__(self, name: str) -> Any:
        if name in self.names:
            return self.names[name]
        if name in PROVIDED:
            path, attribute = PROVIDED[name]
            module = importlib.import_module(path)
            return getattr(module, attribute) if attribute else module
        return _BUILTINS[name]

    def __contains__(self, name: object) -> bool:
        # This is how cloudpickle finds the globals that a lambda takes to another process.
        return name in self.names or name in PROVIDED

    def knows(self, name: str) -> bool:
        return name in self or name in _BUILTINS

    def known(self) -> Iterator[str]:
        for name in (*_BUILTINS, *PROVIDED, *self.names):
            if isinstance(name, str) and not name.startswith("_"):
                yield name

    def globals_for(self, used: set[str]) -> dict[str, Any]:
        """The globals for code that reads *used*: the notebook's own where they do, for speed."""
        names = self.names
        if type(names) is dict and "__builtins__" in names and used.isdisjoint(PROVIDED):
            return names
        return self

    def look_up(self, dotted: str) -> Any:
        """The value of a dotted name. Raises NameError or AttributeError as Python would."""
        if dotted in self.names and "." not in dotted:
            return self.names[dotted]
        first, *rest = dotted.split(".")
        if not self.knows(first):
            raise NameError(f"name {first!r} is not defined", name=first)
        value = self[first]
        for part in rest:
            value = getattr(value, part)
        return value
