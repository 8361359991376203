"""Random generators, whose copies would each draw the same numbers."""

from __future__ import annotations

import random
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any

_DEEPEST = 3


def is_generator(value: Any) -> bool:
    kind = type(value)
    if issubclass(kind, random.Random):
        return not issubclass(kind, random.SystemRandom)
    numpy = sys.modules.get("numpy.random")
    return numpy is not None and issubclass(
        kind, (numpy.Generator, numpy.RandomState, numpy.BitGenerator)
    )


def generators_in(value: Any, depth: int = _DEEPEST) -> Iterator[Any]:
    """Those near the top of a value that cannot be pickled."""
    if is_generator(value):
        yield value
    elif depth and not isinstance(value, type | ModuleType):
        parts = value if isinstance(value, dict | list | tuple) else getattr(value, "__dict__", ())
        for part in list(parts.values() if isinstance(parts, dict) else parts):
            yield from generators_in(part, depth - 1)


def reseed(generator: Any, seed: int | None = None) -> None:
    """In place. With no *seed*, from the system's entropy."""
    if isinstance(generator, random.Random):
        generator.seed(seed)
        return
    bits = getattr(generator, "bit_generator", getattr(generator, "_bit_generator", generator))
    fresh = type(bits)(seed)
    bits.__setstate__(fresh.__getstate__())  # which has the seeds for ``spawn`` too
    if hasattr(generator, "set_state"):  # it may hold a normal deviate back
        generator.set_state({**fresh.state, "has_gauss": 0, "gauss": 0.0})


def reseed_global_generators() -> None:
    random.seed()
    if numpy := sys.modules.get("numpy.random"):
        numpy.seed()


def move_on(generator: Any) -> None:
    """Leave the numbers that a copy has drawn, for others that follow from the same seed."""
    if isinstance(generator, random.Random):
        reseed(generator, generator.getrandbits(128))
    elif hasattr(generator, "bytes"):
        reseed(generator, int.from_bytes(generator.bytes(16)))
    else:
        reseed(generator, int.from_bytes(generator.random_raw(2).tobytes()))
