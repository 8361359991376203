"""Runs the benchmarks and prints a table. A ratio is the fastest peer's time over flownb's."""

import argparse
import importlib
import itertools
import os
import pkgutil
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from typing import NamedTuple

import benchmarks
from benchmarks import memory
from benchmarks.harness import SEED_VARIABLE, Case, measure


def duration(seconds: float) -> str:
    for unit, scale in (("s", 1), ("ms", 1e3), ("µs", 1e6)):
        if seconds * scale >= 1 or unit == "µs":
            return f"{seconds * scale:.3g} {unit}"
    raise AssertionError


class Result(NamedTuple):
    """Of one shape. It does not hold the case, whose data would slow the collector for the next."""

    shape: str
    items: int
    goal: float
    peer: str
    ratios: dict[str, float]
    times: dict[str, float]


def result_of(case: Case, asked: argparse.Namespace) -> Result:
    times = measure(case, asked.rounds, time.process_time if asked.cpu else time.perf_counter)
    peer = min(case.peers, key=times.__getitem__)
    ratios = {way: times[peer] / times[way] for way in case.ours}
    return Result(case.shape, case.items, case.goal, peer, ratios, times)


def row(name: str, results: list[Result]) -> str:
    """Each way has its own worst shape. The other columns are for that of the first way."""
    ways = dict.fromkeys(way for result in results for way in result.ratios)
    worst = {
        way: min((r for r in results if way in r.ratios), key=lambda r: r.ratios[way] / r.goal)
        for way in ways
    }
    ours = ", ".join(
        f"{way} {at.ratios[way]:.2f}"
        + " (short)" * (at.ratios[way] < at.goal)
        + f" on {at.shape}" * bool(at.shape)
        for way, at in worst.items()
    )
    at = next(iter(worst.values()))
    each = ", ".join(f"{who} {duration(took / at.items)}" for who, took in at.times.items())
    name += f", the worst of {len(results)}" * (len(results) > 1)
    return f"| {name} | {at.items:,} | {at.peer} | {at.goal:.2f} | {ours} | {each} |"


def wanted(topic: str, asked: argparse.Namespace) -> Iterator[Case]:
    for case in importlib.import_module(f"benchmarks.bench_{topic}").cases():
        case.ours = {w: work for w, work in case.ours.items() if w in (asked.ways or [w])}
        is_named = re.search(asked.only, case.name) and re.search(asked.shape, case.shape)
        if is_named and case.ours and case.items >= asked.least:
            yield case


def report(topic: str, asked: argparse.Namespace) -> None:
    def row_of(case: Case) -> object:
        return case.name, case.name if case.shape and not asked.every_shape else object()

    for (name, _), cases in itertools.groupby(wanted(topic, asked), row_of):
        print(row(name, [result_of(case, asked) for case in cases]), flush=True)


def main() -> None:
    topics = [
        module.name.removeprefix("bench_")
        for module in pkgutil.iter_modules(benchmarks.__path__)
        if module.name.startswith("bench_")
    ]
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("topics", nargs="*", metavar="TOPIC", help=", ".join(topics))
    parser.add_argument("--only", default="", help="a pattern that a case's name must match")
    parser.add_argument("--shape", default="", help="a pattern that its input's shape must match")
    parser.add_argument("--every-shape", action="store_true", help="not only the worst")
    parser.add_argument("--seed", default="0", help="from which the inputs are drawn")
    parser.add_argument("--cpu", action="store_true", help="time this process's CPU, not the clock")
    parser.add_argument("--least", type=int, default=0, help="only cases of so many items")
    parser.add_argument("--ways", nargs="+", help="only these of api, magic and cli")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--memory", action="store_true", help="measure peak memory instead")
    asked = parser.parse_args()
    os.environ[SEED_VARIABLE] = asked.seed
    if asked.memory:
        memory.main()
        return
    if not asked.topics:
        for topic in topics:  # each in a process of its own, clear of what other peers leave behind
            print(f"\n{topic}\n", flush=True)
            subprocess.run([sys.executable, "-m", "benchmarks", topic, *sys.argv[1:]], check=True)
        return
    print("| work | items | fastest peer | goal | ratio | time an item |\n" + "|---" * 6 + "|")
    for topic in asked.topics:
        report(topic, asked)


main()
