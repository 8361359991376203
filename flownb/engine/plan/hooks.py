"""Fills the places that a plan leaves open, with what one run's plugins do there."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from flownb.engine.calls.context import Call
from flownb.engine.plan.wiring import Wiring
from flownb.engine.run.item import ItemRun
from flownb.engine.run.plugin import Journal, Plugin
from flownb.engine.run.state import Hooks
from flownb.graph.model import Step


def attach(
    plugins: Sequence[Plugin],
    journal: Journal | None,
    wiring: Wiring,
    reached: set[str],
    top: ItemRun,
) -> None:
    """Only the steps that the run can have *reached* are asked about."""
    run, steps = top.loop.run, wiring.graph.steps
    hooks = run.hooks = Hooks(group_formed=[plugin.group_formed for plugin in plugins])
    hooks.see_each_hop = any(plugin.watches_hops for plugin in plugins)
    names = list(steps)

    def listener(event: str, step: int, at: Any, details: dict[str, Any]) -> None:
        for plugin in plugins:
            plugin.event(event, names[step], at, details)

    run.tools.listener = listener
    if journal is not None:
        journal.begin(top)
        hooks.delivered, hooks.released = journal.delivered, journal.released
        hooks.claim = journal.claim
        hooks.source, hooks.meet, hooks.feed = journal.source, journal.meet, journal.feed
        for (name, port), (call, emits) in wiring.to_store.items():
            if name in reached:
                hooks.stored[name, port] = journal.wrap_work(steps[name], call, emits)
    for name, port in list(wiring.to_place):
        if name in reached:
            hooks.placed[name, port] = _placed(plugins, steps[name], port)
    for (name, port), receive in wiring.hops.items():
        if name in reached:
            for plugin in plugins:
                for option in steps[name].binding.options.keys() & {"cache", "once"}:
                    if memory := plugin.memory(option, steps[name], port):
                        run.tools.memories[option, name, port] = memory
                receive = plugin.wrap_hop(steps[name], receive)
            hooks.hops[name, port] = receive


def _placed(plugins: Sequence[Plugin], step: Step, port: str) -> Call:
    for plugin in plugins:
        if call := plugin.place(step, port):
            return call
    raise LookupError(f"nothing in this run can reach the module of {step.name}")
