"""Times flownb beside its peers. A module named ``bench_*.py`` offers ``cases()``.

Cases that follow each other with one name, each with a *shape*, are one row: that of the worst.
"""

import gc
import os
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import Any

Work = Callable[[], Any]
TURN_SECONDS = 0.02  # quick work is repeated for this long, or it would be timed with cold caches
SEED_VARIABLE = "BENCH_SEED"


def seeded(purpose: str) -> Random:
    """For drawing inputs. Each purpose has its own, so one case's draws move no other's."""
    return Random(f"{os.environ.get(SEED_VARIABLE, 0)} {purpose}")


def real_file(name: str) -> Path | None:
    """A file of the real data that lies beside the checkout, if it is there."""
    path = Path(__file__).resolve().parents[2] / "shared" / "data" / name
    return path if path.exists() else None


@dataclass
class Case:
    """One piece of work at one size. Every contender returns the same answer."""

    name: str
    items: int
    ours: Mapping[str, Work]  # by way of calling: "api", "magic", "cli"
    peers: Mapping[str, Work]
    goal: float  # the fastest peer's time over ours must reach this; 1 / 1.1 is "within 1.1x"
    context: Mapping[str, Work] = field(default_factory=dict)  # timed, but not the bar
    compared: Callable[[Any], Any] = lambda answer: answer  # what must be the same of each answer
    rounds: int | None = None  # for work that mostly waits, and so varies little
    shape: str = ""  # which of the work's inputs this is


def measure(
    case: Case, rounds: int = 5, clock: Callable[[], float] = time.perf_counter
) -> dict[str, float]:
    """The best time of each contender, in seconds, taking turns so that all share any noise."""
    contenders = {**case.ours, **case.peers, **case.context}
    best = dict.fromkeys(contenders, float("inf"))
    expected = None
    for _ in range(case.rounds or rounds):
        for name, work in contenders.items():
            gc.collect()
            until = time.perf_counter() + TURN_SECONDS
            while time.perf_counter() < until:
                start = clock()
                answer = work()
                best[name] = min(best[name], clock() - start)
                expected = case.compared(answer) if expected is None else expected
                if case.compared(answer) != expected:
                    raise AssertionError(f"{case.name}: {name} gave a different answer")
                del answer
    return best
