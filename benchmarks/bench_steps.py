"""Steps in one line, against reactivex and streamz."""

from dataclasses import replace

import reactivex as rx
from reactivex import operators as ops

import flownb
from benchmarks.harness import seeded
from benchmarks.inputs import SCORES, rows
from benchmarks.peers import IMMEDIATE, by_reactivex, by_streamz
from benchmarks.ways import case, looped

DROPPED_RANGES = ((0.05, 0.3), (0.7, 0.95))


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
        yield replace(
            made, ours={"api": made.ours["api"]}, peers=made.context, context={}, goal=1 / 1.5
        )


def ten_plain(kind, items):
    a, b, c = kind.steps
    operators = map(ops.map, [a, *[b, c, c] * 3])
    text = looped("a", *["b", "c", "c"] * 3)
    yield case(text, items, {"reactivex": by_reactivex(items, *operators)}, a=a, b=b, c=c)


def generated(kind, items):
    step = kind.steps[0]
    for times in (1, seeded("generated").randint(2, 6)):

        def repeated(item, times=times):
            for _ in range(times):
                yield item

        split = ops.flat_map(lambda item, each=repeated: rx.from_iterable(each(item), IMMEDIATE))
        peers = {"reactivex": by_reactivex(items, split, ops.map(step))}
        made = case(looped("repeated", "step"), items, peers, repeated=repeated, step=step)
        yield replace(made, shape=f"{times} from each")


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


def cases():
    yield from rows("3 plain steps", plain)
    yield from rows("with where", filtered)
    yield from rows("plain steps and where, by hand", against_the_hand_loop)
    yield from rows("10 plain steps", ten_plain)
    yield from rows("a generator step", generated, fewer=5)
    yield from rows("array_iterator", iterated)
    yield from rows("a Context step", with_context)
    yield from rows("a tenth failing", failing)
