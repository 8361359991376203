"""Plain steps, filters, splits and batches against reactivex; rows against pandas; validation."""

import functools

import pandas as pd
import reactivex as rx
from pydantic import BaseModel
from reactivex import operators as ops
from reactivex.scheduler import ImmediateScheduler

import flownb
from benchmarks.harness import SIZES, Case, real_file
from benchmarks.inputs import add, double, negate
from benchmarks.ways import ways

IMMEDIATE = ImmediateScheduler()


def is_even(n):
    return n % 2 == 0


def twice(n):
    yield n
    yield n


def is_late(flight):
    return flight["delay"] > 15


def route_of(flight):
    return flight["origin"] + flight["destination"]


def minutes_a_mile(row):
    return row["delay"] / row["distance"]


class Flight(BaseModel):
    date: str
    delay: int
    distance: int
    origin: str
    destination: str


def delay_of(flight: Flight):
    return flight.delay


def by_reactivex(items, *operators):
    def work():
        results = []
        rx.from_iterable(items).pipe(*operators).subscribe(results.append)
        return results

    return work


def looped(*steps):
    return "each(items):\n" + "".join(f"    {step}\n" for step in steps) + "collect"


def against_reactivex(name, items, steps, operators, by_hand):
    return Case(
        name,
        len(items),
        ways(looped(*steps), **globals(), items=items),
        {"reactivex": by_reactivex(items, *operators)},
        goal=2,
        context={"by hand": functools.partial(by_hand, items)},
    )


def made_up_flights(count):
    return [
        {
            "date": "2001/01/01",
            "delay": n % 90,
            "distance": n + 1,
            "origin": "A",
            "destination": "B",
        }
        for n in range(count)
    ]


def numbers(items):
    ten = [*[add, double, negate] * 3, add]
    yield against_reactivex(
        "10 plain steps",
        items,
        [step.__name__ for step in ten],
        list(map(ops.map, ten)),
        lambda items: [
            add(negate(double(add(negate(double(add(negate(double(add(n)))))))))) for n in items
        ],
    )
    yield against_reactivex(
        "with batch",
        items,
        ["add", "batch(100)", "sum"],
        [ops.map(add), ops.buffer_with_count(100), ops.map(sum)],
        lambda items: [sum(map(add, items[at : at + 100])) for at in range(0, len(items), 100)],
    )
    few = items[:100_000]  # flat_map takes tens of microseconds an item
    yield against_reactivex(
        "with a generator step",
        few,
        ["twice", "add"],
        [ops.flat_map(lambda n: rx.from_iterable(twice(n), IMMEDIATE)), ops.map(add)],
        lambda items: [add(part) for n in items for part in twice(n)],
    )


def records(flights, source):
    yield against_reactivex(
        f"with where, {source}",
        flights,
        ["where(is_late)", "route_of", "len"],
        [ops.filter(is_late), ops.map(route_of), ops.map(len)],
        lambda items: [len(route_of(flight)) for flight in items if is_late(flight)],
    )
    frame = pd.DataFrame(flights)
    yield Case(
        f"DataFrame rows, {source}",
        len(frame),
        ways(looped("minutes_a_mile"), **globals(), items=frame),
        {"df.apply": lambda: frame.apply(minutes_a_mile, axis=1).tolist()},
        goal=2,
    )
    yield Case(
        f"validated steps, {source}",
        len(flights),
        ways(looped("delay_of"), **globals(), items=flights),
        {"model_validate loop": lambda: [delay_of(Flight.model_validate(f)) for f in flights]},
        goal=1 / 1.1,
    )


def cases():
    for size in SIZES:
        yield from numbers(list(range(size)))
        yield from records(made_up_flights(size), "made up")
    if path := real_file("flights-20k.json"):
        yield from records(list(flownb.read(path)), "flights")
