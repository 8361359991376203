"""The records of a file, as its format gets them to write."""

from collections.abc import Callable, Iterator

# Each call starts again at the first record, so a format can look at all before it writes any.
Batches = Callable[[], Iterator[list[bytes]]]


def rows_at_once(columns: int) -> int:
    """How many rows of a table to build together: with many columns, small records are wide."""
    return max(1, 200_000 // columns)
