"""Which of a flow's messages are its results."""

from __future__ import annotations

from flownb.graph.model import END, Graph, Step, Wire


def output_scope(graph: Graph) -> str | None:
    """The last outermost loop, or None where there is none or its items lead out to the top."""
    if not (outermost := graph.outermost_loops):
        return None
    loop = outermost[-1]
    targets = {
        wire.target
        for wire in graph.wires
        if graph.scope_of_port(wire.source, wire.source_port) == loop
    }
    if END in targets or graph.closers.get(loop) in targets:
        return loop
    return None if any(graph.scopes[target] is None for target in targets) else loop


def _ends_items(step: Step) -> bool:
    return getattr(getattr(step.binding, "component", None), "ends_items", False)


def is_exit(graph: Graph, wire: Wire) -> bool:
    """Whether a message on *wire* leaves a loop's body, or the flow."""
    return wire.target == END or (
        graph.steps[wire.target].role == "collect" and wire.target_port[0] != "_"
    )


def is_output(graph: Graph, exit: Wire) -> bool:
    """An inner loop that ends in a file leaves no done message behind, unless one is collected."""
    if exit.target != END or exit.source_port != "done" or graph.scopes[exit.source] is None:
        return True
    return not any(_ends_items(graph.steps[name]) for name in graph.body(exit.source))
