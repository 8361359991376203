"""The wires that the order and the indentation of steps imply, beside those of wire lines."""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Mapping, Sequence

from flownb.graph.checks import flowing_outputs, message_inputs
from flownb.graph.model import Scope, Step, Wire
from flownb.graph.scopes import GraphFault, carries_messages
from flownb.graph.walks import cycle_groups
from flownb.text.syntax import Block, Outline, StepLine

Outlet = tuple[str, str]  # a step and one of its out-ports


class Wiring:
    """All wires but those that leave a body or the flow, which wait until scopes are known."""

    def __init__(self, outline: Outline, steps: Mapping[str, Step], written: Sequence[Wire]):
        self._outline = outline
        self._steps = steps
        self._written = [wire for wire in written if carries_messages(wire)]
        self._outlets_written = {(wire.source, wire.source_port) for wire in self._written}
        self._entering: dict[str, list[Wire]] = {}
        for wire in self._written:
            self._entering.setdefault(wire.target, []).append(wire)
        self.before: dict[str, list[Outlet]] = {}  # what the text puts before each step
        self._anchored: set[str] = set()  # no wire line parts these from what is before them
        self._complaints: dict[str, str] = {}  # about a step, unless a wire line parts it
        self._ends_branch: set[Outlet] = set()
        self.closes: dict[str, str] = {}  # each collect that stands right after its loop
        self.homes: dict[str, Scope] = {}
        self.body_tails: dict[str, list[Outlet]] = {}  # of each loop with an indented body
        self.chain_tails = [self._walk(chain, [], None) for chain in outline.chains]

        firsts = [chain.steps[0].name for chain in outline.chains]
        self.triggered = [steps[name].role == "trigger" for name in firsts]
        parted, going_back = self._judge_wire_lines(set(firsts))
        self.heads = tuple(name for name in firsts if name not in parted)
        self._drop_outlets(going_back & self._ends_branch)
        self.wires = [*self._implied(parted), *written]

    def _walk(self, block: Block, outlets: list[Outlet], home: Scope) -> list[Outlet]:
        """Note what precedes each step of *block*, and give the outlets at its end."""
        previous = None
        for line in block.steps:
            self.homes[line.name] = home
            if previous is None:
                if block.owner:
                    self._anchored.add(line.name)
            elif self._steps[previous.name].role == "loop":
                outlets = self._after_loop(previous, line.name, outlets)
            elif previous.blocks and self._steps[line.name].role == "merge":
                self._anchored.add(line.name)
            self.before[line.name] = outlets
            outlets = self._outlets(line, home)
            previous = line
        return outlets

    def _after_loop(self, loop: StepLine, name: str, outlets: list[Outlet]) -> list[Outlet]:
        has_body = loop.name in self.body_tails
        if self._steps[name].role == "collect":
            if has_body or name not in self._entering:
                self.closes[name] = loop.name
                self._anchored.add(name)
            return []
        if _flows_into_body(self._steps[loop.name]):
            if has_body:
                self._complaints[name] = (
                    f"{loop.name} has no done port, so only collect can follow its body. "
                    f"Indent {name}, or put collect before it."
                )
        elif not loop.blocks and (loop.name, "out") not in self._outlets_written:
            self._complaints[name] = (
                f"{loop.name} has no body. End its line with a colon, and indent {name} under it."
            )
        return outlets

    def _outlets(self, line: StepLine, home: Scope) -> list[Outlet]:
        name, step = line.name, self._steps[line.name]
        straight = [] if step.role == "fork" else flowing_outputs(step)
        if step.role == "loop" and not _flows_into_body(step):
            straight = [port for port in straight if port != "out"]
        blocked = {block.port or "out" for block in line.blocks}
        outlets = [(name, port) for port in straight if port not in blocked]
        self._ends_branch.update(outlet for outlet in outlets if outlet[1] not in ("out", "done"))
        for block in line.blocks:
            port = block.port or "out"
            if step.role == "loop" and port == "out":
                self.body_tails[name] = self._walk(block, [(name, port)], name)
                continue
            ends = self._walk(block, [(name, port)], home)
            self._ends_branch.update(ends)
            if not port.startswith("_"):
                outlets += ends
        return outlets

    def _judge_wire_lines(self, firsts: set[str]) -> tuple[set[str], set[Outlet]]:
        """The steps that wire lines part from what is before them, and the outlets wired back."""
        if not self._written:
            return set(), set()
        links: dict[str, list[str]] = {name: [] for name in self._steps}
        for name, outlets in self.before.items():
            for source, _ in outlets:
                links[source].append(name)
        for collect, loop in self.closes.items():
            links[loop].append(collect)
        in_text = {name: list(targets) for name, targets in links.items()}
        for wire in self._written:
            links[wire.source].append(wire.target)
        groups = cycle_groups(links)
        claims = {wire for wire in self._written if self._claims(wire, wire.target in firsts)}
        parted = {wire.target for wire in claims if groups[wire.source] != groups[wire.target]}
        reached = self._follow(in_text, firsts, claims, parted)
        going_back = {
            (wire.source, wire.source_port)
            for wire in self._written
            if groups[wire.source] == groups[wire.target]
            and reached.get(wire.target, len(reached)) <= reached.get(wire.source, -1)
        }
        return parted, going_back

    def _claims(self, wire: Wire, enters_first: bool) -> bool:
        """Whether it takes the place of the wire from the step before, unless it goes back."""
        if wire.target in self._anchored:
            return False
        return (
            enters_first
            or wire.target_port == message_inputs(self._steps[wire.target])[0]
            or (wire.source, wire.source_port) in self.before[wire.target]
        )

    def _follow(
        self,
        in_text: Mapping[str, list[str]],
        firsts: set[str],
        claims: set[Wire],
        parted: set[str],
    ) -> dict[str, int]:
        """Number the steps as messages first reach them, adding to *parted* on the way.

        A step that only a cycle's wires enter is reached by the text's order as a last resort.
        If a wire line gets there first, that one does not go back, and parts it.
        """
        names = list(self._steps)
        position = {name: index for index, name in enumerate(names)}
        claimed = {wire.target for wire in claims}
        leaving: dict[str, list[Wire]] = {name: [] for name in names}
        for wire in self._written:
            leaving[wire.source].append(wire)
        queue = sorted((name in claimed, position[name]) for name in firsts - parted)
        reached: dict[str, int] = {}
        while queue:
            name = names[heapq.heappop(queue)[1]]
            if name in reached:
                continue
            reached[name] = len(reached)
            for wire in leaving[name]:
                if wire in claims and wire.target not in reached:
                    parted.add(wire.target)
                heapq.heappush(queue, (False, position[wire.target]))
            for target in in_text[name]:
                if target not in parted:
                    heapq.heappush(queue, (target in claimed, position[target]))
        return reached

    def _drop_outlets(self, dropped: set[Outlet]) -> None:
        """A branch that is wired back does not also flow on, as after ``continue``."""
        if not dropped:
            return
        following = (
            outlets for name, outlets in self.before.items() if not self._starts_block(name)
        )
        for outlets in itertools.chain(following, self.body_tails.values(), self.chain_tails):
            outlets[:] = [outlet for outlet in outlets if outlet not in dropped]

    def _starts_block(self, name: str) -> bool:
        line = self._outline.steps[name]
        return line.parent.steps[0] is line

    def _implied(self, parted: set[str]) -> list[Wire]:
        wires = []
        for name, outlets in self.before.items():
            if name in parted:
                continue
            if name in self._complaints:
                raise GraphFault(self._complaints[name], name)
            inputs = message_inputs(self._steps[name])
            if outlets and not inputs:
                raise GraphFault(f"{name} has no in-port. Put it first, or after ---", name)
            wires += [Wire(source, port, name, inputs[0]) for source, port in outlets]
        return wires


def _flows_into_body(loop: Step) -> bool:
    return "done" not in flowing_outputs(loop)
