"""Branches, joins, inner loops and failures, against reactivex and streamz on the same work."""

from random import Random

import reactivex as rx
from reactivex import operators as ops
from streamz import Stream

import flownb
from benchmarks.bench_steps import IMMEDIATE, add, by_reactivex, double, is_even, looped, negate
from benchmarks.harness import SIZES, Case
from benchmarks.ways import ways

MOST = 200_000  # the peers take tens of microseconds an item on some of these


def by_streamz(items, build):
    def work():
        source = Stream()
        results = build(source).sink_to_list()
        for item in items:
            source.emit(item)
        return results

    return work


def case(name, items, text, reactivex, streamz):
    peers = {"reactivex": reactivex, "streamz": streamz}
    return Case(name, len(items), ways(text, **globals(), items=items), peers, goal=2)


def routed(items):
    def branches(source):
        evens, odds = source.pipe(ops.partition(is_even))
        return rx.merge(evens.pipe(ops.map(double)), odds.pipe(ops.map(negate)))

    def filtered(source):
        return source.filter(is_even).map(double).union(source.remove(is_even).map(negate))

    body = [
        "route(even=is_even):",
        "    .even:",
        "        double",
        "    .default:",
        "        negate",
    ]
    return case(
        "route", items, looped(*body), by_subject(items, branches), by_streamz(items, filtered)
    )


def by_subject(items, build):
    """For graphs with branches, whose source must not start before each branch listens."""

    def work():
        source, results = rx.Subject(), []
        build(source).subscribe(results.append, scheduler=IMMEDIATE)
        for item in items:
            source.on_next(item)
        source.on_completed()
        return results

    return work


def named(pair):
    return {"a": pair[0], "b": pair[1]}


def forked(items):
    def zipped(source):
        return rx.zip(source.pipe(ops.map(double)), source.pipe(ops.map(negate))).pipe(
            ops.map(named)
        )

    return case(
        "fork and merge",
        items,
        looped("fork:", "    .a:", "        double", "    .b:", "        negate", "merge"),
        by_subject(items, zipped),
        by_streamz(items, lambda source: source.map(double).zip(source.map(negate)).map(named)),
    )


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


def joins(items):
    rows = [{"id": n} for n in items]
    yield joined("join", rows, rows)
    orders = [{"id": f"order-{n:x}", "count": n} for n in items]
    yield joined(
        "join, shuffled text keys, then a step",
        orders,
        Random(1).sample(orders, len(orders)),
        total,
    )
    repeated = [{"id": n // 7} for n in items]
    yield joined("join, keys that repeat", repeated, repeated)
    yield joined("join, a fifth unmatched", rows, [{"id": n + len(items) // 5} for n in items])


def total(match):
    return match["a"]["count"] + match["b"]["count"]


def joined(name, left, right, then=None):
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
        for side, rows in ((a, left), (b, right)):
            for row in rows:
                side.emit(row)
        return results

    ours = ways(JOIN.format(then.__name__ if then else ""), **globals(), lefts=left, rights=right)
    peers = {"reactivex": reactivex, "streamz": streamz}
    # The peers give matches as they are made; flownb puts them in the first loop's order.
    return Case(name, len(left), ours, peers, goal=0.5, compared=sorted if then else list)


def nested(items):
    lists = [[n, n + 1, n + 2] for n in items]

    def inner(numbers):
        return rx.from_iterable(numbers, IMMEDIATE).pipe(ops.map(add), ops.to_list())

    def per_parent(source):
        flattened = source.flatten().map(add)
        collected = flattened.collect()
        source.sink(collected.flush)
        return collected.map(list)

    return case(
        "nested loops, 3 inside",
        lists,
        looped("each:", "    add", "collect"),
        by_reactivex(lists, ops.flat_map(inner)),
        by_streamz(lists, per_parent),
    )


def item_of(message):
    return message["item"] + message["index"]


def iterated(items):
    total = len(items)

    def envelope(pair):
        index, item = pair
        first, last = index == 0, index == total - 1
        return dict(context=None, item=item, index=index, total=total, isFirst=first, isLast=last)  # noqa: C408

    return case(
        "array_iterator",
        items,
        'map(lambda _: {"array": items})\narray_iterator:\n    item_of\ncollect',
        lambda: by_reactivex(enumerate(items), ops.map(envelope), ops.map(item_of))(),
        lambda: by_streamz(enumerate(items), lambda s: s.map(envelope).map(item_of))(),
    )


def plus_index(n, ctx: flownb.Context):
    return n + ctx.index


def with_context(items):
    return case(
        "a Context step",
        items,
        looped("plus_index"),
        by_reactivex(items, ops.map_indexed(lambda n, index: n + index)),
        lambda: by_streamz(enumerate(items), lambda s: s.starmap(lambda index, n: n + index))(),
    )


def shaky(n):
    if n % 10 == 0:
        raise ValueError(n)
    return n


def failing(items):
    def catching(errors):
        def attempt(n):
            try:
                return shaky(n)
            except ValueError as error:
                errors.append((n, error))
                return None

        return attempt

    def worked(result):
        return result is not None

    return case(
        "a tenth failing",
        items,
        'each(items, on_error="continue"):\n    shaky\n    add\ncollect',
        lambda: by_reactivex(items, ops.map(catching([])), ops.filter(worked), ops.map(add))(),
        by_streamz(items, lambda source: source.map(catching([])).filter(worked).map(add)),
    )


def cases():
    for size in SIZES:
        items = list(range(min(size, MOST)))
        for shape in (routed, forked, nested, iterated, with_context, failing):
            yield shape(items)
        yield from joins(items)
