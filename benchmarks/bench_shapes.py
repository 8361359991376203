"""Routes and inner loops, against reactivex and streamz on the same work."""

import reactivex as rx
from reactivex import operators as ops
from streamz import Stream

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


def cases():
    for size in SIZES:
        items = list(range(min(size, MOST)))
        yield routed(items)
        yield nested(items)
