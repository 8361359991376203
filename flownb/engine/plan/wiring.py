"""Turns the graph's wires into calls. Sending on a port is calling its outlet."""

from __future__ import annotations

import functools
import typing
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from flownb.engine.calls.context import Call, Context
from flownb.engine.calls.signals import NOTHING
from flownb.engine.calls.validation import validator_for
from flownb.engine.calls.work import passing_failures_up, unchanged
from flownb.engine.define.binding import ComponentBinding
from flownb.engine.define.collector import Collector, Sieve
from flownb.engine.define.component import Looping, Structural, Writer
from flownb.engine.define.editing import editing_steps
from flownb.engine.options.shaping import map_of, read_sampled
from flownb.engine.plan.calls import StepCall, build_call, is_async
from flownb.engine.plan.messages import gets_one_message
from flownb.engine.record.results import is_exit, is_output
from flownb.engine.run import wires
from flownb.engine.run.batching import BatchingStep
from flownb.engine.run.branches import Forking, into_merge, to_each
from flownb.engine.run.collecting import CollectingStep
from flownb.engine.run.groups import crossing
from flownb.engine.run.item import ItemRun, Send, leave
from flownb.engine.run.loop import Loop
from flownb.engine.run.sieving import SievingStep
from flownb.engine.run.state import InPort
from flownb.engine.run.step import WiredStep
from flownb.engine.sources.base import Reading
from flownb.engine.values.models import is_model_instance
from flownb.graph.model import CONTROL_PORT, Graph, Step, Wire

if TYPE_CHECKING:
    from flownb.engine.run.writing import WritingStep


class Mode(NamedTuple):
    """What sets a run apart enough to need a plan of its own."""

    has_plugins: bool = False
    is_durable: bool = False
    has_event_loop: bool = False  # the caller's, so the run is on a thread that may be left behind
    is_watched: bool = False


class Wiring:
    """Compiles every step, downstream ones first. *make_room* deepens the stack by some steps."""

    def __init__(self, graph: Graph, mode: Mode, make_room: Callable[[int], None]) -> None:
        self.graph, self.mode, self._make_room = graph, mode, make_room
        self.steps = {
            name: WiredStep(step, graph.numbers[name]) for name, step in graph.steps.items()
        }
        self.awaiting = {name for name, step in graph.steps.items() if is_async(step.binding)}
        self._writer_names = [
            name for name, step in graph.steps.items() if isinstance(component_of(step), Writer)
        ]
        self.editing = editing_steps(graph)
        self.calls: dict[str, StepCall] = {}  # for the first in-port
        self.loops: dict[str, Loop] = {}
        self.collectors: dict[str, CollectingStep] = {}
        self.forks: dict[str, Forking] = {}  # those that have a merge
        self.batchers: dict[str, BatchingStep] = {}
        self.sieves: dict[str, SievingStep] = {}
        self.writers: dict[str, WritingStep] = {}
        # What each run's plugins wrap, or must provide.
        self.hops: dict[InPort, Send] = {}
        self.to_store: dict[InPort, tuple[Call, bool]] = {}  # and whether it emits
        self.to_place: list[InPort] = []
        self._receivers: dict[str, Mapping[str, Send]] = {}
        self._under_way: list[str] = []
        for name in (*graph.heads, *graph.steps):
            self._receivers_of(name)

    def receiver(self, step: str, port: str) -> Send:
        return self._system_port(step, port) if port[0] == "_" else self._receivers_of(step)[port]

    def remembers(self, step: str) -> bool:
        """Steps outside loops are remembered, unless they only stream to a file."""
        if self.graph.scopes[step] is not None or self.mode.is_durable:
            return False
        graph = self.graph
        if not self._writer_names or not any(
            graph.steps[at].splits and graph.scopes[at] is None
            for at in (step, *graph.upstream(step))
        ):
            return True
        after = graph.downstream(step)
        return after.isdisjoint(self._writer_names) or not after.isdisjoint(self.graph.loops)

    def _receivers_of(self, name: str) -> Mapping[str, Send]:
        if name not in self._receivers:
            self._under_way.append(name)
            self._receivers[name] = self._compile(self.graph.steps[name])
            self._under_way.pop()
        return self._receivers[name]

    def _compile(self, step: Step) -> Mapping[str, Send]:
        wired = self.steps[step.name]
        for port in step.outputs:
            if port.flows_on or self.graph.wires_from(step.name, port.name):
                wired.outlets[port.name] = self._outlet(wired, port.name)
        ports = [port.name for port in step.inputs if not port.is_system] or ["in"]
        if isinstance(component_of(step), Structural):
            work = self._structure(step, wired)
            receivers = {port: _checking(step, wired, port, work(port)) for port in ports}
        else:
            receivers = {port: self._calling(step, wired, port) for port in ports}
        if not self.mode.has_plugins:
            return receivers
        self.hops |= {(step.name, port): receive for port, receive in receivers.items()}
        return {port: functools.partial(_hop, (step.name, port)) for port in ports}

    # Steps that call something

    def _calling(self, step: Step, wired: WiredStep, port: str) -> Send:
        place, edits = (step.name, port), step.name in self.editing

        def stored(call: Call, emits: bool) -> Call:
            self.to_store[place] = call, emits
            return lambda message, ctx: _item_of(ctx).loop.run.hooks.stored[place](message, ctx)

        def remembered(call: Call, emits: bool) -> Call:
            def through_memo(message: Any, ctx: Context) -> Any:
                at = _item_of(ctx)
                return at.loop.run.memo.call(step.name, at.path, call, emits, edits, message, ctx)

            return through_memo

        remember = stored if self.mode.is_durable else self.remembers(step.name) and remembered
        is_outside_the_memo = self.mode.is_durable and self.graph.scopes[step.name] is None
        built = build_call(
            step,
            port,
            among_async=bool(self.awaiting),
            placed=self._placed(place) if "module" in step.binding.options else None,
            remember=remember or None,
            undoes=is_outside_the_memo or bool(self.graph.wires_from(step.name, "error")),
        )
        self.calls.setdefault(step.name, built)
        if built.whole_and_half is not None:
            graph, name = self.graph, step.name
            self.batchers[name] = BatchingStep(
                wired,
                built.call,
                None if self.mode.is_watched else built.prepare,
                built.remembered,
                *built.whole_and_half,
                is_alone=gets_one_message(graph, name),
                has_work_after_it=any(
                    graph.steps[at].role == "step" and graph.scopes[name] in [*graph.enclosing(at)]
                    for at in graph.downstream(name)
                ),
            )
            return self.batchers[name].receive
        if remember is remembered and built.prepare is unchanged and not edits:
            return wired.receiver(built.call, built.plain, remembers=True)
        return wired.receiver(built.call, None if remember else built.plain)

    def _placed(self, place: InPort) -> Call:
        self.to_place.append(place)
        return lambda message, ctx: _item_of(ctx).loop.run.hooks.placed[place](message, ctx)

    def _system_port(self, name: str, port: str) -> Send:
        binding = self.graph.steps[name].binding
        if "module" in binding.options:
            return self.steps[name].receiver(self._placed((name, port)))

        def take(message: Any, ctx: Context) -> Any:
            if not isinstance(binding, ComponentBinding):
                raise LookupError(f"{name} is not a component, so it has no {port} port")
            if port == CONTROL_PORT:
                binding.component.on_control(ctx, message)
            elif isinstance(message, Mapping) or is_model_instance(message):
                binding.configure(message)
            else:
                raise TypeError(f"settings are a dict, not a {type(message).__name__}")
            return NOTHING

        return self.steps[name].receiver(passing_failures_up(take))

    # Steps that the engine runs itself

    def _structure(self, step: Step, wired: WiredStep) -> Callable[[str], Send]:
        """Gives the way in for each port."""
        graph, name, component = self.graph, step.name, component_of(step)
        if isinstance(component, Collector):
            check = _check_of_next_step(graph, step)
            self.collectors[name] = CollectingStep(wired, component, graph.scopes[name], check)
            return self.collectors[name].receiver
        if isinstance(component, Looping):
            self.loops[name] = self._loop(wired, component)
            receive: Send = self.loops[name].run
        elif isinstance(component, Sieve):
            is_alone = gets_one_message(graph, name)
            self.sieves[name] = SievingStep(wired, component, graph.scopes[name], is_alone=is_alone)
            receive = self.sieves[name].receive
        elif isinstance(component, Writer):
            from flownb.engine.run.writing import WritingStep

            self.writers[name] = WritingStep(wired, component, spreads=_gets_lists(graph, step))
            receive = self.writers[name].receive
        elif step.role == "fork":
            receive = self._fork(step, wired)
        elif step.role == "merge":
            receive = into_merge(wired, graph.scopes[name])
        else:
            receive = _passing_on(wired)
        return lambda _: receive

    def _loop(self, wired: WiredStep, kind: Looping) -> Loop:
        graph, name = self.graph, wired.name
        after = graph.downstream(name)
        reading = Reading(
            kind.lazy.text if kind.lazy else "",
            None,
            keeps_inputs=not any(name in graph.enclosing(end) for end in self._writer_names),
            inner=graph.scopes[name] is not None,
            may_edit=not self.editing.isdisjoint({name, *after}),
        )
        inside = {step for step in after if name in graph.enclosing(step)}
        beyond = {target for step in (name, *inside) for target in graph.followers[step]}
        loop = Loop(
            wired,
            kind,
            reading,
            awaits=not self.awaiting.isdisjoint(inside),
            feeds_groups=any(graph.steps[step].holds_messages for step in beyond),
        )
        loop.sieves = [
            sieve
            for step, sieve in self.sieves.items()
            if step in beyond and sieve.loop in (name, None, *graph.enclosing(name))
        ]
        if graph.wires_from(name, "done") or "keep" in wired.binding.options:
            loop.done = wired.outlets.get("done")
        if (collect := graph.closers.get(name)) is not None:
            loop.collect, loop.collect_number = self._way_in(collect, "in"), graph.numbers[collect]
            loop.results_may_be_edited = not self.editing.isdisjoint(graph.downstream(collect))
        return loop

    def _fork(self, step: Step, wired: WiredStep) -> Send:
        branches = {
            port.name: wired.outlets[port.name] for port in step.outputs if not port.is_system
        }
        if (merge := self.graph.closers.get(step.name)) is None:
            return to_each(wired, list(branches.values()), counts=True)
        self.forks[step.name] = Forking(wired, branches, self.steps[merge])
        return self.forks[step.name].receive

    # Wires

    def _outlet(self, wired: WiredStep, port: str) -> Send:
        graph, name = self.graph, wired.name
        sends = [self._wire(wired, wire) for wire in graph.wires_from(name, port)]
        if len(sends) > 1:
            outlet = to_each(wired, sends)
        elif sends:
            outlet = sends[0]
        else:
            # Only the last chain's end gives the flow's value, but work that ends another is done.
            at_top = graph.scope_of_port(name, port) is None
            is_last = not any(graph.wires_from(name, at.name) for at in graph.steps[name].outputs)
            outlet = wires.dead_end if at_top and is_last else wires.unwired
        return wires.keeping(outlet, name, port) if wired.binding.options.get("keep") else outlet

    def _wire(self, wired: WiredStep, wire: Wire) -> Send:
        graph = self.graph
        scope = graph.scope_of_port(wire.source, wire.source_port)
        if is_exit(graph, wire):
            send: Send = leave if is_output(graph, wire) else wires.dead_end
            leads_to = graph.closes.get(wire.target, scope)
        else:
            send = self._into_step(wired, wire)
            finds_its_own_scope = graph.steps[wire.target].role in ("holder", "merge")
            leads_to = scope if finds_its_own_scope else graph.scopes[wire.target]
        if leads_to != scope:
            send = crossing(send, wired, leads_to)
        if "map" in wire.options:
            send = wires.mapped(send, wire.options["map"], wire.id)
        elif self.mode.is_watched:
            send = wires.watched(send, wire.id)
        if "retry" in wire.options:
            send = wires.retried(send, wire.options["retry"], self.steps.get(wire.target, wired))
        return send

    def _into_step(self, wired: WiredStep, wire: Wire) -> Send:
        target, goes_back = wire.target, wire.target in self._under_way
        send = self._way_in(target, wire.target_port)
        is_system = wire.target_port[0] == "_"
        if goes_back and not is_system:
            steps = self._under_way[self._under_way.index(target) :]
            self._make_room(wires.MAX_CYCLE_DEPTH * len(steps))
            send = wires.round_a_cycle(send, wired, " -> ".join([*steps, target]))
        may_ask_who_sent = target in self.calls and self.calls[target].own.emits
        return (
            wires.from_step(send, wired.name)
            if goes_back or is_system or may_ask_who_sent
            else send
        )

    def _way_in(self, step: str, port: str) -> Send:
        if step not in self._under_way:
            self._receivers_of(step)
        elif port[0] != "_":
            receivers = self._receivers
            return lambda message, at: receivers[step][port](message, at)
        return self.receiver(step, port)


def component_of(step: Step) -> Any:
    return step.binding.component if isinstance(step.binding, ComponentBinding) else None


def _item_of(ctx: Context) -> ItemRun:
    return ctx.at  # type: ignore[return-value]


def _hop(place: InPort, message: Any, at: ItemRun) -> Any:
    return at.loop.run.hooks.hops[place](message, at)


def _passing_on(wired: WiredStep) -> Send:
    number, out = wired.number, wired.outlets["out"]

    def pass_on(message: Any, at: ItemRun) -> Any:
        tally = at.loop.run.tally
        tally.received[number] += 1
        tally.passed[number] += 1
        return out(message, at)

    return pass_on


def _checking(step: Step, wired: WiredStep, port: str, receive: Send) -> Send:
    """Applies the ``map=`` and the schemas of a step that calls nothing."""
    options = step.binding.options
    schema = next((each.schema for each in step.inputs if each.name == port), None)
    reader = options.get("map")
    checks = [options["schema"].check] if "schema" in options else []
    checks += [validator_for(schema).check] if schema is not None else []

    def enter(message: Any, at: ItemRun) -> Any:
        try:
            prepared = message
            if reader is not None:
                prepared = read_sampled(reader, message, at, at.loop.run.tools, map_of(step.name))
            for check in checks:
                prepared = check(prepared)
        except Exception as error:
            at.loop.run.tally.received[wired.number] += 1
            return wired.fail(error, message, at)
        return receive(prepared, at)

    return enter if reader or checks else receive


def _sends_lists(step: Step) -> bool:
    """Whether it is a collector whose groups are the lists of their messages, as a batch's are."""
    component = component_of(step)
    return isinstance(component, Collector) and type(component).combine is Collector.combine


def _check_of_next_step(graph: Graph, step: Step) -> Callable[[Any], Any] | None:
    """Validates one element of the ``list[Model]`` that the next step takes, if it takes one."""
    onward = graph.wires_from(step.name, "out")
    if not _sends_lists(step) or "schema" in step.binding.options or len(onward) != 1:
        return None
    target = graph.steps.get(onward[0].target)
    if target is None or "map" in onward[0].options or "map" in target.binding.options:
        return None
    ports = [port for port in target.binding.ports if port.direction == "in"]
    schema = next((port.schema for port in ports if port.name == onward[0].target_port), None)
    if typing.get_origin(schema) is not list or not typing.get_args(schema):
        return None
    return validator_for(typing.get_args(schema)[0]).check


def _gets_lists(graph: Graph, step: Step) -> bool:
    """Straight after a batch, or the collect of an outermost loop, a message is many records."""
    feeders = [wire for wire in graph.wires if wire.target == step.name]

    def gathers(source: Step) -> bool:
        return _sends_lists(source) or (source.role == "collect" and not graph.scopes[source.name])

    plain = "map" not in step.binding.options and not any(wire.options for wire in feeders)
    return plain and bool(feeders) and all(gathers(graph.steps[wire.source]) for wire in feeders)
