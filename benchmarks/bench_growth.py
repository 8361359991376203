"""Ten times the items, steps or nesting, against the small flow run ten times."""

from benchmarks.harness import Case
from benchmarks.inputs import KINDS, items_of, itself, row
from benchmarks.ways import looped
from flownb import Flow


def nested(depth):
    """One item at each level but the first, so that the work grows with the depth alone."""
    lines = ["each(items):"]
    for level in range(1, depth):
        lines += ["    " * level + "each([0]):"]
    lines += ["    " * depth + "itself"]
    return "\n".join(lines + ["    " * level + "collect" for level in reversed(range(depth))])


def growth(large, small, fewer=1):
    def make(kind, items):
        names = {"step": kind.steps[0], "itself": itself}

        def runs(text, items, times):
            return lambda: {
                Flow.parse(text, names | {"items": items}).run().status for _ in range(times)
            }

        peers = {"a tenth, ten times": runs(small, items[: len(items) // fewer], 10)}
        yield Case("", len(items), {"api": runs(large, items, 1)}, peers, goal=10 / 11)

    return make


def cases():
    plain, batched = looped("step", "itself", "itself"), looped("step", "batch(10)", "max")
    five, fifty, many = (looped(*["itself"] * count) for count in (5, 50, 500))
    for name, make, count in (
        ("items", growth(plain, plain, 10), 10**6),
        ("batches", growth(batched, batched, 10), 10**6),
        ("steps, from 5", growth(fifty, five), 10**4),
        ("steps, from 50", growth(many, fifty), 10**4),
        ("nesting", growth(nested(21), nested(3)), 2000),
    ):
        inputs = ((kind, items_of(kind, count // 2, count)) for kind in KINDS)
        yield from row(f"ten times the {name}", make, inputs)
