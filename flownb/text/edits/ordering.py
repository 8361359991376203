"""Moving steps so that the order of the text says what the wires do."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from flownb.graph.checks import message_inputs
from flownb.graph.model import END, SIDE_PORTS, Wire
from flownb.graph.scopes import GraphFault, carries_messages
from flownb.graph.walks import upstream_first
from flownb.text.edits.draft import Draft, Splice
from flownb.text.edits.rewiring import Rewiring
from flownb.text.edits.wires import append_wire_lines, chain_of, line_for, wire_of
from flownb.text.syntax import Block, Outline, StepLine
from flownb.text.wiring import Outlet, Wiring


def reordering(text: str, rewiring: Rewiring) -> Iterator[Draft]:
    """A draft for each block round the wire's two ends, with that block's steps put in order."""
    outline = Draft(text).outline
    for block in dict.fromkeys(_blocks_round(outline, rewiring)):
        draft = Draft(text)
        draft.outline = outline
        with contextlib.suppress(GraphFault):
            before = _implied_feeders(draft, rewiring)
            _Order(draft, rewiring, block).write()
            _rewrite_wire_lines(draft, rewiring, before)
            yield draft


def _blocks_round(outline: Outline, rewiring: Rewiring) -> Iterator[Block]:
    wire, near = rewiring.wire, []
    # The target may now belong with another of its feeders.
    for each in (wire, *(other for other in rewiring.inner if other.target == wire.target)):
        source = outline.steps[each.source]
        loop = outline.steps.get(rewiring.graph.scopes[each.source] or "")
        near += [source.block(each.source_port), source.parent, loop and loop.block("out")]
    for block in (*near, outline.steps[wire.target].parent):
        while block:
            yield block
            block = block.owner and block.owner.parent


class _Order:
    """A block takes in the steps of other chains that only it feeds, and lets go of the unfed.

    Steps move as units: each with its blocks, and with a collect or merge that is right below it.
    """

    def __init__(self, draft: Draft, rewiring: Rewiring, block: Block) -> None:
        self._draft = draft
        self._rewiring = rewiring
        self._block = block
        self._units: dict[str, list[StepLine]] = {}  # each by its first step
        others = [chain for chain in draft.outline.chains if chain is not chain_of(block)]
        for each in (block, *others):
            first = ""
            for step in each.steps:
                first = first if rewiring.graph.closes.get(step.name) == first else step.name
                self._units.setdefault(first, []).append(step)
        self._unit_of = {
            inner.name: first
            for first, steps in self._units.items()
            for step in steps
            for inner in step.walk()
        }
        self._own = [first for first, steps in self._units.items() if steps[0].parent is block]
        # The block's own port is "", and any other feeder that is no unit is None.
        self._feeders: dict[str, set[str | None]] = {first: set() for first in self._units}
        self._links: dict[str, list[str]] = {first: [] for first in ("", *self._units)}
        self._leaving: set[str] = set()
        for wire in (*filter(carries_messages, rewiring.inner), *rewiring.exits()):
            self._note(wire)

    def _note(self, wire: Wire) -> None:
        owner, port = self._block.owner, self._block.port or "out"
        is_entry = owner is not None and (wire.source, wire.source_port) == (owner.name, port)
        source = "" if is_entry else self._unit_of.get(wire.source)
        target = self._unit_of.get(wire.target)
        if source and target is None and (wire.target != END or source in self._own):
            self._leaving.add(source)
        if target is None or source == target:
            return
        self._feeders[target].add(source)
        if source is not None:
            self._links[source].append(target)
        graph = self._rewiring.graph
        if source and (
            wire.source_port in SIDE_PORTS
            or graph.scope_of_port(wire.source, wire.source_port) != graph.scopes[source]
        ):
            self._feeders[target].add(None)  # a handler, or a step of a loop within, stays put

    def _members(self) -> tuple[list[str], list[str]]:
        """The units of the block in their new order, and those that leave it."""
        own, is_chain = set(self._own), self._block.owner is None
        heads = [first for first in self._own if not self._feeders[first] & own]
        heads = (heads or self._own[:1]) if is_chain else [""]
        reached = upstream_first(reversed(heads), self._links)
        links = {**self._links, **{first: [] for first in own}}
        known = {"", *reached}
        shared = [first for first in reached if first and not self._feeders[first] <= known]
        apart = set(upstream_first([first for first in shared if first not in own], links)) - own
        if self._block.port is None and not is_chain:  # a body cannot be fed from outside
            apart.update(upstream_first(own - known, self._links))
        order = [first for first in reached if first and first not in apart]
        members = set(order)
        ends = [first for first in order if members.isdisjoint(self._links[first])]
        last = [first for first in ends if first in self._leaving][-1:]
        order = [first for first in order if first not in last] + last
        return order, [first for first in self._own if first not in members]

    def write(self) -> None:
        draft, block, source = self._draft, self._block, self._draft.outline.source
        order, loose = self._members()
        margin = draft.margin_within(block)
        splices = [Splice(*self._span(first)) for first in (*order, *loose)]
        start = self._span(self._own[0])[0] if self._own else source.line_start(block.passes[0])
        if order:
            splices.append(self._moved(order, start, margin))
            splices += [draft.deletion(each, each) for each in block.passes]
        elif not block.passes:
            splices.append(Splice(start, start, f"{margin}pass\n"))
        if loose:
            below = source.next_line_start(chain_of(block).end)
            moved = self._moved(loose, below, draft.margin)
            splices.append(moved._replace(text=f"{draft.margin}---\n{moved.text}"))
        draft.splice(splices)
        _remove_spare_rules(draft)

    def _span(self, first: str) -> tuple[int, int]:
        """The lines of a unit, with the comments right above it unless they head the text."""
        source, steps = self._draft.outline.source, self._units[first]
        top = line = source.line_of(steps[0].start)
        while line > 1 and source.lines[line - 2].lstrip().startswith("#"):
            if line - 1 in source.lines_in_strings:
                break
            line -= 1
        return source.start_of(line if line > 1 else top), source.next_line_start(steps[-1].extent)

    def _moved(self, order: list[str], to: int, margin: str) -> Splice:
        draft, names = self._draft, []
        pieces: list[str] = []
        for first in order:
            steps = self._units[first]
            if pieces and not self._feeders[first]:
                pieces.append(f"{margin}---\n")
            start, end = self._span(first)
            old = draft.outline.source.margin(steps[0].start)
            pieces.append(draft.shifted(start, end, old, margin))
            names += [inner.name for step in steps for inner in step.walk()]
        return Splice(to, to, "".join(pieces), names)


def _remove_spare_rules(draft: Draft) -> None:
    outline = draft.outline
    needed = {
        max(rule for rule in outline.rules if rule < chain.start) for chain in outline.chains[1:]
    }
    draft.splice(draft.deletion(rule, rule) for rule in outline.rules if rule not in needed)


def _implied_feeders(draft: Draft, rewiring: Rewiring) -> dict[str, set[Outlet]]:
    """The outlets that the draft's order puts before each step."""
    wiring = Wiring(draft.outline, rewiring.graph.steps, rewiring.inner)
    feeders = {name: set(outlets) for name, outlets in wiring.before.items()}
    for collect, loop in wiring.closes.items():
        feeders[collect] = set(wiring.body_tails.get(loop, [(loop, "out")]))
    return feeders


def _rewrite_wire_lines(draft: Draft, rewiring: Rewiring, before: dict[str, set[Outlet]]) -> None:
    """Give the steps that have new neighbours just the wire lines that they now need."""
    graph, implied = rewiring.graph, _implied_feeders(draft, rewiring)
    wanted: dict[str, list[Wire]] = {name: [] for name in (END, *graph.steps)}
    for wire in filter(carries_messages, (*rewiring.inner, *rewiring.exits())):
        wanted[wire.target].append(wire)
    touched = {name for name in implied if implied[name] != before[name]}
    touched |= {rewiring.wire.target, *graph.closes, *rewiring.in_its_cycle()}
    needed: dict[str, Wire] = {}
    for name in filter(touched.__contains__, draft.outline.steps):
        step, wires, block = graph.steps[name], wanted[name], draft.step(name).parent
        plain = {
            Wire(*outlet, name, port).id
            for outlet in implied[name]
            for port in message_inputs(step)[:1]
        }
        # No wire line parts these from what is before them, so they need lines only for the rest.
        is_anchored = step.role == "collect" or (block.owner and block.steps[0].name == name)
        if is_anchored:
            wires = [wire for wire in wires if wire.option_texts or wire.id not in plain]
        elif {wire.id for wire in wires} == plain and not any(each.option_texts for each in wires):
            wires = []
        needed.update((wire.id, wire) for wire in wires)
    written = {line: wire_of(line, graph) for line in draft.outline.wires}
    draft.splice(
        draft.deletion(line.start, line.end)
        for line, wire in written.items()
        if wire.target in touched and carries_messages(wire) and wire.id not in needed
    )
    ids = {wire.id for wire in written.values()}
    append_wire_lines(draft, (line_for(wire) for wire in needed.values() if wire.id not in ids))
