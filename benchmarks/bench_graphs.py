"""Branches, inner loops, batches and joins, against reactivex and streamz."""

from dataclasses import replace

import reactivex as rx
from reactivex import operators as ops
from streamz import Stream

from benchmarks.harness import Case, seeded
from benchmarks.inputs import DICTS, SCORES, rows
from benchmarks.peers import IMMEDIATE, by_reactivex, by_streamz, by_subject
from benchmarks.ways import case, looped, ways

GROUP_RANGES = ((2, 5), (50, 500))


def named(pair):
    return {"a": pair[0], "b": pair[1]}


def forked(kind, items):
    a, b = kind.steps[0], kind.item_under(SCORES // 2)

    def zipped(source):
        return rx.zip(source.pipe(ops.map(a)), source.pipe(ops.map(b))).pipe(ops.map(named))

    peers = {
        "reactivex": by_subject(items, zipped),
        "streamz": by_streamz(items, lambda source: source.map(a).zip(source.map(b)).map(named)),
    }
    text = looped("fork:", "    .a:", "        a", "    .b:", "        b", "merge")
    yield case(text, items, peers, a=a, b=b)


def routed(kind, items):
    test, a, b = kind.item_under(seeded("route").randint(100, 900)), kind.steps[0], kind.key

    def branches(source):
        passed, others = source.pipe(ops.partition(test))
        return rx.merge(passed.pipe(ops.map(a)), others.pipe(ops.map(b)))

    def filtered(source):
        return source.filter(test).map(a).union(source.remove(test).map(b))

    text = looped("route(low=test):", "    .low:", "        a", "    .default:", "        b")
    peers = {"reactivex": by_subject(items, branches), "streamz": by_streamz(items, filtered)}
    yield case(text, items, peers, test=test, a=a, b=b)


def nested(kind, items):
    step = kind.steps[0]

    def inner(some):
        return rx.from_iterable(some, IMMEDIATE).pipe(ops.map(step), ops.to_list())

    def per_parent(source):
        collected = source.flatten().map(step).collect()
        source.sink(collected.flush)
        return collected.map(list)

    for bounds in GROUP_RANGES:
        size = seeded("nested").randint(*bounds)
        lists = [items[at : at + size] for at in range(0, len(items), size)]
        peers = {
            "reactivex": by_reactivex(lists, ops.flat_map(inner)),
            "streamz": by_streamz(lists, per_parent),
        }
        made = case(looped("each:", "    step", "collect"), lists, peers, step=step)
        yield replace(made, items=len(items), shape=f"{size} inside")


def batched(kind, items):
    step = kind.steps[0]
    for bounds in GROUP_RANGES:
        size = seeded("batch").randint(*bounds)
        operators = ops.map(step), ops.buffer_with_count(size), ops.map(max)
        peers = {"reactivex": by_reactivex(items, *operators)}
        made = case(looped("step", f"batch({size})", "max"), items, peers, step=step)
        yield replace(made, shape=f"batches of {size}")


JOIN = """\
left = each(lefts)
---
right = each(rights)
---
join(on="id", ports=["a", "b"])
{}
left.out -> join.a
right.out -> join.b
"""


def total(match):
    return match["a"]["score"] + match["b"]["score"]


def joined(left, right, then=None):
    sides = {"a": left, "b": right}

    def matcher():
        """Neither peer joins by key, so each is given this, as its docs do with such state."""
        waiting = {"a": {}, "b": {}}

        def match(arrival):
            port, row = arrival
            other = "b" if port == "a" else "a"
            if queue := waiting[other].get(row["id"]):
                return {port: row, other: queue.pop(0)}
            waiting[port].setdefault(row["id"], []).append(row)
            return None

        return match

    def reactivex():
        tagged = [rx.from_iterable(sides[p]).pipe(ops.map(lambda r, p=p: (p, r))) for p in "ab"]
        after = [ops.map(then)] if then else []
        results = []
        matches = rx.concat(*tagged).pipe(ops.map(matcher()), ops.filter(bool), *after)
        matches.subscribe(results.append)
        return results

    def streamz():
        a, b = Stream(), Stream()
        tagged = a.map(lambda row: ("a", row)).union(b.map(lambda row: ("b", row)))
        matches = tagged.map(matcher()).filter(bool)
        results = (matches.map(then) if then else matches).sink_to_list()
        for side, its_rows in ((a, left), (b, right)):
            for row in its_rows:
                side.emit(row)
        return results

    ours = ways(JOIN.format(then.__name__ if then else ""), total=total, lefts=left, rights=right)
    peers = {"reactivex": reactivex, "streamz": streamz}
    # The peers give matches as they are made; flownb puts them in the first loop's order.
    return Case("", len(left), ours, peers, goal=0.5, compared=sorted if then else list)


def joins(kind, items):
    yield replace(joined(items, items), shape="in order")
    orders = [{**row, "id": f"order-{row['id']:x}", "score": 1} for row in items]
    shuffled = seeded("join").sample(orders, len(orders))
    yield replace(joined(orders, shuffled, total), shape="shuffled text keys, then a step")
    del orders, shuffled
    repeated = [{**row, "id": row["id"] // 7} for row in items]
    yield replace(joined(repeated, repeated), shape="keys that repeat")
    del repeated
    later = [{**row, "id": row["id"] + len(items) // 5} for row in items]
    yield replace(joined(items, later), shape="a fifth unmatched")


def cases():
    yield from rows("fork and merge", forked, fewer=2)
    yield from rows("route", routed, fewer=2)
    yield from rows("nested loops", nested)
    yield from rows("batch", batched)
    yield from rows("join", joins, fewer=4, kinds=DICTS)
