"""Orders and cycles of a directed graph, without recursion and in linear time."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

Node = TypeVar("Node")


def upstream_first(starts: Iterable[Node], links: Mapping[Node, Sequence[Node]]) -> list[Node]:
    """All that *starts* reach, each after whatever leads to it other than round a cycle."""
    seen = set()
    finished = []
    for start in starts:
        if start in seen:
            continue
        seen.add(start)
        path = [(start, reversed(links[start]))]
        while path:
            for following in path[-1][1]:
                if following not in seen:
                    seen.add(following)
                    path.append((following, reversed(links[following])))
                    break
            else:
                finished.append(path.pop()[0])
    return finished[::-1]


def cycle_groups(links: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """A label for each node. Two nodes share one exactly when each leads to the other."""
    backwards: dict[str, list[str]] = {node: [] for node in links}
    for node, targets in links.items():
        for target in targets:
            backwards[target].append(node)
    groups: dict[str, str] = {}
    for leader in upstream_first(links, links):
        pending = [leader]
        while pending:
            node = pending.pop()
            if node not in groups:
                groups[node] = leader
                pending += backwards[node]
    return groups
