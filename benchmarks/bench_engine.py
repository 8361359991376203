"""The engine's main work, each on several shapes of input that are drawn from the seed."""

import threading
from dataclasses import replace

import cachetools
import reactivex as rx
from reactivex import operators as ops
from streamz import Stream

import flownb
from benchmarks.bench_shapes import by_streamz, by_subject
from benchmarks.bench_steps import by_reactivex, looped
from benchmarks.harness import Case, seeded
from benchmarks.inputs import DICTS, KINDS, SCORES, VALUES, drawn
from benchmarks.ways import ways

DROPPED_RANGES = ((0.05, 0.3), (0.7, 0.95))
MOST_WITH_KEYS = 50_000  # the peers take tens of microseconds an item


def case(text, items, peers, **names):
    return Case("", len(items), ways(text, items=items, **names), peers, goal=2)


def plain(kind, items):
    a, b, c = kind.steps
    peers = {"reactivex": by_reactivex(items, *map(ops.map, kind.steps))}
    made = case(looped("a", "b", "c"), items, peers, a=a, b=b, c=c)
    yield replace(made, context={"by hand": lambda: [c(b(a(m))) for m in items]})


def filtered_at(place, kind, items, cut):
    a, b, c = kind.steps
    keep = (kind.result_under if place else kind.item_under)(cut)
    by_hand = (
        lambda: [c(b(a(m))) for m in items if keep(m)],
        lambda: [c(b(n)) for m in items if keep(n := a(m))],
        lambda: [c(n) for m in items if keep(n := b(a(m)))],
        lambda: [n for m in items if keep(n := c(b(a(m))))],
    )[place]
    steps, operators = ["a", "b", "c"], list(map(ops.map, kind.steps))
    steps.insert(place, "where(keep)")
    operators.insert(place, ops.filter(keep))
    peers = {"reactivex": by_reactivex(items, *operators)}
    made = case(looped(*steps), items, peers, a=a, b=b, c=c, keep=keep)
    shape = f"after {place} steps, {1 - cut / SCORES:.0%} dropped"
    return replace(made, context={"by hand": by_hand}, shape=shape)


def filtered(kind, items):
    random = seeded(f"where {kind.name} {len(items)}")
    for place in range(len(kind.steps) + 1):
        for shares in DROPPED_RANGES:
            yield filtered_at(place, kind, items, round(SCORES * (1 - random.uniform(*shares))))


def against_the_hand_loop(kind, items):
    for made in (*plain(kind, items), *filtered(kind, items)):
        yield replace(made, peers=made.context, context={}, goal=1 / 1.5)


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


def iterated(kind, items):
    total, step = len(items), kind.steps[0]

    def envelope(pair):
        index, item = pair
        return {
            "context": None,
            "item": item,
            "index": index,
            "total": total,
            "isFirst": index == 0,
            "isLast": index == total - 1,
        }

    def item_of(message):
        return step(message["item"])

    peers = {
        "reactivex": lambda: by_reactivex(enumerate(items), ops.map(envelope), ops.map(item_of))(),
        "streamz": lambda: by_streamz(enumerate(items), lambda s: s.map(envelope).map(item_of))(),
    }
    text = 'map(lambda _: {"array": items})\narray_iterator:\n    item_of\ncollect'
    yield case(text, items, peers, item_of=item_of)


def with_context(kind, items):
    step = kind.steps[0]

    def by_context(item, ctx: flownb.Context):
        return step(item) if ctx.index else None

    def by_index(item, index):
        return step(item) if index else None

    def indexed():
        return zip(items, range(len(items)), strict=True)

    peers = {
        "reactivex": by_reactivex(items, ops.map_indexed(by_index)),
        "streamz": lambda: by_streamz(indexed(), lambda source: source.starmap(by_index))(),
    }
    yield case(looped("by_context"), items, peers, by_context=by_context)


def failing(kind, items):
    is_bad, step = kind.item_under(SCORES // 10), kind.steps[0]

    def shaky(item):
        if is_bad(item):
            raise ValueError(item)
        return item

    def catching(errors):
        def attempt(item):
            try:
                return shaky(item)
            except ValueError as error:
                errors.append((item, error))
                return None

        return attempt

    def worked(result):
        return result is not None

    def reactivex():
        return by_reactivex(items, ops.map(catching([])), ops.filter(worked), ops.map(step))()

    streamz = by_streamz(items, lambda source: source.map(catching([])).filter(worked).map(step))
    text = 'each(items, on_error="continue"):\n    shaky\n    step\ncollect'
    yield case(text, items, {"reactivex": reactivex, "streamz": streamz}, shaky=shaky, step=step)


def once_among(items, step, key):
    def by_cachetools():
        # With a condition, two callers of one key at the same moment run it once, as with once=.
        cache, condition = cachetools.Cache(len(items)), threading.Condition()
        return list(map(cachetools.cached(cache, key, condition=condition)(step), items))

    peers = {"cachetools": by_cachetools}
    return case(looped("step with once=key"), items, peers, step=step, key=key)


def once(kind, items):
    items, step = items[:MOST_WITH_KEYS], kind.steps[0]
    key = (lambda row: row["id"]) if kind in DICTS else (lambda value: value)
    yield replace(once_among(items, step, key), shape="no repeats")
    repeated = seeded("once").choices(items[: len(items) // 10 + 1], k=len(items))
    yield replace(once_among(repeated, step, key), shape="most repeated")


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
        for side, rows in ((a, left), (b, right)):
            for row in rows:
                side.emit(row)
        return results

    ours = ways(JOIN.format(then.__name__ if then else ""), **globals(), lefts=left, rights=right)
    peers = {"reactivex": reactivex, "streamz": streamz}
    # The peers give matches as they are made; flownb puts them in the first loop's order.
    return Case("", len(left), ours, peers, goal=0.5, compared=sorted if then else list)


def joins(kind, rows):
    rows = rows[:MOST_WITH_KEYS]
    yield replace(joined(rows, rows), shape="in order")
    orders = [{**row, "id": f"order-{row['id']:x}", "score": 1} for row in rows]
    shuffled = seeded("join").sample(orders, len(orders))
    yield replace(joined(orders, shuffled, total), shape="shuffled text keys, then a step")
    del orders, shuffled
    repeated = [{**row, "id": row["id"] // 7} for row in rows]
    yield replace(joined(repeated, repeated), shape="keys that repeat")
    del repeated
    later = [{**row, "id": row["id"] + len(rows) // 5} for row in rows]
    yield replace(joined(rows, later), shape="a fifth unmatched")


WORK = {
    "3 plain steps": plain,
    "with where": filtered,
    "plain steps and where, by hand": against_the_hand_loop,
    "fork and merge": forked,
    "array_iterator": iterated,
    "a Context step": with_context,
    "a tenth failing": failing,
    "once": once,
    "join": joins,
}


def row(name, work, inputs):
    for kind, items in inputs:
        for made in work(kind, items):
            yield replace(made, name=name, shape=", ".join(filter(None, (kind.name, made.shape))))


def cases():
    """Dicts have rows of their own, as a loop saves them first. So have ten items."""
    for name, work in WORK.items():
        if work is not joins:
            yield from row(f"{name}: values", work, drawn(VALUES))
        yield from row(f"{name}: dicts", work, drawn(DICTS))
        yield from row(f"{name}: 10 items", work, drawn(DICTS if work is joins else KINDS, 10))
