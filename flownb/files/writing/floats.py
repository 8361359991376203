"""Floats of 32 and 16 bits, which as Python's would show digits that they never had."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

_POWERS_OF_TEN = np.array([float(10**power) for power in range(23)])  # those that are exact
_FEW = 64


def shortest(values: Any) -> Any:
    """For an array of narrow floats, the float64s with the fewest digits that stand for them."""
    with np.errstate(all="ignore"):
        wide = values.astype(float)
        left = np.isfinite(wide) & (wide != 0)
        if values.itemsize == 4 and values.size > _FEW:  # ten times as fast as going through text
            magnitude = np.floor(np.log10(np.abs(wide)))
            in_reach = (magnitude >= -14) & (magnitude <= 5)
            places = np.where(in_reach, 5 - magnitude, 0).astype(int)
            for more in range(4):  # a float32 needs from 6 to 9 digits, less the zeros at the end
                scale = _POWERS_OF_TEN[places + more]
                rounded = np.rint(wide * scale) / scale
                fits = left & in_reach & (rounded.astype(values.dtype) == values)
                np.copyto(wide, rounded, where=fits)
                left &= ~fits
        wide[left] = values[left].astype(str).astype(float)
        return np.where(wide.astype(values.dtype) == values, wide, values)


def narrowed(values: Sequence[object], narrow_type: str) -> Iterator[tuple[int, float]]:
    """The index and the shortest form of each value that is exactly a float of that type."""
    wide = np.array([value if type(value) is float else np.nan for value in values])
    with np.errstate(over="ignore"):
        narrow = wide.astype(narrow_type)
    exact = np.flatnonzero(narrow == wide)
    return zip(exact.tolist(), shortest(narrow[exact]).tolist(), strict=True)
