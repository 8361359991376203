"""A graph compiled once, and reused by each of its runs. It holds nothing of any of them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from flownb.engine.concurrency.stack import StackRoom
from flownb.engine.define.arguments import has_changing_arguments
from flownb.engine.plan.fused import fuse
from flownb.engine.plan.messages import only_adds_fields
from flownb.engine.plan.wiring import Mode, Wiring
from flownb.engine.run.item import ItemRun, Send, leave
from flownb.engine.run.loop import Loop
from flownb.graph.model import Graph, Step

if TYPE_CHECKING:
    from flownb.engine.run.writing import WritingStep

QUICK_SECONDS = 100e-6  # a watched step that takes less is left to run fused
QUICK_TRIP_SECONDS = 2e-3  # the same, with the way to a process and back


class CannotRefresh(Exception):
    """A step's function is gone, or no longer fits. ``__cause__`` says how."""

    def __init__(self, step: Step) -> None:
        self.step = step


class Start(NamedTuple):
    """How a run begins, from the first step of each chain or from one port."""

    sends: list[Send]
    reached: set[str]
    writers: list[WritingStep]


class Plan:
    def __init__(self, graph: Graph, mode: Mode) -> None:
        self.graph = graph
        room = StackRoom()
        try:
            room.ensure(len(graph.steps))
            self.wiring = Wiring(graph, mode, room.ensure)
            self.legs = [] if mode.is_durable else fuse(self.wiring)
        finally:
            room.release()
        self.depth = room.steps  # delivery is calls within calls
        self.most_workers = max((loop.parallel for loop in self.wiring.loops.values()), default=1)
        self.quick = {
            graph.numbers[name]: (name, _quick_seconds(graph.steps[name]))
            for name in self.wiring.calls
        }
        steps, editing = graph.steps.values(), self.wiring.editing
        self.with_changing_arguments = [
            step for step in steps if step.role == "step" and has_changing_arguments(step.binding)
        ]
        self.edited_elsewhere = [  # the outermost loops whose items other steps may edit
            loop
            for loop in graph.outermost_loops
            if any(loop not in graph.enclosing(at) for at in editing)
        ]
        self.bare_steps = {name for name, call in self.wiring.calls.items() if call.is_bare}
        self.bare_steps.update(self.wiring.writers)
        self.only_adds_fields = only_adds_fields(graph, editing)
        self._starts: dict[tuple[str, str] | None, Start] = {}

    def start(self, entry: tuple[str, str] | None) -> Start:
        if entry not in self._starts:
            self._starts[entry] = self._start(entry)
        return self._starts[entry]

    def _start(self, entry: tuple[str, str] | None) -> Start:
        graph, wiring = self.graph, self.wiring
        if entry is None:
            firsts = list(graph.heads)
            sends = [wiring.receiver(name, _first_port(graph.steps[name])) for name in firsts]
        else:
            firsts, send = [entry[0], *graph.enclosing(entry[0])], wiring.receiver(*entry)
            for loop in firsts[1:]:  # a step inside loops gets its message as the one item of each
                send = _as_only_item(wiring.loops[loop], send)
            sends = [send]
        reached = {*firsts, *(name for first in firsts for name in graph.downstream(first))}
        return Start(sends, reached, [at for name, at in wiring.writers.items() if name in reached])


class Plans:
    """The plans of one graph. They are built again when a function or a setting has changed."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._bindings = [step.binding for step in graph.steps.values()]
        self._functions = [step for step in graph.steps.values() if step.binding.has_functions]
        self._revisions: list[int] | None = None
        self._plans: dict[tuple[bool, ...], Plan] = {}
        self.options: set[str] = set()  # those that any step has

    def refresh(self) -> None:
        """Look each function up again, before a run. Raises CannotRefresh."""
        for step in self._functions:
            try:
                step.binding.refresh()
            except Exception as error:
                raise CannotRefresh(step) from error
        if (revisions := [binding.revision for binding in self._bindings]) != self._revisions:
            self.options = {name for binding in self._bindings for name in binding.options}
            self._plans, self._revisions = {}, revisions

    def plan(self, *mode: bool) -> Plan:
        """For the fields of a Mode."""
        plans = self._plans
        return plans.get(mode) or plans.setdefault(mode, Plan(self.graph, Mode(*mode)))


def _quick_seconds(step: Step) -> float:
    options = step.binding.options
    seconds: float = QUICK_SECONDS * options.get("batch", 1)
    return max(seconds, QUICK_TRIP_SECONDS) if options.get("executor") == "process" else seconds


def _first_port(step: Step) -> str:
    return next((port.name for port in step.inputs if not port.is_system), "in")


def _as_only_item(loop: Loop, send: Send) -> Send:
    def enter(message: Any, at: ItemRun) -> None:
        for result in loop.run_one(send, message, at):
            leave(result, at)

    return enter
