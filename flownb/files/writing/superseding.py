"""Whether a new file can take an older one's place with nothing lost."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from flownb.files.reading import read


def holds_all_of(new: Path, older: Path, format: str) -> bool:
    """Whether each record of `older` is in `new`, in the same order. If in doubt, it is not."""
    try:
        with warnings.catch_warnings(action="ignore"):
            candidates = _records(new, format)
            return all(record in candidates for record in _records(older, format))
    except (ValueError, OSError, ImportError):
        return False


def _records(path: Path, format: str) -> Iterator[Any]:
    options: dict[str, Any] = {}
    if format in ("csv", "tsv", "xlsx"):
        options = {"types": str, "skip": 0}  # a column's type depends on its other rows
    for record in read(path, format=format, **options):
        # A table's record has an empty cell for each field that only others have.
        is_row = type(record) is dict and not format.startswith("json")
        yield (
            {name: cell for name, cell in record.items() if cell is not None} if is_row else record
        )
