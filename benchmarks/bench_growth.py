"""Ten times the items, steps or nesting, against the small flow run ten times."""

from benchmarks.bench_steps import add, looped
from benchmarks.harness import Case
from flownb import Flow


def nested(depth):
    """One item at each level but the first, so that the work grows with the depth alone."""
    lines = ["each(range(2000)):"]
    for level in range(1, depth):
        lines += ["    " * level + "each([0]):"]
    lines += ["    " * depth + "add"]
    return "\n".join(lines + ["    " * level + "collect" for level in reversed(range(depth))])


def runner(text, items=0, times=1):
    names = {"add": add, "items": list(range(items))}
    return lambda: {Flow.parse(text, names).run().status for _ in range(times)}


def growth(name, count, large, small):
    tenth = {"a tenth, ten times": runner(*small, 10)}
    return Case(name, count, {"api": runner(*large)}, tenth, goal=10 / 11)


def cases():
    plain, batched = looped("add", "add", "add"), looped("add", "batch(10)", "sum")
    yield growth("ten times the items", 10**6, (plain, 10**6), (plain, 10**5))
    yield growth("ten times the batches", 10**6, (batched, 10**6), (batched, 10**5))
    long, short = looped(*["add"] * 50), looped(*["add"] * 5)
    yield growth("ten times the steps, 50", 10**4, (long, 10**4), (short, 10**4))
    longer = looped(*["add"] * 500)
    yield growth("ten times the steps, 500", 10**4, (longer, 10**4), (long, 10**4))
    yield growth("ten times the nesting", 2000, (nested(21), 0), (nested(3), 0))
