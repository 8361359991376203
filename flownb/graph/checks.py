"""What must hold of triggers, joins, forks and merges."""

from __future__ import annotations

import heapq
from collections.abc import Sequence

from flownb.graph.model import Step
from flownb.graph.scopes import GraphFault, Scopes


def message_inputs(step: Step) -> list[str]:
    return [port.name for port in step.inputs if not port.is_system]


def flowing_outputs(step: Step) -> list[str]:
    return [port.name for port in step.ports if port.flows_on]


def check_steps(scopes: Scopes, heads: Sequence[str]) -> None:
    starts = set(heads)
    for name, step in scopes.steps.items():
        feeders = scopes.feeders[name]
        if step.role == "trigger" and (feeders or name not in starts):
            reason = f"{name} is a trigger, so it heads a chain. Put it first, or after ---"
            raise GraphFault(reason, name)
        if step.role == "fork" and not flowing_outputs(step):
            reason = f"{name} has no branches. Indent a block for each under it, such as .left:"
            raise GraphFault(reason, name)
        if step.role == "holder" and len(inputs := message_inputs(step)) > 1:
            fed = {wire.target_port for wire in feeders}
            for port in inputs:
                if port not in fed:
                    reason = f"nothing feeds {name}.{port}. Add a wire line: STEP -> {name}.{port}"
                    raise GraphFault(reason, name)


def pair_merges(scopes: Scopes) -> dict[str, str]:
    """Each merge's fork."""
    merges = [name for name in scopes.order if scopes.steps[name].role == "merge"]
    rank = {name: position for position, name in enumerate(scopes.order)}
    forks: dict[str, str] = {}
    closed: set[str] = set()
    for merge in merges:
        forks[merge] = _find_fork(merge, scopes, rank, forks, closed)
        closed.add(forks[merge])
    return forks


def _find_fork(
    merge: str, scopes: Scopes, rank: dict[str, int], forks: dict[str, str], closed: set[str]
) -> str:
    """Walk upstream, nearest first, stepping over the loops and the forks that are closed."""
    for wire in scopes.feeders[merge]:
        if rank[wire.source] >= rank[merge]:
            raise GraphFault(f"{merge} takes only what comes down the branches of its fork", wire)
    ports_used: dict[str, set[str]] = {}
    frontier = [-rank[merge]]
    holder = None
    fault = (
        f"{merge} needs a fork before it, in the same loop. Blocks of route rejoin by themselves."
    )
    while frontier:
        name = scopes.order[-heapq.heappop(frontier)]
        step, is_beside = scopes.steps[name], scopes.of[name] == scopes.of[merge]
        if is_beside and step.holds_messages:
            holder = name
        if is_beside and step.role == "fork" and name not in closed:
            missing = [port for port in flowing_outputs(step) if port not in ports_used[name]]
            if not missing:
                _check_branches(merge, name, holder, is_only_way=not frontier)
                return name
            fault = (
                f"the branch .{missing[0]} of {name} never reaches {merge}, so nothing can merge"
            )
        opener = forks.get(name) or scopes.closes.get(name)
        feeders = [(wire.source, wire.source_port) for wire in scopes.feeders[name]]
        for source, port in [(opener, "")] if opener else feeders:
            if rank[source] < rank[name]:
                if source not in ports_used:
                    heapq.heappush(frontier, -rank[source])
                ports_used.setdefault(source, set()).add(port)
    raise GraphFault(fault, merge)


def _check_branches(merge: str, fork: str, holder: str | None, *, is_only_way: bool) -> None:
    if not is_only_way:
        raise GraphFault(
            f"{merge} closes {fork}, but messages also reach it by a way that is no branch of "
            f"{fork}. Give {fork} a merge of its own.",
            merge,
        )
    if holder:
        raise GraphFault(
            f"{holder} holds messages back, so the branches of {fork} could never merge. "
            f"Put it before {fork} or after {merge}.",
            holder,
        )
