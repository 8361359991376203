"""What the wires should be once one is added or removed, and how far a graph is from that."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

from flownb.graph.checks import message_inputs
from flownb.graph.model import END, Graph, Wire
from flownb.graph.scopes import carries_messages
from flownb.graph.walks import cycle_groups, upstream_first
from flownb.text.wiring import Outlet


class Rewiring:
    """A way out of a body that no line asks for is there only because its step came last.

    So it goes when that step gets somewhere else to send, or results would come twice.
    """

    def __init__(self, graph: Graph, wire: Wire, *, adds: bool) -> None:
        self.graph = graph
        self.wire = wire
        wires = [each for each in graph.wires if each.id != wire.id] + [wire] * adds
        self.inner = [each for each in wires if not self._is_exit(each)]
        self._links = self._links_of(self.inner)
        self._overtaken = self._leading_on(self.inner) - self._meant_to_do_both()
        self._exits = [each for each in wires if self._is_exit(each)]

    @property
    def closes_a_cycle(self) -> bool:
        groups = cycle_groups(self._links)
        return self.wire in self.inner and groups[self.wire.source] == groups[self.wire.target]

    def in_its_cycle(self) -> set[str]:
        """The steps that were in one cycle with the wire. A line into them may stop going back."""
        groups = cycle_groups(self._links_of(self.graph.wires))
        own = groups[self.wire.source]
        is_in_one = own == groups[self.wire.target]
        return {name for name, group in groups.items() if is_in_one and group == own}

    def exits(self) -> list[Wire]:
        """The ways out of bodies, and out of the flow, that should stay."""
        bodies = {
            loop: set(upstream_first([loop], self._links))
            for loop in {self._scope_left_by(wire) for wire in self._exits}
            if loop
        }
        return [
            wire
            for wire in self._exits
            if not self._is_stale(wire)
            and ((loop := self._scope_left_by(wire)) is None or wire.source in bodies[loop])
        ]

    def flaws(self, graph: Graph) -> tuple[int, ...]:
        """Lower is better: wrong wires, stale ways out, other changed ways out, and wire lines."""
        inner = {wire.id for wire in graph.wires if not self._is_exit(wire)}
        exits = [wire for wire in graph.wires if self._is_exit(wire)]
        return (
            len(inner ^ {wire.id for wire in self.inner}),
            sum(map(self._is_stale, exits)),
            len({wire.id for wire in exits} ^ {wire.id for wire in self.exits()}),
            sum(wire.line is not None for wire in graph.wires),
        )

    def _meant_to_do_both(self) -> set[Outlet]:
        """The outlets that led both out and on before this edit, and may go on doing so.

        One that shared its next step with another feeder was only part-way through a rewiring.
        """
        graph = self.graph
        wires = list(filter(carries_messages, graph.wires))
        feeders = Counter(wire.target for wire in wires)
        alone = [wire for wire in wires if feeders[wire.target] == 1]
        leaving = {(wire.source, wire.source_port) for wire in graph.wires if self._is_exit(wire)}
        return leaving & self._leading_on(alone) & self._leading_on(wires)

    def _scope_left_by(self, wire: Wire) -> str | None:
        closed = self.graph.closes.get(wire.target)
        return closed or self.graph.scope_of_port(wire.source, wire.source_port)

    def _is_stale(self, wire: Wire) -> bool:
        is_asked_for = wire.line is not None or wire.id == self.wire.id
        return not is_asked_for and (wire.source, wire.source_port) in self._overtaken

    def _is_exit(self, wire: Wire) -> bool:
        if wire.target == END:
            return True
        return carries_messages(wire) and self.graph.steps[wire.target].role == "collect"

    def _links_of(self, wires: Iterable[Wire]) -> dict[str, list[str]]:
        links: dict[str, list[str]] = {name: [] for name in self.graph.steps}
        for wire in filter(carries_messages, wires):
            links[wire.source].append(wire.target)
        for opener, closer in self.graph.closers.items():
            links[opener].append(closer)
        return links

    def _leading_on(self, wires: Sequence[Wire]) -> set[Outlet]:
        """The outlets with a wire to a later step. A join may be outside, so it does not count."""
        inner = [wire for wire in wires if carries_messages(wire) and not self._is_exit(wire)]
        groups = cycle_groups(self._links_of(inner))
        return {
            (wire.source, wire.source_port)
            for wire in inner
            if groups[wire.source] != groups[wire.target]
            and len(message_inputs(self.graph.steps[wire.target])) == 1
        }
