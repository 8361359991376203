"""A run's tables against pandas by hand, and the steps that go with tables."""

from dataclasses import replace
from functools import partial

import pandas as pd

from benchmarks.harness import Case, seeded
from benchmarks.inputs import rows
from benchmarks.peers import by_streamz
from benchmarks.records import CSV_SHAPES, made_up
from benchmarks.ways import case, looped, ways
from flownb import Flow

DISTINCT_ROWS = 5000  # drawing is slow


def frame_of(make, count):
    some = pd.DataFrame(made_up(make, min(count, DISTINCT_ROWS)))
    frame = some.sample(count, replace=True, random_state=seeded("rows").randrange(2**32))
    return frame.reset_index(drop=True).assign(n=range(count))


def score(row):
    return row["n"] * 2


def name_of(row):
    return f"row {row['n']}"


def verdict(row):
    return {"late": row["n"] > 15, "speed": row["n"] / 3}


def shaky(row):
    return 60 // (row["n"] % 10)


def rows_in(frame):
    peers = {"df.apply": lambda: frame.apply(score, axis=1).tolist()}
    yield case(looped("score"), frame, peers, score=score)


def outputs(frame):
    run = Flow.parse("each(frame):\n    dict", {"frame": frame}).run()
    results = frame.to_dict("records")
    peers = {"pd.DataFrame": lambda: pd.DataFrame(results).shape}
    yield Case("", len(frame), {"api": lambda: run.outputs().shape}, peers, goal=1 / 1.2)


def items(frame):
    run = Flow.parse("each(frame):\n    score", {"frame": frame, "score": score}).run()
    listed = run.items.to_dict("records")
    peers = {"pd.DataFrame": lambda: pd.DataFrame(listed).shape}
    yield Case("", len(frame), {"api": lambda: run.items.shape}, peers, goal=1 / 1.2)


def beside(frame, step, results, names):
    """By hand there is a list of results, with None for a failure, and no status."""
    text = f'each(frame, on_error="continue"):\n    {step}'
    run = Flow.parse(text, globals() | {"frame": frame}).run()

    def assigned():
        if len(names) == 1:
            return frame.assign(**{names[0]: results})
        return frame.assign(**{field: [each[field] for each in results] for field in names})

    def counts(table):
        return [table[field].count() for field in names]

    peers = {"df.assign": assigned}
    return Case("", len(frame), {"api": run.table}, peers, 1 / 1.5, compared=counts, shape=step)


def whole_tables(frame):
    rows = frame[["n"]].to_dict("records")
    scores, verdicts, fields = list(map(score, rows)), list(map(verdict, rows)), ["late", "speed"]
    yield beside(frame, "score", scores, ["value"])
    yield beside(frame, 'score with into="score"', scores, ["score"])
    yield beside(frame, "name_of", list(map(name_of, rows)), ["value"])
    yield beside(frame, "verdict", verdicts, fields)
    yield beside(frame, 'verdict with into="*"', verdicts, fields)
    yield beside(frame, "shaky", [shaky(row) if row["n"] % 10 else None for row in rows], ["value"])


def batches(size, workers, kind, items):
    step, how = kind.steps[0], f"parallel={workers}"

    def steps(some):
        return [step(item) for item in some]

    def split(some):
        yield from steps(some)

    def by_batch(last):
        text = looped(f"batch({size})", "last", how=how)
        return ways(text, items=items, last=last)["api"]

    unsplit = by_batch(steps)
    peers = {
        "batch(n), split by a generator": by_batch(split),
        "batch(n), flattened by hand": lambda: [result for some in unsplit() for result in some],
    }
    yield case(looped(f"steps with batch={size}", how=how), items, peers, goal=1, steps=steps)


def repeats(kind, items):
    for share in (0.05, 1):
        some = seeded("unique").choices(items[: int(len(items) * share) + 1], k=len(items))
        peers = {"streamz": by_streamz(some, lambda source: source.unique(key=kind.key))}
        made = case(looped("unique(key)"), some, peers, key=kind.key)
        yield replace(made, shape=f"drawn from {share:.0%} of them")


def cases():
    for name, make_cases, most in (
        ("DataFrame rows", rows_in, 100_000),
        ("run.outputs()", outputs, 200_000),
        ("run.items", items, 200_000),
        ("run.table()", whole_tables, 500_000),
    ):
        for count in (10, 10_000, most):
            for make in CSV_SHAPES:
                for made in make_cases(frame_of(make, count)):
                    shape = ", ".join(filter(None, (make.__name__, made.shape)))
                    yield replace(made, name=f"{name}: {count:,} rows", shape=shape)
    for size, workers in ((8, 1), (64, 1), (2048, 1), (64, 4)):
        name = f"batch={size}" + ", in parallel" * (workers > 1)
        yield from rows(name, partial(batches, size, workers), fewer=2)
    yield from rows("unique", repeats, fewer=2)
