"""A run's tables against pandas by hand, and the steps that go with tables."""

import pandas as pd
from streamz import Stream

from benchmarks.bench_steps import made_up_flights
from benchmarks.harness import SIZES, Case
from benchmarks.ways import ways
from flownb import Flow


def tables(flights):
    run = Flow.parse("each(flights):\n    dict", {"flights": flights}).run()
    yield Case(
        "run.outputs()",
        len(flights),
        {"api": lambda: run.outputs().shape},
        {"pd.DataFrame": lambda: pd.DataFrame(flights).shape},
        goal=1 / 1.2,
    )
    rows = run.items.to_dict("records")
    yield Case(
        "run.items",
        len(flights),
        {"api": lambda: run.items.shape},
        {"pd.DataFrame": lambda: pd.DataFrame(rows).shape},
        goal=1 / 1.2,
    )


def score(row):
    return row["delay"] * 2


def name_of(row):
    return row["origin"].lower()


def verdict(row):
    return {"late": row["delay"] > 15, "speed": row["distance"] / 3}


def shaky(row):
    return 60 // (row["distance"] % 10)


def beside(name, frame, step, results, names):
    """By hand there is a list of results, with None for a failure, and no status."""
    text = f'each(frame, on_error="continue"):\n    {step}'
    run = Flow.parse(text, globals() | {"frame": frame}).run()

    def assigned():
        if len(names) == 1:
            return frame.assign(**{names[0]: results})
        return frame.assign(**{field: [each[field] for each in results] for field in names})

    return Case(
        f"run.table(), {name}",
        len(frame),
        {"api": run.table},
        {"df.assign": assigned},
        goal=1 / 1.5,
        compared=lambda table: [table[field].count() for field in names],
    )


def whole_tables(flights):
    frame = pd.DataFrame(flights)
    scores, rest = list(map(score, flights)), [row["distance"] % 10 for row in flights]
    yield beside("a number", frame, "score", scores, ["value"])
    yield beside("a number, into=", frame, 'score with into="n"', scores, ["n"])
    yield beside("text", frame, "name_of", list(map(name_of, flights)), ["value"])
    verdicts, fields = list(map(verdict, flights)), ["late", "speed"]
    yield beside("two fields", frame, "verdict", verdicts, fields)
    yield beside('two fields, into="*"', frame, 'verdict with into="*"', verdicts, fields)
    yield beside(
        "a tenth failed", frame, "shaky", [60 // n if n else None for n in rest], ["value"]
    )


def lengths(texts):
    return [len(text) for text in texts]


def split_lengths(texts):
    yield from lengths(texts)


def batches(flights, size, workers):
    texts = [row["origin"] * (row["distance"] % 5) for row in flights]
    loop = f"each(texts, parallel={workers}):\n    "
    by_step = ways(f"{loop}batch({size})\n    split_lengths\ncollect", **globals(), texts=texts)
    unsplit = Flow.parse(f"{loop}batch({size})\n    lengths\ncollect", globals() | {"texts": texts})
    return Case(
        f"batch={size}" + f", parallel={workers}" * (workers > 1),
        len(texts),
        ways(f"{loop}lengths with batch={size}\ncollect", **globals(), texts=texts),
        {
            "batch(n), split by a generator": by_step["api"],
            "batch(n), flattened by hand": lambda: [n for ns in unsplit.run().value for n in ns],
        },
        goal=1,
    )


def repeats(name, rows, key, step):
    def by_hand():
        seen, firsts = set(), []
        for row in rows:
            if (own := key(row)) not in seen:
                seen.add(own)
                firsts.append(row)
        return firsts

    def by_streamz():
        source = Stream()
        firsts = source.unique(key=key).sink_to_list()
        for row in rows:
            source.emit(row)
        return firsts

    ours = ways(f"each(rows):\n    {step}\ncollect", rows=rows)
    return Case(name, len(rows), ours, {"streamz": by_streamz}, 2, {"a for loop": by_hand})


def cases():
    for size in SIZES:
        flights = made_up_flights(size)
        yield from tables(flights)
        yield from whole_tables(flights)
        yield from (batches(flights, *how) for how in ((8, 1), (64, 1), (2048, 1)))
        yield batches(flights[:100_000], 64, 4)
        numbers = [n * 7919 % (size // 2) for n in range(size)]
        yield repeats("unique numbers", numbers, lambda n: n, "unique")
        yield repeats("unique, by a field", flights, lambda row: row["delay"], 'unique("delay")')
