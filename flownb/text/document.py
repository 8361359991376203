"""A flow's text, the graph that it means, and edits that keep the two as one."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from flownb.errors import DefinitionError
from flownb.graph.model import Graph
from flownb.graph.scopes import carries_messages
from flownb.text.builder import Version, build
from flownb.text.cell import warn
from flownb.text.doubts import doubts_about
from flownb.text.edits import adding, arguments, branches, removing, wires
from flownb.text.edits.draft import Draft
from flownb.text.edits.ordering import reordering
from flownb.text.edits.rewiring import Rewiring
from flownb.text.mermaid import to_mermaid
from flownb.text.namespace import Namespace

MAX_UNDO = 200


class Document:
    """A flow as text. Raises DefinitionError for any mistake that shows without running it.

    Each edit rewrites the text, keeping its comments and the lines that it does not touch, and
    replaces ``graph``. Other steps keep their names, arguments and components. An edit that
    would break the flow raises DefinitionError and changes nothing.
    """

    def __init__(self, text: str, names: Mapping[str, Any], name: str = "flow") -> None:
        self.name = name
        self.names = names
        self._version = build(text, names, name)
        self._earlier: deque[Version] = deque(maxlen=MAX_UNDO)
        self._undone: list[Version] = []
        self._warned: set[str] = set()
        self._warn()

    @property
    def graph(self) -> Graph:
        return self._version.graph

    def to_text(self) -> str:
        """The text as it was written, with any edits."""
        return self._version.text

    def to_mermaid(self) -> str:
        """The graph as a Mermaid flowchart, with a subgraph for each loop's body."""
        return to_mermaid(self.graph)

    def retype(self, text: str) -> None:
        """Replace the whole text, as one edit. A last newline more or less is no change."""
        if text.removesuffix("\n") != self.to_text().removesuffix("\n"):
            self._move_to(build(text, self.names, self.name, self._version))

    def add_step(
        self,
        code: str,
        *,
        after: str | None = None,
        port: str | None = None,
        inside: str | None = None,
    ) -> str:
        """Add the step *code*, such as ``"look_up with retry=3"``, and return its name.

        It goes next *after* a step, and after that one's collect or merge; or first on that step's
        *port*, which may be a new branch of a fork; or last *inside* a loop's body; or else it
        starts a new chain. A loop comes with its collect, and a fork with two branches and its
        merge. A bare built-in that needs arguments, such as ``"where"``, gets some to start from.
        """
        if (inside and after) or (port and not after):
            raise TypeError("give after=, or after= with port=, or inside=, or none of them")
        draft = self._draft()
        adder = adding.Adder(draft, self.graph, Namespace(self.names), code)
        if inside:
            adder.inside(inside)
        elif after and port:
            adder.on_port(after, port)
        elif after:
            adder.after(after)
        else:
            adder.as_chain()
        self._adopt([draft])
        return adder.new.name

    def remove_step(self, step: str) -> None:
        """Remove *step*, its blocks, and its collect or merge. What fed it feeds what it fed.

        A loop's body stays, in the loop's place.
        """
        draft = self._draft()
        removing.remove_step(draft, self.graph, step)
        self._adopt([draft])

    def rename_step(self, step: str, new_name: str) -> None:
        """Rename *step*, in wire lines too."""
        draft = self._draft()
        removing.rename_step(draft, step, new_name)
        self._adopt([draft])

    def add_branch(self, step: str, port: str, test: str) -> None:
        """Give the route *step* a last *test*, as source text, and *port* for what passes it."""
        draft = self._draft()
        branches.add_branch(draft, self._version, step, port, test)
        self._adopt([draft])

    def rename_branch(self, step: str, port: str, new_name: str) -> None:
        """Rename a *port* of a route or a fork: its test, its block and its wire lines."""
        draft = self._draft()
        branches.rename_branch(draft, self._version, step, port, new_name)
        self._adopt([draft])

    def connect(self, source: str, target: str) -> None:
        """Add a wire. Each end is ``"step"`` or ``"step.port"``. The target keeps its others.

        Where the source was last in a body or in the flow, the steps after it now are.
        """
        wire = wires.wire_between(self.graph, source, target)
        before = _ids_into(self.graph, wire.target)
        if wire.id in before:
            raise DefinitionError(f"there is a wire {wire.id} already")
        drafts = list(wires.writing(self.to_text(), self.graph, wire))
        rewiring = Rewiring(self.graph, wire, adds=True)
        if carries_messages(wire) and not rewiring.closes_a_cycle:
            drafts += reordering(self.to_text(), rewiring)
        wanted = before | {wire.id}
        self._adopt(drafts, lambda graph: wanted <= _ids_into(graph, wire.target), rewiring.flaws)

    def disconnect(self, source: str, target: str) -> None:
        """Remove a wire. A step that nothing feeds any more starts a chain of its own."""
        wire = wires.find_wire(self.graph, source, target)
        others = _ids_into(self.graph, wire.target) - {wire.id}
        drafts = list(wires.cutting(self.to_text(), self.graph, wire))
        rewiring = Rewiring(self.graph, wire, adds=False)
        if carries_messages(wire):
            drafts += reordering(self.to_text(), rewiring)
        if self.graph.steps[wire.target].role != "collect":
            self._adopt(
                drafts, lambda graph: _ids_into(graph, wire.target) == others, rewiring.flaws
            )
            return
        refusal = DefinitionError(
            f"the end of the body of {self.graph.closes[wire.target]} always leads to "
            f"{wire.target}. Wire {wire.source} to the step that should come next, and this wire "
            "goes by itself."
        )
        self._adopt(
            drafts,
            lambda graph: wire.id not in _ids_into(graph, wire.target),
            rewiring.flaws,
            refusal,
        )

    def wrap_in_loop(self, first: str, last: str | None = None, loop: str = "each") -> str:
        """Make the steps from *first* to *last* the body of *loop*, and return the loop's name.

        *loop* is a step's text, such as ``"each(rows, parallel=8)"``. A collect closes it.
        """
        draft, namespace = self._draft(), Namespace(self.names)
        name = adding.wrap_in_loop(draft, self.graph, namespace, first, last or first, loop)
        self._adopt([draft])
        return name

    def arguments(self, step: str) -> dict[str, str]:
        """The source text of each argument that *step* is given, by its parameter's name.

        One that has no name is listed under its position: ``"1"``, ``"2"``.
        """
        written = self._draft().step(step).arguments
        names = arguments.positional_names(self._version.bound_steps[step])
        named = arguments.by_name(written, names)
        return {name: item.stars + item.text for name, item in named.items()}

    def set_arguments(self, step: str, values: Mapping[str, str | None]) -> None:
        """Give arguments new source text. None or ``""`` removes one; those left out stay."""
        draft = self._draft()
        name = draft.step(step).name
        branches.remove_branches(draft, self._version, name, values)
        arguments.set_arguments(draft, name, self._version.bound_steps[name], values)
        self._adopt([draft])

    def set_options(self, target: str, values: Mapping[str, str | None]) -> None:
        """Give options new source text. None or ``""`` removes one; those left out stay.

        *target* is a step's name, or a wire as ``"a -> b"`` or as its ``id``.
        """
        draft = self._draft()
        if "->" not in target:
            arguments.set_options(draft, lambda: draft.step(target).options, values)
            self._adopt([draft])
            return
        source, _, sink = target.partition("->")
        wire = wires.find_wire(self.graph, source, sink)
        if wire.line:
            index = [each.line for each in self._version.wire_lines.values()].index(wire.line)
            arguments.set_options(draft, lambda: draft.outline.wires[index].options, values)
            self._adopt([draft])
            return
        given = arguments.checked(values, are_options=True)
        if texts := {name: text for name, text in given.items() if text}:
            ids = {each.id for each in self.graph.wires}
            drafts = wires.writing(self.to_text(), self.graph, replace(wire, option_texts=texts))
            self._adopt(drafts, lambda graph: {each.id for each in graph.wires} == ids)

    @property
    def can_undo(self) -> bool:
        return bool(self._earlier)

    @property
    def can_redo(self) -> bool:
        return bool(self._undone)

    def undo(self) -> bool:
        """Take back the latest edit. False if there is none."""
        if not self._earlier:
            return False
        self._undone.append(self._version)
        self._version = self._earlier.pop()
        return True

    def redo(self) -> bool:
        """Make again the edit that was last taken back. False if there is none."""
        if not self._undone:
            return False
        self._earlier.append(self._version)
        self._version = self._undone.pop()
        return True

    def _draft(self) -> Draft:
        return Draft(self.to_text())

    def _adopt(
        self,
        drafts: Iterable[Draft],
        is_right: Callable[[Graph], bool] = lambda graph: True,
        flaws: Callable[[Graph], tuple[int, ...]] = lambda graph: (),
        refusal: DefinitionError | None = None,
    ) -> None:
        """Of the valid drafts whose graph *is_right*, take up the first with the fewest *flaws*."""
        versions = []
        for text, old_names in {draft.text(): draft.old_names for draft in drafts}.items():
            try:
                version = build(text, self.names, self.name, self._version, old_names)
            except DefinitionError as error:
                refusal = refusal or error
                continue
            if is_right(version.graph):
                versions.append(version)
        if not versions:
            reason = "the text cannot say that without changing other wires too"
            raise refusal or DefinitionError(reason)
        best = min(versions, key=lambda version: flaws(version.graph))
        if best.text != self.to_text():
            self._move_to(best)

    def _move_to(self, version: Version) -> None:
        self._earlier.append(self._version)
        self._undone.clear()
        self._version = version
        self._warn()

    def _warn(self) -> None:
        for doubt in doubts_about(self._version.outline, Namespace(self.names)):
            if doubt.reason not in self._warned:
                self._warned.add(doubt.reason)
                warn(doubt, self.to_text())


def _ids_into(graph: Graph, step: str) -> set[str]:
    return {wire.id for wire in wires.wires_into(graph, step)}
