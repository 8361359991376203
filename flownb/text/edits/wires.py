"""Writing, moving and deleting wire lines.

A wire line can part its target from the step before it, so each edit here gives several drafts,
the smallest first. The caller takes the one whose graph is best.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Literal

from flownb.errors import DefinitionError, suggest
from flownb.graph.model import END, Graph, Wire
from flownb.text.builder import default_port
from flownb.text.edits.draft import Draft, Splice
from flownb.text.syntax import Block, Endpoint, StepLine, WireLine

Direction = Literal["in", "out"]


def wire_between(graph: Graph, source: str, target: str) -> Wire:
    """The wire that ``source -> target`` would be, whether or not the graph has it."""
    return Wire(*_end(graph, source, "out"), *_end(graph, target, "in"))


def wire_of(line: WireLine, graph: Graph) -> Wire:
    source, target = (f"{end.step}.{end.port or ''}" for end in (line.source, line.target))
    return wire_between(graph, source, target)


def find_wire(graph: Graph, source: str, target: str) -> Wire:
    if target.strip().partition(".")[0] == END:
        raise DefinitionError("the way out of a body or a flow is not a wire that can be changed")
    wanted = wire_between(graph, source, target).id
    for wire in graph.wires:
        if wire.id == wanted:
            return wire
    raise DefinitionError(f"there is no wire {wanted}")


def _end(graph: Graph, written: str, direction: Direction) -> tuple[str, str]:
    name, _, port = written.strip().partition(".")
    if name not in graph.steps:
        raise DefinitionError(f"no step is named {name}.{suggest(name, graph.steps)}")
    port = port or default_port(graph.steps[name], direction) or ""
    if not port.isidentifier():
        raise DefinitionError(f"say which {direction}-port of {name} to use, as {name}.PORT")
    return name, port


def wires_into(graph: Graph, step: str) -> list[Wire]:
    return [wire for wire in graph.wires if wire.target == step]


def line_for(wire: Wire, options: Mapping[str, str] | None = None) -> str:
    source = wire.source if wire.source_port == "out" else f"{wire.source}.{wire.source_port}"
    target = wire.target if wire.target_port == "in" else f"{wire.target}.{wire.target_port}"
    texts = wire.option_texts if options is None else options
    written = ", ".join(f"{name}={text}" for name, text in texts.items())
    return f"{source} -> {target} with {written}" if written else f"{source} -> {target}"


def append_wire_lines(draft: Draft, lines: Iterable[str]) -> None:
    draft.splice([draft.insertion(len(draft.outline.source.text), draft.margin, lines)])


def _means(end: Endpoint, graph: Graph, direction: Direction, port: tuple[str, str]) -> bool:
    if end.step != port[0]:
        return False
    return (end.port or default_port(graph.steps[end.step], direction)) == port[1]


def move_ends(
    draft: Draft,
    graph: Graph,
    direction: Direction,
    port: tuple[str, str],
    step: str,
    unless_within: set[str],
) -> None:
    """Move the wire lines at *port* to *step*, but for those whose far end is *unless_within*."""
    splices = []
    for line in draft.outline.wires:
        end, far = (line.source, line.target) if direction == "out" else (line.target, line.source)
        if _means(end, graph, direction, port) and far.step not in unless_within:
            splices.append(Splice(end.start, end.end, step))
    draft.splice(splices)


def writing(text: str, graph: Graph, wire: Wire) -> Iterator[Draft]:
    """Drafts with a line for *wire*: alone, then with one for each other way into its target."""
    others = [old for old in wires_into(graph, wire.target) if not old.line and old.id != wire.id]
    for wires in ([wire], [*others, wire])[: 1 + bool(others)]:
        draft = Draft(text)
        append_wire_lines(draft, map(line_for, wires))
        yield draft


def cutting(text: str, graph: Graph, wire: Wire) -> Iterator[Draft]:
    """Drafts without *wire*. As a last resort its target starts a chain."""
    others = [old for old in wires_into(graph, wire.target) if not old.line and old.id != wire.id]
    if not wire.line and graph.steps[wire.target].role == "collect":
        return  # only another order of the body can take that one away
    for effort in range(3):
        draft = Draft(text)
        lines = [line for line in draft.outline.wires if wire_of(line, graph).id == wire.id]
        draft.splice(draft.deletion(line.start, line.end) for line in lines)
        block = draft.step(wire.source).block(wire.source_port)
        if block and block.port and not block.steps:
            draft.splice(draft.emptied(block, keep=False))
        if effort >= 1:
            append_wire_lines(draft, map(line_for, others))
        if effort == 2:
            _start_chain(draft, draft.step(wire.target))
        yield draft


def _start_chain(draft: Draft, step: StepLine) -> None:
    """Make *step* and the rest of its block a chain, after the chain that they are in."""
    source, block = draft.outline.source, step.parent
    start = source.line_start(step.start)
    if block.owner is None:
        draft.splice([Splice(start, start, f"{draft.margin}---\n")])
        return
    last = block.steps[-1].extent
    end, margin = source.next_line_start(last), source.margin(step.start)
    moved = f"{draft.margin}---\n{draft.shifted(start, end, margin, draft.margin)}"
    names = [each.name for each in block.walk() if each.start >= step.start]
    below = source.next_line_start(chain_of(block).end)
    splices = [Splice(start, end)]
    if block.steps[0] is step:
        splices += draft.emptied(block, keep=block.port is None)
    draft.splice([*splices, Splice(below, below, moved, names)])


def chain_of(block: Block) -> Block:
    while block.owner:
        block = block.owner.parent
    return block
