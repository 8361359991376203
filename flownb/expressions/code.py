"""A Python function under construction.

Its source holds only our own words and numbered names. Whatever a template supplies, be it a key,
a literal or a piece of text, is bound to such a name and never written out.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any, NamedTuple


class Value(NamedTuple):
    """A name in the code, and what is known of its value before it runs."""

    name: str
    type: type = object
    is_constant: bool = False
    constant: Any = None


class Code:
    def __init__(self) -> None:
        self._lines = ["def template(message, place=None):"]
        self._indent = 1
        self._numbers = count()
        self._names: dict[int, str] = {}
        self._namespace: dict[str, Any] = {"__name__": __name__}

    def bind(self, value: object) -> str:
        """The name by which the code knows *value*."""
        if id(value) not in self._names:
            name = self._names[id(value)] = f"c{next(self._numbers)}"
            self._namespace[name] = value
        return self._names[id(value)]

    def constant(self, value: object) -> Value:
        return Value(self.bind(value), type(value), True, value)

    def call(self, function: Callable[..., Any], *arguments: str) -> str:
        return f"{self.bind(function)}({', '.join(arguments)})"

    def variable(self) -> str:
        return f"v{next(self._numbers)}"

    def line(self, text: str) -> None:
        self._lines.append(" " * self._indent + text)

    def assign(self, source: str, gives: type = object) -> Value:
        name = self.variable()
        self.line(f"{name} = {source}")
        return Value(name, gives)

    @contextmanager
    def block(self, header: str) -> Iterator[None]:
        self.line(f"{header}:")
        self._indent += 1
        yield
        self._indent -= 1

    def finish(self, result: Value) -> Callable[..., Any]:
        self.line(f"return {result.name}")
        exec(compile("\n".join(self._lines), "<template>", "exec"), self._namespace)
        function: Callable[..., Any] = self._namespace["template"]
        return function
