"""Writes the steps at the start of a loop's body into the loop itself.

An item that only meets such steps then costs their calls and one count, with nothing allocated. At
anything else (an error, an Emit, a generator) it gets an ItemRun, and goes on through the same
wired steps as every other item. The steps after a collector, and after a bundled call, are written
the same way. Only numbered names go into the source, never anything of the user's.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Sequence
from time import monotonic, perf_counter
from types import FrameType
from typing import Any, Literal

from flownb.engine.calls.signals import DROP, STEERING
from flownb.engine.calls.work import unchanged
from flownb.engine.define.component import Switch
from flownb.engine.define.editing import only_reads_of_context
from flownb.engine.options.shaping import put_into, row_for
from flownb.engine.plan.wiring import Wiring, component_of
from flownb.engine.record.counts import Leg
from flownb.engine.record.results import is_exit, is_output
from flownb.engine.record.status import DROPPED, HELD, OK
from flownb.engine.run import unfusing
from flownb.engine.run.branches import Forking
from flownb.engine.run.bundles import BundledStep
from flownb.engine.run.item import ItemRun
from flownb.engine.run.step import QUICK_ITEMS, QUICK_SECONDS, Fused, WiredStep
from flownb.engine.values.copies import copies_for_branches
from flownb.graph.model import Wire
from flownb.identity.values import IMMUTABLE

# Each branch of a route has its own copy of what follows, and is indented one level more.
MAX_FUSED_STEPS, MAX_FUSED_SWITCHES = 1000, 64
MAX_STEPS_IN_BRANCH = 64
_FIXED_NAMES = {
    "__name__": __name__,
    "CALLS_USERS_CODE": True,
    "DROP": DROP,
    "STEERING": STEERING,
    "IMMUTABLE": IMMUTABLE,
    "ItemContext": unfusing.ItemContext,
    "ItemRun": ItemRun,
    "WorkersContext": unfusing.WorkersContext,
    "copies_for_branches": copies_for_branches,
    "holds": unfusing.holds,
    "monotonic": monotonic,
    "clock": perf_counter,
    "put_into": put_into,
    "row_for": row_for,
}
_PASSED, _TOOK = ("received", "finished", "sent"), ("received", "finished")
_BUNDLED_OPTIONS = {"executor", "timeout", "retry", "map", "schema", "into", "keep"}

_TIMING = "#t "  # starts a line that only the timed form of a function has

Lines = list[str]


def fuse(wiring: Wiring) -> list[Leg]:
    """Give the loops and collectors their fused code. Gives the legs that it counts by."""
    graph, legs = wiring.graph, list[Leg]()
    # Calls that may outlast the run must look, when they return, whether it is still there.
    leaves_its_thread = (
        wiring.mode.has_event_loop
        or bool(wiring.awaiting)
        or any("timeout" in at.binding.options and at.binding.splits for at in graph.steps.values())
    )
    has_timers = any(each.component.seconds is not None for each in wiring.collectors.values())
    after_groups = {step for name in wiring.collectors for step in graph.downstream(name)}
    for name, loop in wiring.loops.items():
        step, kind = wiring.steps[name], component_of(graph.steps[name])
        if "_control" not in step.outlets:
            is_parallel = kind.parallel > 1
            is_inner = graph.scopes[name] is not None or name in after_groups
            careful = leaves_its_thread or is_parallel or is_inner or bool(kind.budget)
            code = _Code(wiring, legs, name, "items", careful=careful)
            code.may_hold = not is_parallel and not has_timers
            code.is_parallel = is_parallel
            code.may_bundle = is_parallel and not wiring.awaiting
            loop.fused, loop.bundled = code.for_loop(step, kind.wraps_items), code.bundled
    for name, collector in wiring.collectors.items():
        step, scope = wiring.steps[name], graph.scopes[name]
        # The memo would answer none of these calls: a resume that makes them has redone a loop.
        feeders = [wire for wire in graph.wires if wire.target == name]
        from_loops = all(graph.scope_of_port(wire.source, wire.source_port) for wire in feeders)
        if from_loops and not has_timers:
            ports = [port.name for port in graph.steps[name].outputs if not port.is_system]
            collector.fused = {
                port: _Code(wiring, legs, scope, "group", careful=True).for_group(step, port)
                for port in ("", *ports)
            }
    return legs


class _Code:
    """One function: for a loop's items, for the results of a bundle, or for one group."""

    may_hold = False  # no other thread can send to a collector meanwhile
    may_bundle = False
    is_parallel = False  # and it has the loop's items as they start

    def __init__(
        self,
        wiring: Wiring,
        legs: list[Leg],
        scope: str | None,
        kind: Literal["items", "results", "group"],
        *,
        careful: bool,
    ) -> None:
        self._wiring, self._graph, self._legs, self._scope = wiring, wiring.graph, legs, scope
        self._kind, self._careful = kind, careful
        self._next = "return None" if kind == "group" else "continue"
        self._bound: list[Any] = []
        self._setup: Lines = []
        self._counted: set[int] = set()
        self._steps: list[int] = []
        self._calling: list[int] = []
        self._on_the_way: list[WiredStep] = []
        self._switches = 0
        self.bundled: list[BundledStep] = []

    def for_loop(self, loop: WiredStep, wraps_items: bool) -> Fused:
        sent = self._leg(loop, ("sent",), None)
        body = self._from_port(loop, "out", "m" if wraps_items else "item", sent)
        quick = f"quick[{loop.number}]"
        envelope = [f"    m = {self._local('loop.envelope')}(index, item)"] if wraps_items else []
        self._setup.append(f"{_TIMING}quick, last = run.tally.quick, clock()")
        return self._function(
            "feed, loop",
            "for index, item in feed:",
            f"    {_TIMING}took = -last + (last := clock())",
            f"    {_TIMING}{quick} = {quick} + 1 if took < {QUICK_SECONDS} else 0",
            f"    {_TIMING}if {quick} > {QUICK_ITEMS}: entry = index, item; break",
            "    if loop.attention: entry = index, item; break",
            *envelope,
            *_indent(body),
        )

    def for_group(self, collector: WiredStep, port: str) -> Fused:
        """In place of a loop it gets the collector, and in place of an item, the group."""
        if port in collector.outlets:
            body = self._from_port(collector, port, "m", self._leg(collector, ("sent",), None))
        else:
            body = self._end(DROPPED, self._leg(collector, ("dropped",), None))
        return self._function("loop, index, item, m, outputs", *body)

    def _function(self, parameters: str, *body: str) -> Fused:
        lines = ["run = loop.run; counts = run.tally.fused"]
        lines += ["stop = run.stop"] if any("stop." in line for line in body) else []
        if self._kind != "group":
            lines.append("status, outputs = loop.record.status, loop.record.outputs")
        lines += [f"{_TIMING}seconds = run.tally.seconds", "entry = None", *self._setup]
        if self._careful:
            lines += body
        else:  # it is sure to return, so it may count in local names: floats, which add quicker
            lines += [f"n{leg} = 0.0" for leg in self._counted]
            lines += ["try:", *_indent(list(body)), "finally:"]
            lines += [f"    counts[{leg}] += int(n{leg})" for leg in self._counted]
        lines.append("return entry")
        source, steps = "\n".join(_indent(_indent(lines))), frozenset(self._steps)

        def function(source: str) -> Any:
            return _compile(parameters, source, len(self._bound))(*self._bound)

        if not self._calling:
            return Fused(function(source), steps)
        timed = function(source.replace(_TIMING, ""))
        if self._kind != "items":
            return Fused(timed, steps)
        return Fused(function(source), steps, timed, self._calling)

    # Parts

    def _bind(self, value: Any) -> str:
        self._bound.append(value)
        return f"b{len(self._bound) - 1}"

    def _local(self, value: str) -> str:
        """A name for *value*, which is worked out once for each call of the function."""
        self._setup.append(f"v{len(self._setup)} = {value}")
        return f"v{len(self._setup) - 1}"

    def _leg(self, step: WiredStep, adds_to: tuple[str, ...], before: int | None) -> int:
        self._legs.append(Leg(step.number, adds_to, before))
        return len(self._legs) - 1

    def _count(self, leg: int) -> str:
        self._counted.add(leg)
        return f"counts[{leg}] += 1" if self._careful else f"n{leg} += 1.0"

    def _end(self, status: int, leg: int) -> Lines:
        if self._kind == "group":
            return [self._count(leg), f"return {status}"]
        return [f"status[index] = {status}", self._count(leg), "continue"]

    def _leave(self, leg: int, helper: Callable[..., None], step: WiredStep, *more: str) -> Lines:
        """Hand the item to a function of run/unfusing.py. Short code here keeps the loop quick."""
        leave = self._bind(functools.partial(helper, step, leg))
        return [f"{leave}(loop, index, item, {', '.join(more)})", self._next]

    def _timing(self, step: WiredStep, less: str = "") -> tuple[Lines, Lines, Lines]:
        """The lines for before a call that has no clock of its own, its error, and its return."""
        if not self._wiring.calls[step.name].own.may_block:
            return [], [], []
        self._calling.append(step.number)
        took = f"{_TIMING}t = clock() - t{less}; "
        wasted = f"{took}run.tally.wasted[{step.number}] += t"
        return [f"{_TIMING}t = clock()"], [wasted], [f"{took}seconds[{step.number}] += t"]

    def _attempt(
        self,
        statements: Lines,
        step: WiredStep,
        message: str,
        leg: int,
        *,
        timed: bool = False,
        if_it_fails: Sequence[str] = (),
    ) -> Lines:
        before, failed, returned = self._timing(step) if timed else ([], [], [])
        is_simple = self._kind != "group" and "error" not in step.outlets
        fail = unfusing.fail_item if is_simple else unfusing.fail_step
        return [
            *before,
            "try:",
            *_indent(statements),
            "except Exception as error:",
            *_indent([*failed, *if_it_fails, *self._leave(leg, fail, step, message, "error")]),
            *returned,
            *(["if stop.abandoned: return None"] if self._careful else []),
        ]

    # Steps. Each *leg* is the last that the message has been through.

    def _from_port(self, step: WiredStep, port: str, message: str, leg: int) -> Lines:
        lines = None
        if wire := self._only_wire(step, port):
            self._on_the_way.append(step)
            lines = self._along(wire, message, leg)
            self._on_the_way.pop()
        if lines:
            return lines
        at = "loop.item_run(index, item)" if self._kind == "group" else "ItemRun(loop, index, item)"
        return [
            self._count(leg),
            f"{at}.deliver({self._bind(step.outlets[port])}, {message})",
            self._next,
        ]

    def _only_wire(self, step: WiredStep, port: str) -> Wire | None:
        """The port's, if it has one, and a message just goes along it."""
        wires = self._graph.wires_from(step.name, port)
        is_bare = len(wires) == 1 and not (wires[0].options or step.binding.options.get("keep"))
        return wires[0] if is_bare else None

    def _enters(self, wire: Wire) -> bool:
        """Whether it goes to the first port of a step of this loop."""
        graph, name = self._graph, wire.target
        is_here = name in graph.steps and graph.scopes[name] == self._scope
        return is_here and wire.target_port == graph.steps[name].inputs[0].name

    def _plain_call(self, step: WiredStep, message: str, result: str) -> str:
        function = self._bind(self._wiring.calls[step.name].plain)
        return f"{result} = {function}({message})  # {step.number}"

    def _along(self, wire: Wire, message: str, leg: int) -> Lines | None:
        graph, wiring, name = self._graph, self._wiring, wire.target
        if is_exit(graph, wire):
            if graph.closes.get(name, self._scope) != self._scope or not is_output(graph, wire):
                return None
            return [f"outputs[index] = {message}", *self._end(OK, leg)]
        target = wiring.steps[name]
        has_room = len(self._steps) < min(MAX_FUSED_STEPS, 64 + len(graph.steps))
        if wire.target_port[0] == "_" or target in self._on_the_way or not has_room:
            return None
        if name in wiring.collectors or name in wiring.writers:
            return self._taken(target, wire.target_port, message, leg)
        if name in wiring.sieves:
            return self._sieved(target, message, leg)
        if name in wiring.forks and self._enters(wire):
            return self._forked(wiring.forks[name], message, leg)
        if name not in wiring.calls or not self._enters(wire):
            return None
        self._steps.append(target.number)
        return self._step(target, message, leg)

    def _taken(self, step: WiredStep, port: str, message: str, leg: int) -> Lines | None:
        graph, wiring = self._graph, self._wiring
        has_schema = any(each.schema is not None for each in graph.steps[step.name].inputs)
        if self._kind == "group" or step.binding.options or has_schema:
            return None
        scope = graph.scopes[step.name]
        if (collector := wiring.collectors.get(step.name)) is None:
            if scope != self._scope:
                return None
            taker = wiring.writers[step.name].taker
        else:
            # A loop in parallel around this one would send to the same collector, if it is outside.
            is_near = scope == self._scope or graph.scopes[str(self._scope)] is None
            if not (self.may_hold and is_near) or (collector.key and collector.key.needs_place):
                return None
            taker = collector.taker
        take = self._local(f"{self._bind(functools.partial(taker, port))}(loop)")
        attempt = self._attempt([f"{take}({message}, index, item)"], step, message, leg)
        return [*attempt, self._count(self._leg(step, _TOOK, leg)), "continue"]

    def _step(self, step: WiredStep, message: str, leg: int) -> Lines | None:
        built, options = self._wiring.calls[step.name], step.binding.options
        own, component = built.own, component_of(self._graph.steps[step.name])
        if isinstance(component, Switch):
            self._switches += 1
            is_simple = not (options or own.reads_place or self._wiring.awaiting)
            has_room = self._switches <= MAX_FUSED_SWITCHES
            return self._switch(step, component, message, leg) if is_simple and has_room else None
        if "out" not in step.outlets or not (own.work or own.contextual):
            return None
        if step.name in self._wiring.batchers:
            return self._batched(step, message, leg)
        result = f"m{len(self._steps)}"
        if built.plain is not None:
            call = [self._plain_call(step, message, result)]
        elif self._kind == "group":
            return None
        elif built.contextual and (names := self._read_of_context(step)) is not None:
            return self._step_that_reads_context(step, names, message, result, leg)
        elif own.emits or own.reads_place:
            return self._step_with_context(step, message, result, leg)
        elif self._can_bundle(step):
            return self._bundled(step, message, leg)
        else:
            ctx = self._local(f"WorkersContext(loop, {step.number})")
            call = [f"{ctx}.index = index; {ctx}.item = item"]
            call += [f"{result} = {self._bind(built.call)}({message}, {ctx})"]
        attempt = self._attempt(call, step, message, leg, timed=built.plain is not None)
        return attempt + self._result(step, message, result, leg)

    def _result(self, step: WiredStep, message: str, result: str, leg: int) -> Lines:
        steer = [
            f"if {result} is DROP:",
            *_indent(self._drop(step, leg)),
            *self._leave(leg, unfusing.conclude, step, message, result),
        ]
        onward = self._from_port(step, "out", result, self._leg(step, _PASSED, leg))
        return self._if_it_steers(result, steer) + onward

    def _if_it_steers(self, result: str, steer: Lines) -> Lines:
        if self._kind == "group":
            return [f"if type({result}) in STEERING:", *_indent(steer)]
        # Most steps give one type again and again, and that is quicker to look for.
        last = self._local("None")
        is_new = f"type({result}) is not {last} and ({last} := type({result})) in STEERING"
        return [f"if {is_new}:", f"    {last} = None", *_indent(steer)]

    def _read_of_context(self, step: WiredStep) -> frozenset[str] | None:
        is_on_a_cycle = step.name in self._graph.downstream(step.name)
        return None if is_on_a_cycle else only_reads_of_context(step.binding)

    def _step_that_reads_context(
        self, step: WiredStep, names: frozenset[str], message: str, result: str, leg: int
    ) -> Lines:
        ctx = self._local(new := f"WorkersContext(loop, {step.number})")
        function = self._bind(self._wiring.calls[step.name].contextual)
        call = [f"{ctx}.index = index", *[f"{ctx}.item = item"] * (names != {"index"})]
        call += [f"{result} = {function}({message}, {ctx})  # {step.number}"]
        renew = f"{ctx} = {new}"  # the error's frames keep the old one
        attempt = self._attempt(call, step, message, leg, timed=True, if_it_fails=[renew])
        return attempt + self._result(step, message, result, leg)

    def _step_with_context(
        self, step: WiredStep, message: str, result: str, leg: int
    ) -> Lines | None:
        built = self._wiring.calls[step.name]
        if step.binding.splits or step.name in self._graph.downstream(step.name):
            return None
        sender = self._bind(self._on_the_way[-1].name)
        call = self._bind(built.contextual or built.call)
        home, tools = self._local(f"loop, {self._bind(step)}, {sender}"), self._local("run.tools")
        before, failed, returned = (
            self._timing(step, " - ctx.downstream") if built.contextual else ([], [], [])
        )
        return [
            *before,
            f"ctx = ItemContext(); ctx.home = {home}; ctx.tools = {tools}",
            "ctx.index = index; ctx.item = item",
            "try:",
            f"    {result} = {call}({message}, ctx)  # {step.number}",
            "except BaseException as error:",  # what it emitted may have been deferred
            *_indent(failed),
            f"    {self._count(leg)}",
            f"    ctx.conclude({message}, None, error)",
            "    continue",
            *returned,
            f"if ctx.has_emitted or stop.requested or type({result}) in STEERING:",
            "    if stop.abandoned: return None",
            f"    {self._count(leg)}",
            f"    ctx.conclude({message}, {result})",
            "    continue",
            *self._from_port(step, "out", result, self._leg(step, _PASSED, leg)),
        ]

    def _switch(self, step: WiredStep, switch: Switch, message: str, leg: int) -> Lines:
        lines: Lines = []
        passed = self._leg(step, _PASSED, leg)
        for number, (test, port) in enumerate(switch.cases):
            verdict = f"v = {self._bind(test.function)}({message})  # {step.number}"
            plain_bool = "if v is not False and v is not True: v = holds(v, run.tools)"
            lines += self._attempt([verdict, plain_bool], step, message, leg, timed=True)
            onward = self._from_port(step, port, message, passed)
            if switch.otherwise is None and number == len(switch.cases) - 1:
                return [*lines, "if not v:", *_indent(self._drop(step, leg)), *onward]
            lines += ["if v:", *_indent(onward)]
        if switch.otherwise is None:
            return self._drop(step, leg)
        return lines + self._from_port(step, switch.otherwise, message, passed)

    def _drop(self, step: WiredStep, leg: int) -> Lines:
        return self._end(DROPPED, self._leg(step, (*_TOOK, "dropped"), leg))

    # Forks

    def _forked(self, forking: Forking, message: str, leg: int) -> Lines | None:
        fork, merge = forking.fork, forking.merge
        branches = [self._plain_branch(forking, port) for port in forking.names]
        is_simple = not (fork.binding.options or merge.binding.options or "error" in fork.outlets)
        if self._kind == "group" or not (is_simple and branches) or None in branches:
            return None
        self._steps.append(fork.number)
        owns = [f"o{len(self._steps)}_{place}" for place in range(len(branches))]
        copy = f"{_tuple(owns)} = copies_for_branches({message}, item, {len(owns)})"
        lines = [f"if type({message}) in IMMUTABLE: {' = '.join(owns)} = {message}", "else:"]
        lines += _indent(self._attempt([copy], fork, message, leg))
        leg, results = self._leg(fork, _TOOK, leg), list[str]()
        for steps in branches:
            message, leg = owns.pop(0), self._leg(fork, ("sent",), leg)
            so_far = self._bind(forking), _tuple(results), _tuple(owns)
            for step in steps or ():
                self._steps.append(step.number)
                result = f"m{len(self._steps)}"
                call = self._plain_call(step, message, result)
                lines += self._attempt([call], step, message, leg, timed=True)
                steer = self._leave(
                    leg, unfusing.conclude_in_branch, step, message, result, *so_far
                )
                lines += self._if_it_steers(result, steer)
                message, leg = result, self._leg(step, _PASSED, leg)
            results.append(message)
            leg = self._leg(merge, ("received",), leg)
        self._steps.append(merge.number)
        merged, fields = f"m{len(self._steps)}", zip(forking.names, results, strict=True)
        lines.append(f"{merged} = {{{', '.join(f'{self._bind(at)}: {m}' for at, m in fields)}}}")
        self._on_the_way.append(fork)
        lines += self._from_port(merge, "out", merged, self._leg(merge, ("finished", "sent"), leg))
        self._on_the_way.pop()
        return lines

    def _plain_branch(self, forking: Forking, port: str) -> list[WiredStep] | None:
        """Its steps, if they are plain calls in one line to the merge."""
        steps, step = list[WiredStep](), forking.fork
        while (wire := self._only_wire(step, port)) and len(steps) < MAX_STEPS_IN_BRANCH:
            if not self._enters(wire):
                return None
            step, port = self._wiring.steps[wire.target], "out"
            if step is forking.merge:
                return steps
            built = self._wiring.calls.get(step.name)
            if built is None or built.plain is None or "error" in step.outlets:
                return None
            steps.append(step)
        return None

    # Steps that hold a message and let it go on alone

    def _sieved(self, step: WiredStep, message: str, leg: int) -> Lines | None:
        sieve = self._wiring.sieves[step.name]
        is_plain = not (step.binding.options or (sieve.key and sieve.key.needs_place))
        if not (self.may_hold and sieve.is_alone and is_plain):
            return None
        test = self._local(f"{self._bind(sieve.tester)}(loop)")
        return [
            *self._attempt([f"v = {test}({message}, index)"], step, message, leg),
            "if not v:",
            *_indent(self._drop(step, leg)),
            *self._from_port(step, "out", message, self._leg(step, _PASSED, leg)),
        ]

    def _batched(self, step: WiredStep, message: str, leg: int) -> Lines | None:
        batcher, built = self._wiring.batchers[step.name], self._wiring.calls[step.name]
        if not batcher.is_alone or batcher.remembered or not built.prepare:
            return None
        if not self.may_hold:
            return self._batched_in_turn(step, message, leg) if self.is_parallel else None
        batcher.fused = batcher.fused or self._for_results(step, self._leg(step, (), None))
        holder = self._local(f"{self._bind(batcher.running_in)}(loop)")
        waiting, size = self._local(f"{holder}.waiting"), self._bind(step.binding.options["batch"])
        wait = f"{waiting}.append({self._entry(step, message)})"
        return [
            *self._attempt([wait], step, message, leg),
            f"status[index] = {HELD}",
            self._count(self._leg(step, ("received",), leg)),
            f"if len({waiting}) >= {size}: {holder}.send_waiting()",
            "continue",
        ]

    def _batched_in_turn(self, step: WiredStep, message: str, leg: int) -> Lines:
        batcher, onward = self._wiring.batchers[step.name], self._only_wire(step, "out")
        # Steps after it would need their own workers, and the order of its results.
        if onward and is_exit(self._graph, onward) and "error" not in step.outlets:
            batcher.fused = batcher.fused or self._for_results(step, self._leg(step, (), None))
        holder = self._local(f"{self._bind(batcher.running_in)}(loop)")
        return [
            *self._attempt([f"v = {self._entry(step, message)}"], step, message, leg),
            self._count(self._leg(step, ("received",), leg)),
            f"{holder}.receive_in_turn(v)",
            "continue",
        ]

    def _entry(self, step: WiredStep, message: str) -> str:
        prepare, into = self._wiring.calls[step.name].prepare, step.binding.options.get("into")
        row = f"row_for({self._bind(into)}, {message})" if into else "None"
        given = message if prepare is unchanged else f"{self._bind(prepare)}({message})"
        return f"(index, item, {message}, {row}, {given})"

    def _for_results(self, step: WiredStep, leg: int) -> Fused:
        """The function that takes entries on, each with the result of its call."""
        after = _Code(self._wiring, self._legs, self._scope, "results", careful=True)
        after.may_hold, after.may_bundle = self.may_hold, self.may_bundle
        after.bundled, after._steps, after._on_the_way = self.bundled, self._steps, self._on_the_way
        into = step.binding.options.get("into")
        put = f"result = put_into(row, {after._bind(into)}, result, run.tally.fields_put)"
        return after._function(
            "feed, loop, gives_up",
            "for (index, item, m, row, _), result in feed:",
            "    if loop.attention and (stop.abandoned or gives_up()): return None",
            *_indent(after._attempt([put], step, "m", leg) if into else []),
            *_indent(after._result(step, "m", "result", leg)),
        )

    # Calls in processes

    def _can_bundle(self, step: WiredStep) -> bool:
        built, options = self._wiring.calls[step.name], step.binding.options
        in_process = options.get("executor") == "process" and options.keys() <= _BUNDLED_OPTIONS
        is_plain = built.prepare is not None and bool(built.own.work and built.own.work.plain())
        return self.may_bundle and in_process and is_plain

    def _bundled(self, step: WiredStep, message: str, leg: int) -> Lines:
        built, place = self._wiring.calls[step.name], len(self.bundled)
        self.bundled.append(None)  # type: ignore[arg-type]  # those after it come later in the list
        go_on = self._for_results(step, leg)
        self.bundled[place] = BundledStep(
            functools.partial(unfusing.call_each, built.elsewhere, step.number),
            go_on.run,
            functools.partial(unfusing.go_on_from_call, step, built.one_try, leg),
            is_first=len(self._on_the_way) == 1,
        )
        queue = self._local(f"loop.bundles.queues[{place}]")
        waiting = self._local(f"{queue}.waiting")
        wait = f"{waiting}.append({self._entry(step, message)})"
        return [
            *self._attempt([wait], step, message, leg),
            f"if len({waiting}) >= {queue}.size or monotonic() > {queue}.due: {queue}.send()",
            "continue",
        ]


def _tuple(names: Sequence[str]) -> str:
    return f"({''.join(f'{name}, ' for name in names)})"


def _indent(lines: Lines) -> Lines:
    return [f"    {line}" for line in lines]


@functools.lru_cache(maxsize=128)
def _compile(parameters: str, body: str, bound: int) -> Callable[..., Any]:
    names = ", ".join(f"b{number}" for number in range(bound))
    source = f"def make({names}):\n    def fused({parameters}):\n{body}\n    return fused"
    namespace: dict[str, Any] = dict(_FIXED_NAMES)
    calls = (re.search(r"  # (\d+)$", line) for line in source.splitlines())
    step_at = {number: int(call[1]) for number, call in enumerate(calls, 1) if call}

    def counts_in(frame: FrameType) -> Any:
        """For ``flownb.count``."""
        step = step_at.get(frame.f_lineno)
        return None if step is None else frame.f_locals["run"].tally.counted[step]

    namespace["counts_in"] = counts_in
    exec(compile(source, "<flownb loop>", "exec"), namespace)
    return namespace["make"]  # type: ignore[no-any-return]
