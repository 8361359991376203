"""What a flow is, once parsed."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, get_args

from flownb.graph.walks import upstream_first

Side = Literal["left", "right", "top", "bottom"]
# A "holder" keeps messages and sends them later, as batch and join do.
Role = Literal["step", "loop", "collect", "fork", "merge", "holder", "trigger"]
# The name of the loop whose body holds a step; None at the top.
Scope = str | None

END = ""  # as a wire's target: the message leaves the body, or the flow, with no collect there
SIDE_PORTS = frozenset({"error", "unmatched"})  # these never flow straight on
SETTINGS_PORT = "_settings"
CONTROL_PORT = "_control"


@dataclass(frozen=True)
class Port:
    """A named way in or out of a step. *schema* is any type that pydantic can validate."""

    name: str
    direction: Literal["in", "out"]
    schema: Any = None
    side: Side = "left"

    def __post_init__(self) -> None:
        if self.side not in get_args(Side):
            raise ValueError(f"a port's side is left, right, top or bottom, not {self.side!r}")

    @classmethod
    def input(cls, name: str = "in", schema: Any = None, side: Side = "left") -> Port:
        """A port that receives. Each message is validated into *schema* first."""
        return cls(name, "in", schema, side)

    @classmethod
    def output(cls, name: str = "out", schema: Any = None, side: Side = "right") -> Port:
        """A port that sends."""
        return cls(name, "out", schema, side)

    @cached_property
    def is_system(self) -> bool:
        return self.name.startswith("_")

    @cached_property
    def flows_on(self) -> bool:
        """Whether its messages go to the next step when the port has no block."""
        return self.direction == "out" and self.name not in SIDE_PORTS and not self.is_system

    def json_schema(self) -> dict[str, Any]:
        """The JSON Schema of its messages; ``{}`` when anything goes or JSON cannot say."""
        from pydantic import PydanticUserError, TypeAdapter

        if self.schema is None:
            return {}
        try:
            return TypeAdapter(self.schema).json_schema()
        except PydanticUserError:
            return {}


@dataclass(frozen=True)
class Step:
    name: str
    callee: str  # the dotted name, as written
    role: Role = "step"
    ports: tuple[Port, ...] = ()  # the first in-port is the one a plain wire enters
    arguments: str = ""  # the text between its brackets
    option_texts: Mapping[str, str] = field(default_factory=dict)  # each value as written
    line: int = field(default=0, compare=False)
    description: str = field(default="", compare=False)
    splits: bool = field(default=False, compare=False)  # may send several messages for one
    binding: Any = field(default=None, compare=False, repr=False)  # what the engine runs

    @cached_property
    def inputs(self) -> tuple[Port, ...]:
        return tuple(port for port in self.ports if port.direction == "in")

    @cached_property
    def outputs(self) -> tuple[Port, ...]:
        return tuple(port for port in self.ports if port.direction == "out")

    @property
    def holds_messages(self) -> bool:
        return self.role == "holder" or "batch" in getattr(self.binding, "options", ())


@dataclass(frozen=True)
class Wire:
    source: str
    source_port: str
    target: str  # a step, or END
    target_port: str = "in"
    option_texts: Mapping[str, str] = field(default_factory=dict, hash=False)
    options: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)
    line: int | None = field(default=None, compare=False)  # of its wire line; None if implied

    @property
    def id(self) -> str:
        return f"{self.source}.{self.source_port} -> {self.target}.{self.target_port}"


@dataclass(frozen=True)
class Graph:
    """A checked flow.

    A message leaves a loop's body on a wire to that loop's ``collect``, or to END. It leaves the
    flow on a wire to END from the top scope: from the end of the last chain, or a trigger's.
    A ``collect`` sits in the scope that holds its loop, and no wire joins ``done`` to it.
    """

    steps: Mapping[str, Step]  # in text order
    wires: tuple[Wire, ...]  # a port's wires are served in this order
    heads: tuple[str, ...]  # the first step of each chain that no wire enters, in text order
    scopes: Mapping[str, Scope]  # of each step; a loop's own scope is the one around it
    closes: Mapping[str, str]  # each collect's loop, and each merge's fork

    @cached_property
    def _wires_by_port(self) -> dict[tuple[str, str], list[Wire]]:
        by_port: dict[tuple[str, str], list[Wire]] = {}
        for wire in self.wires:
            by_port.setdefault((wire.source, wire.source_port), []).append(wire)
        return by_port

    def wires_from(self, step: str, port: str) -> list[Wire]:
        return self._wires_by_port.get((step, port), [])

    @cached_property
    def numbers(self) -> dict[str, int]:
        """Each step's place in the text."""
        return {name: number for number, name in enumerate(self.steps)}

    @cached_property
    def loops(self) -> tuple[str, ...]:
        return tuple(name for name, step in self.steps.items() if step.role == "loop")

    @cached_property
    def outermost_loops(self) -> tuple[str, ...]:
        return tuple(name for name in self.loops if self.scopes[name] is None)

    @cached_property
    def closers(self) -> dict[str, str]:
        """Each loop's collect and each fork's merge, where it has one."""
        return {opener: closer for closer, opener in self.closes.items()}

    def scope_of_port(self, step: str, port: str) -> Scope:
        """The scope that the messages of an out-port are in."""
        return step if port == "out" and self.steps[step].role == "loop" else self.scopes[step]

    def enclosing(self, step: str) -> Iterator[str]:
        """The loops around *step*, innermost first."""
        scope = self.scopes[step]
        while scope is not None:
            yield scope
            scope = self.scopes[scope]

    def body(self, loop: str) -> list[str]:
        """The steps inside *loop*, at any depth, in text order."""
        return [name for name in self.steps if loop in self.enclosing(name)]

    @cached_property
    def _links(self) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
        """What each step leads to, and what leads to it."""
        pairs = [(wire.source, wire.target) for wire in self.wires if wire.target != END]
        after: dict[str, list[str]] = {name: [] for name in self.steps}
        before: dict[str, list[str]] = {name: [] for name in self.steps}
        for source, target in (*pairs, *self.closers.items()):
            after[source].append(target)
            before[target].append(source)
        return after, before

    @property
    def followers(self) -> Mapping[str, list[str]]:
        """The steps that each step leads straight to."""
        return self._links[0]

    def downstream(self, step: str) -> set[str]:
        """The steps that a message from *step* can come to."""
        return set(upstream_first(self.followers[step], self.followers))

    def upstream(self, step: str) -> set[str]:
        """The steps that a message to *step* can come from."""
        before = self._links[1]
        return set(upstream_first(before[step], before))
