"""Left to right: puts a scope's blocks in columns, and wraps the columns into bands."""

from __future__ import annotations

import math
from collections import Counter
from itertools import accumulate, pairwise

from flownb.canvas.layout.blocks import Block, Column, Link, links_by_source
from flownb.graph.walks import upstream_first

PADDING = 20  # inside an outline, and round the page
_GAP, _WIDE_GAP, _FRAME_GAP = 34, 48, 22
_BAND_COST = 4  # in wires cut


def make_columns(blocks: list[Block], links: list[Link]) -> list[Column]:
    """Each block goes one column after the last that feeds it, cycles apart."""
    leaving = links_by_source(blocks, links)
    framed = any(block.kind in ("entry", "exit") for block in blocks)
    columns: list[Column] = []
    for chain in [blocks] if framed else _separate_chains(blocks, links):
        _rank(chain, leaving, first=len(columns))
        columns += [Column() for _ in range(len(columns), max(b.column for b in chain) + 1)]
        columns[-1].ends_chain = True
    for block in blocks:
        column = columns[block.column]
        column.blocks.append(block)
        column.width = max(column.width, block.width)
    _size_gaps(columns, links)
    _price_cuts(columns, links)
    return columns


def _separate_chains(blocks: list[Block], links: list[Link]) -> list[list[Block]]:
    group = {block: [block] for block in blocks}
    for link in links:
        small, large = sorted((group[link.source], group[link.target]), key=len)
        if small is not large:
            large += small
            group.update(dict.fromkeys(small, large))
    chains: dict[int, list[Block]] = {}
    for block in blocks:
        chains.setdefault(id(group[block]), []).append(block)
    return list(chains.values())


def _rank(blocks: list[Block], leaving: dict[Block, list[Link]], first: int) -> None:
    after_entries = first + any(block.kind == "entry" for block in blocks)
    for block in blocks:
        block.column = first if block.kind == "entry" else after_entries
    ranked = set()
    # Reversed, as the walk starts with the last, and its order decides where a cycle is cut.
    targets = {block: [link.target for link in reversed(leaving[block])] for block in blocks}
    for block in upstream_first(blocks, targets):
        ranked.add(block)
        for link in leaving[block]:
            if link.target not in ranked:
                link.target.column = max(link.target.column, block.column + 1)
    last = max(block.column for block in blocks if block.kind != "exit")
    for block in blocks:
        if block.kind == "exit":
            block.column = last + 1


def _size_gaps(columns: list[Column], links: list[Link]) -> None:
    wires = [k for k in links if k.is_drawn_wire and k.source.column < k.target.column]
    fan_out = Counter(link.source for link in wires if link.kind == "wire")
    fan_in = Counter(link.target for link in wires)
    curved = {block.column for block, count in fan_out.items() if count > 1}
    curved |= {block.column - 1 for block, count in fan_in.items() if count > 1}
    curved |= {link.target.column - 1 for link in wires if link.marked or _is_long(link)}
    for index, (column, following) in enumerate(pairwise(columns)):
        crowded = len(column.blocks) > 1 or len(following.blocks) > 1
        at_edge = column.is_entry or following.is_exit
        if index in curved or (at_edge and crowded):
            column.gap = _WIDE_GAP
        elif at_edge:
            column.gap = PADDING
        elif not crowded and "frame" in (column.blocks[0].kind, following.blocks[0].kind):
            column.gap = _FRAME_GAP
        else:
            column.gap = _GAP


def _is_long(link: Link) -> bool:
    return link.target.column > link.source.column + 1


def _price_cuts(columns: list[Column], links: list[Link]) -> None:
    starts: dict[tuple[Block, float], int] = {}  # wires to one port wrap as one
    for link in links:
        start, port = link.source.column, (link.target, link.target_y)
        if link.kind == "order":
            columns[start].cut_cost += 1  # a body is best read between its loop and its collect
        elif link.is_drawn_wire and start < link.target.column:
            starts[port] = min(start, starts.get(port, start))
    change = [0] * len(columns)
    for (target, _), start in starts.items():
        change[start] += 1
        change[target.column] -= 1
    for column, crossing in zip(columns, accumulate(change), strict=True):
        column.cut_cost += crossing


def wrap(columns: list[Column], room: float) -> list[range]:
    """The columns of each band: few bands, cut where few wires cross, the first ones fullest."""
    count = len(columns)
    best = [(math.inf, count)] * count + [(0.0, count)]
    for start in reversed(range(count)):
        width, filled = 0.0, False
        for end in range(start, count):
            column = columns[end]
            width += column.width
            if width > room and filled and not column.is_exit:
                break
            filled = filled or not column.is_entry
            if column.ends_chain or (filled and not columns[end + 1].is_exit):
                slack = 0 if column.ends_chain else 2 * max(0, 1 - width / room) ** 2
                cost = _BAND_COST + column.cut_cost + slack + best[end + 1][0]
                if cost <= best[start][0]:
                    best[start] = cost, end + 1
            if column.ends_chain:
                break
            width += 0 if column.is_entry else column.gap
    bands: list[range] = []
    start = 0
    while start < count:
        bands.append(range(start, best[start][1]))
        start = bands[-1].stop
    return bands
